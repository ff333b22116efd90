from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

version: str

class Failure(Exception): ...

def devices() -> dict[str, str]: ...

class Options:
    def __init__(
        self,
        precision: int,
        device: str,
        threads: int,
        min_tokens: int,
        max_tokens: int,
        pool: bool,
        max_pixels: int,
        max_seconds: float,
        max_rows: int,
        max_metadata_bytes: int,
        cache_bytes: int,
        background: Sequence[int],
        fps: float,
        max_frames: int,
        track: int,
        normalize: bool,
        reduced_decoding: bool,
        /,
    ) -> None: ...

class Plan:
    def describe(self) -> tuple[Any, ...]: ...
    def prepare(self) -> None: ...
    def set_number(self, number: int, /) -> None: ...

class Target:
    def __init__(self, array: object, /) -> None: ...

class Model:
    def __init__(
        self, name: bytes, options: Options, download: Callable[[str, int, int], object] | None, /
    ) -> None: ...
    def with_options(
        self,
        min_tokens: int,
        max_tokens: int,
        pool: bool,
        fps: float,
        max_frames: int,
        track: int,
        normalize: bool,
        /,
    ) -> Model: ...
    def take_warnings(self) -> list[str]: ...
    def describe(self) -> tuple[dict[str, Any], int, str, str, int]: ...
    def allocate(self, rows: int, width: int, /) -> Any: ...
    def load(self, tower: str, /) -> None: ...
    def fingerprint(self, tower: str, /) -> int: ...
    def plan_text(self, text: bytes, /) -> Plan: ...
    def plan_file(self, path: bytes, /) -> Plan: ...
    def plan_bytes(self, content: bytes, /) -> Plan: ...
    def plan_pixels(self, pixels: NDArray[np.uint8], /) -> Plan: ...
    def plan_frames(
        self, frames: list[NDArray[np.uint8]], times: list[float], seconds: float, /
    ) -> Plan: ...
    def plan_samples(self, samples: NDArray[np.float32], rate: int, /) -> Plan: ...

def encode_each(
    plans: Sequence[Plan],
    targets: Sequence[Target],
    progress: Callable[[float], object] | None,
    /,
) -> list[tuple[int, str] | None]: ...
def encode(
    plans: Sequence[Plan],
    targets: Sequence[Target],
    progress: Callable[[float], object] | None,
    /,
) -> None: ...
