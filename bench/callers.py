"""Compares eight threads that call one encoder with one batch of the same pictures."""

import argparse
import statistics
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import percepta
from measure import SCRATCH, machine, milliseconds, table
from workloads import WORKLOADS

CALLERS = 8


def compare(model: str | Path, count: int, side: int, rounds: int) -> list[str]:
    encoder = percepta.Encoder(model)
    pictures = list(np.random.default_rng(0).integers(0, 256, (count, side, side, 3), np.uint8))
    encoder.encode(pictures[0])
    with ThreadPoolExecutor(CALLERS) as pool:
        times = [
            (
                milliseconds(lambda: encoder.encode(pictures)),
                milliseconds(lambda: list(pool.map(encoder.encode, pictures))),
            )
            for _ in range(rounds)
        ]
    rates = [1000 * count / statistics.median(column) for column in zip(*times, strict=True)]
    share = statistics.median(batch / callers for batch, callers in times)
    return [*(f"{rate:.2f}" for rate in rates), f"{share:.0%}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    rounds = parser.parse_args().rounds
    SCRATCH.mkdir(parents=True, exist_ok=True)
    llava = WORKLOADS["llava"]
    rows = [
        ["dinov2-small", *compare("facebook/dinov2-small", 8 * CALLERS, 256, rounds)],
        ["llava, random weights", *compare(llava.model(SCRATCH), CALLERS, llava.side, rounds)],
    ]
    print(machine(), end="\n\n")
    print(table(["Model", "Images a second, one batch", f"{CALLERS} callers", "Share"], rows))


if __name__ == "__main__":
    main()
