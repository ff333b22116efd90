"""Times `percepta search` over a million random vectors of SigLIP's width, beside NumPy.

The search's own time is that of the whole command, less that of the same on an index of one.
"""

import argparse
import json
import statistics
import subprocess
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import xxhash
from measure import PERCEPTA, SCRATCH, machine, milliseconds, result_of, table
from photos import MODEL, library


def write_index(one: Path, path: Path, count: int, folder: Path = Path("/photos")) -> None:
    """Writes an array with a list whose lines have every field that a job's have."""
    line = json.loads(one.with_suffix(".jsonl").read_text())
    vectors = np.random.default_rng(0).standard_normal((count, np.load(one).shape[1]), np.float32)
    np.save(path, vectors)
    with path.with_suffix(".jsonl").open("w") as listing:
        for row, vector in enumerate(vectors):
            line["input"] = str(folder / f"IMG_{row:07}.jpg")
            line["sha256"] = f"{row:064x}"
            line["checksum"] = xxhash.xxh3_64_hexdigest(vector)
            print(json.dumps(line), file=listing)
            line.pop("job", None)


def with_numpy(path: Path) -> None:
    vectors = np.load(path, mmap_mode="r")
    cosines = vectors @ vectors[0] / np.sqrt(np.einsum("ij,ij->i", vectors, vectors))
    np.argpartition(cosines, -10)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--vectors", type=int, default=10**6)
    parser.add_argument("--rounds", type=int, default=7)
    given = parser.parse_args()
    photos = library(1)
    with tempfile.TemporaryDirectory(dir=SCRATCH) as folder:
        one, many = Path(folder) / "one.npy", Path(folder) / "many.npy"
        result_of([PERCEPTA, "encode", "-m", MODEL, "--pool", *photos * 2, "-o", one, "--json"])
        write_index(one, many, given.vectors)
        subprocess.run(["sync", many], check=True)
        search = ["env", "HF_HUB_OFFLINE=1", PERCEPTA, "search", "-m", MODEL, "--json"]
        work: dict[str, Callable[[], object]] = {
            "One vector, with loading the model": partial(result_of, [*search, one, "--text", "a"]),
            "All, with loading the model": partial(result_of, [*search, many, "--text", "a"]),
            "NumPy's cosines alone, on the mapped file": partial(with_numpy, many),
        }
        rounds = [[milliseconds(step) for step in work.values()] for _ in range(given.rounds)]
    times = dict(zip(work, zip(*rounds, strict=True), strict=True))
    times["The search alone"] = tuple(whole - loading for loading, whole, _ in rounds)
    rows = [[name, f"{statistics.median(ms):.0f}", f"{max(ms):.0f}"] for name, ms in times.items()]
    print(f"{machine()}; {given.vectors} vectors\n\n{table(['', 'Median ms', 'Most'], rows)}")


if __name__ == "__main__":
    main()
