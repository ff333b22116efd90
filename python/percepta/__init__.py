"""Turns pictures, sound and video into the embedding rows of a language model."""

from percepta._dlpack import DeviceRows
from percepta._encoder import Encoder, devices
from percepta._errors import Error, InputError, ModelError, NetworkError, PerceptaWarning
from percepta._inputs import Frames, Input, Text
from percepta._layout import Layout, Part, Piece, Rows, Tower
from percepta._native import version as __version__
from percepta._stored import Stored, load

__all__ = [
    "DeviceRows",
    "Encoder",
    "Error",
    "Frames",
    "Input",
    "InputError",
    "Layout",
    "ModelError",
    "NetworkError",
    "Part",
    "PerceptaWarning",
    "Piece",
    "Rows",
    "Stored",
    "Text",
    "Tower",
    "__version__",
    "devices",
    "load",
]
