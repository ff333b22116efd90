"""Compares Percepta's rows with transformers', for any checkpoint and inputs.

Exits 1 if f32 is further than 2e-4 from the reference.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import torch
from reference import Reference, mean_cosine, percepta_rows, relative_error
from reference_sound import Floats

TOLERANCE = 2e-4


def without_line_breaks(rows: Floats, columns: int) -> Floats:
    """transformers leaves Pixtral's [IMG_BREAK] rows to the language model."""
    return np.delete(rows, np.s_[columns :: columns + 1], axis=0)


def compare(arguments: argparse.Namespace, scratch: Path) -> bool:
    exact = Reference(arguments.model)
    rounded = Reference(arguments.model, torch.bfloat16)
    all_within = True
    for path in arguments.inputs:
        reference = exact.rows(path, arguments.pool)
        results = {"PyTorch bf16": rounded.rows(path, arguments.pool)}
        for precision in ("f32", "int16", "bf16", "int8"):
            options = ["--precision", precision] + ["--pool"] * arguments.pool
            rows, plan = percepta_rows(arguments.program, arguments.model, path, scratch, *options)
            if plan["family"] in ("pixtral", "mistral3"):
                rows = without_line_breaks(rows, plan["pieces"][0]["grid"][0])
            results[f"Percepta {precision}"] = rows
        print(f"{path}: {reference.shape[0]} rows of {reference.shape[1]}")
        for name, rows in results.items():
            print(
                f"  {name:14} error {relative_error(rows, reference):.1e}, "
                f"mean cosine {mean_cosine(rows, reference):.6f}"
            )
        all_within &= relative_error(results["Percepta f32"], reference) <= TOLERANCE
    return all_within


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="a checkpoint's folder or hub name")
    parser.add_argument("inputs", nargs="+", type=Path)
    parser.add_argument("--pool", action="store_true")
    parser.add_argument(
        "--program", type=Path, default=Path(__file__).parents[1] / "build/percepta"
    )
    try:
        with tempfile.TemporaryDirectory() as scratch:
            return 0 if compare(parser.parse_args(), Path(scratch)) else 1
    except (OSError, ValueError, subprocess.CalledProcessError) as error:
        print(f"compare: {error}", file=sys.stderr)
        return 1


if __name__ == "__main__":
    sys.exit(main())
