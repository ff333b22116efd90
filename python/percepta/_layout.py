"""What a language model must know of the rows. percepta.h describes each field."""

from dataclasses import dataclass, field
from typing import Any, Literal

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
class Layout:
    tower: Tower
    parts: tuple[Part, ...]
    pieces: tuple[Piece, ...]
    positions: NDArray[np.int32] = field(repr=False, compare=False)  # Time, line and column.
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

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.positions), self.tower.width

    @property
    def prompt(self) -> str:
        """The markers, with the placeholder once for each row."""
        if self.tower.cross_attention:
            return self.tower.placeholder
        return "".join(part.text + self.tower.placeholder * part.rows for part in self.parts)


def layout_of(plan: _native.Plan) -> Layout:
    tower, parts, pieces, positions, *figures = plan.describe()
    return Layout(
        Tower(*tower),
        tuple(Part(*part) for part in parts),
        tuple(Piece(*piece) for piece in pieces),
        np.frombuffer(positions, np.int32).reshape(-1, 3),
        *figures,
    )


class Rows(np.ndarray[tuple[int, int], np.dtype[np.float32]]):
    """A float32 array [rows, width] with its `layout`. What is made from it has none."""

    layout: Layout

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return np.asarray(array)[()]

    def __reduce__(self) -> tuple[Any, ...]:
        return np.ndarray.view, (np.asarray(self), Rows), vars(self)

    def __setstate__(self, state: Any) -> None:
        vars(self).update(state)
