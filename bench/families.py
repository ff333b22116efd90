"""Runs every family once at a published size, with random weights, and prints a table.

The errors are those of the family's tiny fixture against its reference.
"""

import argparse
import json
import shutil
from pathlib import Path

import numpy as np
from checkpoints import CHECKPOINTS, write_checkpoint
from measure import FIXTURES, PERCEPTA, SCRATCH, Result, machine, note, result_of, table
from published import SIZES, published
from workloads import write_noise, write_picture

MODELS = {case: size.model for case, size in (SIZES | CHECKPOINTS).items()}
MODELS |= {"gemma3n": "Gemma 3n E2B"}


def fixture_error(family: str, precision: str, scratch: Path) -> str:
    """The largest among its inputs."""
    case = json.loads((FIXTURES / family / "case.json").read_text())
    errors = []
    for given in case["inputs"]:
        model, source = FIXTURES / family / case["models"][0], FIXTURES / "inputs" / given["input"]
        options = ["-o", scratch / "rows.npy", "--precision", precision, *given.get("args", [])]
        result_of([PERCEPTA, "encode", "-m", model, source, "--json", *options])
        wanted = np.load(FIXTURES / family / given["expected"])
        rows = np.load(scratch / "rows.npy")[:: given["step"]]
        errors.append(np.linalg.norm(rows - wanted) / np.linalg.norm(wanted))
    return f"{max(errors):.0e}".replace("e-0", "e-")


def timed(family: str, scratch: Path) -> Result:
    model = scratch / "model"
    if family in CHECKPOINTS:
        write_checkpoint(family, model)
    else:
        published(family).write(model)
    hears = "speech.wav" in (FIXTURES / family / "case.json").read_text()
    source = (
        write_noise(scratch / "30s.wav") if hears else write_picture(scratch / "a.png", 448, 448)
    )
    is_long = result_of([PERCEPTA, "inspect", model, source, "--json"])["flops"] > 2e11
    counts = ["--warm-ups", 0, "-n", 1] if is_long else []
    result = result_of([PERCEPTA, "bench", "-m", model, source, "--json", "--profile", *counts])
    (SCRATCH / f"profile-{family}.json").write_text(json.dumps(result, indent=1))
    return result


def row_of(family: str, result: Result, peak: float, scratch: Path) -> list[object]:
    return [
        family,
        " / ".join(fixture_error(family, precision, scratch) for precision in ("f32", "bf16")),
        MODELS[family],
        result["rows"],
        f"{result['encode_ms'] / 1e3:.2f}",
        f"{result['tflops'] / peak:.0%}",
        f"{result['peak_rss_mb']:.0f}",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("families", nargs="*", metavar="FAMILY", default=sorted(MODELS))
    results = {}
    for family in parser.parse_args().families:
        if family not in MODELS:
            parser.error(f"there is no family '{family}'")
        scratch = SCRATCH / "family"
        scratch.mkdir(parents=True, exist_ok=True)
        try:
            results[family] = timed(family, scratch)
        finally:
            shutil.rmtree(scratch)
        note(f"{family}: {results[family]['encode_ms'] / 1e3:.2f} s")
    # A busy neighbour can halve one measurement of the peak, but nothing can raise it.
    peak = max(result["peak_tflops"] for result in results.values())
    rows = [row_of(family, result, peak, SCRATCH) for family, result in results.items()]
    heading = [
        "Family",
        "Error to the reference, f32 / bf16",
        "Timed at the size of",
        "Rows given",
        "Seconds to encode",
        "Share of the CPU's peak",
        "Peak memory, MB",
    ]
    print(f"{machine()}\n\n{table(heading, rows)}")


if __name__ == "__main__":
    main()
