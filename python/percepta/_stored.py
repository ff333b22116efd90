"""Reads what a job has stored."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from percepta import _native
from percepta._errors import library_call, warn
from percepta._inputs import Path, encoded_name


@dataclass(frozen=True, repr=False)
class JobSummary:
    """What `Encoder.encode_files` did. The numbers count inputs."""

    encoded: int
    copied: int  # These have the content of other files, whose rows were copied.
    finished_before: int
    failed: dict[str, str]  # Each input that failed, with the reason.
    skipped: list[str]  # The files in folders that are no media for the model.
    excluded: int
    stale: int  # These were deleted, changed or excluded, so `prune` deletes their rows.
    absent: int  # These lie in folders that are missing or empty, whose rows are kept.

    def __repr__(self) -> str:
        counts = {name: n if isinstance(n, int) else len(n) for name, n in vars(self).items()}
        shown = [f"{n} {name.replace('_', ' ')}" for name, n in counts.items() if n]
        return f"<percepta.JobSummary: {', '.join(shown) or 'no inputs'}>"


class _RowsAndInputs(NamedTuple):
    rows: NDArray[np.float32]
    inputs: list[str]  # The path of each row's input.


class Stored(_RowsAndInputs):
    """Unpacks as `rows, inputs`. `times` and `pages` have each row's, or else None."""

    times: list[float | None]
    pages: list[int | None]

    def __repr__(self) -> str:
        count, width = self.rows.shape
        return f"<percepta.Stored: {count} rows of {width}, from {len(set(self.inputs))} inputs>"


def load(path: Path) -> Stored:
    """The rows of an array such as all.npy, or the current ones of a job's folder.

    An input that has several rows, as a clip does, is named once for each.
    """
    with library_call():
        fields = _native.load(encoded_name(path))
    for message in fields["warnings"]:
        warn(message)
    stored = Stored(fields["rows"], fields["inputs"])
    stored.times = fields["times"]
    stored.pages = fields["pages"]
    return stored
