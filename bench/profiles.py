"""Measures what a colour profile adds to the time that a photo takes to prepare."""

import argparse
import statistics
import tempfile
from pathlib import Path

from around import QWEN_TOKENS, write_shallow
from measure import FIXTURES, PERCEPTA, machine, result_of, table
from photos import MODEL, library
from PIL import Image
from workloads import WORKLOADS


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
        for name, workload in WORKLOADS.items():
            model = write_shallow(workload, Path(scratch) / f"{name}.gguf")
            words = ["--max-tokens", str(QWEN_TOKENS)] if name == "qwen2.5-vl" else []
            rows.append([name, *added_share(model, photo, words, rounds)])
        # This fixture has next to no tower, and is given room for all of the photo's pixels.
        unshrunk = FIXTURES / "gemma4-unified/mmproj.gguf"
        rows.append(
            ["no shrinking", *added_share(unshrunk, photo, ["--max-tokens", "5400"], rounds)]
        )
    print(machine())
    print(table(["Model", "Milliseconds to prepare", "A profile adds"], rows))


if __name__ == "__main__":
    main()
