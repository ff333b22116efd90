"""What a language model must know of the rows. percepta.h describes each field."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from percepta import _native


@dataclass(frozen=True)
class Tower:
    family: str
    parameters: int
    width: int
    placeholder: str  # The token that stands for each row in the reference's prompt.
    positions: Literal["consecutive", "mrope", "shared", "xdrope"]
    non_causal: bool
    cross_attention: bool
    deepstack: int
    weight_bytes: int = 0
    sample_rate: int = 0
    added_to_tokens: bool = False
    context_length: int = 0
    logit_scale: float = 0  # A picture's logit for a text is logit_scale * cosine + logit_bias.
    logit_bias: float = 0
    pooled: bool = False  # It gives one vector for each picture, frame or text.


@dataclass(frozen=True)
class Part:
    """A part of the prompt: marker text, and then rows. Either may be empty."""

    text: str
    first_row: int
    rows: int


@dataclass(frozen=True)
class Piece:
    """What goes through the tower as one sequence. Pairs are across, then down."""

    role: Literal["whole", "tile", "overview", "window", "frames"]
    size: tuple[int, int]
    grid: tuple[int, int]
    tile: tuple[int, int]
    region: tuple[float, float, float, float]
    time: float = 0  # In a clip: that of its first frame.


@dataclass(frozen=True)
class Page:
    """One of the pages that are taken of a document."""

    number: int  # Among all the document's, from 1.
    size: tuple[int, int]
    first_piece: int
    pieces: int
    first_row: int
    rows: int


@dataclass(frozen=True, repr=False)
class Layout:
    tower: Tower
    parts: tuple[Part, ...]
    pieces: tuple[Piece, ...]
    positions: NDArray[np.int32] = field(compare=False)  # Time, line and column.
    position_count: int
    padding_rows: int
    working_bytes: int = 0
    flops: float = 0
    size: tuple[int, int] | None = None  # Of an upright picture or frame.
    tiles: tuple[int, int] = (0, 0)
    seconds: float = 0
    frames: tuple[int, ...] = ()  # The numbers of those that are taken of a clip.
    times: tuple[float, ...] = ()
    tokens: tuple[int, ...] = ()  # A text's ids.
    preparing_flops: float = 0
    marker_position: tuple[int, int, int] = (-1, -1, -1)  # Of the token before the first row.
    pages: tuple[Page, ...] = ()

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.positions), self.tower.width

    @property
    def prompt(self) -> str:
        """The markers, with the placeholder once for each row."""
        if self.tower.cross_attention:
            return self.tower.placeholder
        return "".join(part.text + self.tower.placeholder * part.rows for part in self.parts)

    def __repr__(self) -> str:
        """A summary, since a long clip has thousands of pieces."""
        facts = ["{} rows of {}".format(*self.shape)]
        if self.size:
            facts.append("{} x {} pixels".format(*self.size))
        if self.tiles != (0, 0):
            facts.append("{} x {} tiles".format(*self.tiles))
        if self.seconds:
            facts.append(f"{self.seconds:g} s")
        if self.frames:
            facts.append(f"{len(self.frames)} frames")
        if self.pages:
            facts.append(f"{len(self.pages)} pages")
        if self.tokens:
            facts.append(f"{len(self.tokens)} tokens")
        return f"<percepta.Layout of {self.tower.family}: {', '.join(facts)}>"


def layout_of(plan: _native.Plan) -> Layout:
    fields = plan.describe()
    return Layout(
        tower=Tower(**fields.pop("tower")),
        parts=tuple(Part(**part) for part in fields.pop("parts")),
        pieces=tuple(Piece(**piece) for piece in fields.pop("pieces")),
        pages=tuple(Page(**page) for page in fields.pop("pages")),
        positions=np.frombuffer(fields.pop("positions"), np.int32).reshape(-1, 3),
        **fields,
    )
