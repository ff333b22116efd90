"""Measures what a colour profile adds to the time that a photo takes to prepare."""

import argparse
import statistics
import tempfile
from pathlib import Path

from measure import FIXTURES, PERCEPTA, machine, result_of, table
from photos import MODEL, library
from PIL import Image


def added_share(model: str | Path, photo: Path, words: list[str], rounds: int) -> list[str]:
    """Each round prepares the same file with its profile applied, and then ignored."""
    command = [PERCEPTA, "bench", "-m", model, photo, *words, "-n", 3, "--json", "--icc"]
    pairs = [
        [result_of([*command, choice])["prepare_ms"] for choice in ("apply", "ignore")]
        for _ in range(rounds)
    ]
    ratio = statistics.median(applied / ignored for applied, ignored in pairs)
    return [f"{statistics.median(ignored for _, ignored in pairs):.0f}", f"{ratio - 1:.0%}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=7)
    rounds = parser.parse_args().rounds
    profile = Image.open(FIXTURES / "awkward/adobe.jpg").info["icc_profile"]
    with tempfile.TemporaryDirectory() as scratch:
        photo = Path(scratch) / "photo.jpg"
        Image.open(library(1)[0]).save(photo, quality=92, icc_profile=profile)
        rows = [["SigLIP", *added_share(MODEL, photo, [], rounds)]]
        # This fixture has next to no tower, and scales a photo to the rows that it is given.
        for tokens in (280, 1120, 5400):
            model, words = FIXTURES / "gemma4-unified/mmproj.gguf", ["--max-tokens", str(tokens)]
            rows.append([f"{tokens} rows", *added_share(model, photo, words, rounds)])
    print(machine())
    print(table(["Model", "Milliseconds to prepare", "A profile adds"], rows))


if __name__ == "__main__":
    main()
