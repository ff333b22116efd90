"""Reads what `percepta encode` has written of many inputs."""

import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from percepta._errors import InputError

_HEADER_BYTES = 128  # Of a job's files, in both formats.
_REMEDY = "run the `percepta encode` that wrote it again"


class Stored(NamedTuple):
    rows: NDArray[np.float32]
    inputs: list[str]  # The path of each row's input.


def load(path: str | os.PathLike[str]) -> Stored:
    """The rows of an array such as all.npy, or the current ones of a job's folder.

    An input that has several rows, as a clip does, is named once for each.
    """
    path = Path(path)
    return _load_job(path) if path.is_dir() else _load_array(path)


def _lines_of(path: Path) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each line's input and fields."""
    with path.open("rb") as file:
        for number, text in enumerate(file, 1):
            if not text.strip():
                continue
            try:
                line = json.loads(text.decode("utf-8-sig"))
                yield os.fsdecode(bytes(line.get("input_bytes", b"")) or line["input"]), line
            except (ValueError, KeyError, TypeError, AttributeError):
                if not text.endswith(b"\n") and number > 1:  # A kill may have cut it short.
                    return
                raise InputError(
                    f"{path}: line {number} is not JSON in UTF-8 that names an input; restore it"
                ) from None


def _load_array(path: Path) -> Stored:
    before = path.stat()
    try:
        rows = np.load(path)
    except (ValueError, EOFError):
        raise InputError(f"{path}: this is no whole NumPy array; {_REMEDY}") from None
    listing = path.with_suffix(".jsonl")
    if not listing.exists():
        raise InputError(
            f"{path}: its list of inputs, {listing}, is missing; copy that too, or use numpy.load"
        )
    inputs = [name for name, _ in _lines_of(listing)]
    if not os.path.samestat(before, path.stat()):
        raise InputError(f"{path}: it has just been replaced; try again")
    if len(inputs) != len(rows):
        raise InputError(
            f"{path}: it has {len(rows)} rows, but {listing} names {len(inputs)} inputs; {_REMEDY}"
        )
    return Stored(rows, inputs)


def _load_job(folder: Path) -> Stored:
    try:
        version = json.loads((folder / "job.json").read_bytes())["format_version"]
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        raise InputError(
            f"{folder}: this folder has no sound job.json; give what `percepta encode` wrote"
        ) from None
    if version != 1:
        raise InputError(f"{folder}: a later Percepta wrote this job; use that")
    latest = dict(_lines_of(folder / "manifest.jsonl"))
    current = {name: line for name, line in latest.items() if "error" not in line}
    widths = {line["width"] for line in current.values()}
    if len(widths) > 1:
        raise InputError(f"{folder}: its rows differ in width; read its files one by one")
    inputs = [name for name, line in current.items() for _ in range(line["rows"])]
    rows = np.empty((len(inputs), max(widths, default=0)), np.float32)
    first = 0
    for line in current.values():
        own = rows[first : first + line["rows"]]
        first += len(own)
        with (folder / line["output"]).open("rb") as file:
            file.seek(line.get("offset", _HEADER_BYTES))
            if file.readinto(own.data) != own.nbytes:
                raise InputError(f"{file.name}: it is cut short; {_REMEDY}")
    return Stored(rows, inputs)
