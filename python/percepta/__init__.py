"""Turns images, audio and video into the embeddings that a language model reads."""

import atexit

from percepta import _native
from percepta._dlpack import DeviceRows
from percepta._encoder import Encoder, devices
from percepta._errors import Error, InputError, ModelError, NetworkError, PerceptaWarning
from percepta._index import Duplicates, Hit, Index, Moment
from percepta._inputs import Frames, Input, Text
from percepta._layout import Layout, Page, Part, Piece, Tower
from percepta._native import version as __version__
from percepta._options import InputOption, input_options
from percepta._rows import Rows, RowsList
from percepta._stored import JobSummary, Stored, load

atexit.register(_native.wait_for_other_threads)

__all__ = [
    "DeviceRows",
    "Duplicates",
    "Encoder",
    "Error",
    "Frames",
    "Hit",
    "Index",
    "Input",
    "InputError",
    "InputOption",
    "JobSummary",
    "Layout",
    "ModelError",
    "Moment",
    "NetworkError",
    "Page",
    "Part",
    "PerceptaWarning",
    "Piece",
    "Rows",
    "RowsList",
    "Stored",
    "Text",
    "Tower",
    "__version__",
    "devices",
    "input_options",
    "load",
]
