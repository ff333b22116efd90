"""Tells a caller's function, or standard error, how much of the work is done."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import TypeAlias

Report: TypeAlias = Callable[[float], object]
Progress: TypeAlias = Report | bool | None

_SECONDS_TO_JUDGE = 3


class _Line:
    """One line on standard error that is written over."""

    def __init__(self) -> None:
        self.began = time.monotonic()
        self.shown = ""

    def __call__(self, done: float) -> None:
        seconds = time.monotonic() - self.began
        text = f"percepta: {done:4.0%} in {seconds:.0f} s"
        if 0 < done < 1 and seconds > _SECONDS_TO_JUDGE:
            text += f", {timedelta(seconds=round(seconds * (1 - done) / done))} left"
        text = text.ljust(len(self.shown))
        if text != self.shown:
            self.shown = text
            print(f"\r{text}", end="", file=sys.stderr, flush=True)


@contextmanager
def reporting(progress: Progress) -> Iterator[Report | None]:
    if progress is not True:
        yield progress or None
        return
    line = _Line()
    try:
        yield line
    finally:
        if line.shown:
            print(file=sys.stderr)
