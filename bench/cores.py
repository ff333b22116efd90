"""Simulates machines with many cores, from the times that each task takes on one core here.

The work is divided as it would be there, so the cost of smaller tasks counts. The simulation knows
nothing of shared caches, of the bandwidth of memory, or of a clock that falls under load.
"""

import argparse
import heapq
from collections import defaultdict
from pathlib import Path

import numpy as np
from huggingface_hub import snapshot_download
from measure import BUILD, SCRATCH, Result, machine, note, result_of, table
from workloads import WORKLOADS, write_picture

# Each core's speed. An efficiency core is taken to be half as fast.
MACHINES = {
    "8": [1.0] * 8,
    "16": [1.0] * 16,
    "32": [1.0] * 32,
    "6 fast, 8 slow": [1.0] * 6 + [0.5] * 8,
}
# Assumed seconds for the threads to start and end a loop, and for one to take a task.
LOOP_COST = 5e-6
TASK_COST = 2e-7


def seconds_on(speeds: list[float], loops: list[Result]) -> float:
    """The first core leads, and each task goes to the core that comes free first."""
    total = 0.0
    for loop in loops:
        cores = [(0.0, index) for index in range(len(speeds))]
        for task in loop["tasks"]:
            free, index = cores[0]
            heapq.heapreplace(cores, (free + TASK_COST + task / speeds[index], index))
        is_shared = len(speeds) > 1 and len(loop["tasks"]) > 1
        total += loop["serial"] + max(cores)[0] + LOOP_COST * is_shared
    return total


def files_of(name: str) -> tuple[Path, Path]:
    if name != "siglip":
        return WORKLOADS[name].model(SCRATCH), WORKLOADS[name].input(SCRATCH)
    model = snapshot_download(
        "google/siglip-base-patch16-224", allow_patterns=["*.json", "*.safe*"]
    )
    return Path(model), write_picture(SCRATCH / "640.jpg", 640, 480)


def quickest(traces: list[list[Result]]) -> list[Result]:
    """Each task's least time, since one that was interrupted would hold up its whole loop."""
    return [
        {
            "serial": min(loop["serial"] for loop in same),
            "tasks": list(map(min, zip(*(loop["tasks"] for loop in same), strict=True))),
        }
        for same in zip(*traces, strict=True)
    ]


def cells_of(name: str, machines: list[str], rounds: int) -> list[str]:
    """The efficiency of the tower alone and, in brackets, with decoding and preprocessing."""
    files, traces = files_of(name), defaultdict(list)
    chosen = {"1": [1.0]} | {each: MACHINES[each] for each in machines}
    for _ in range(rounds):
        for cores, speeds in chosen.items():
            traces[cores].append(result_of([BUILD / "trace_tasks", *files, len(speeds)]))
    costs = {}
    for cores, speeds in chosen.items():
        encode, prepare = (
            seconds_on(speeds, quickest([trace[part] for trace in traces[cores]]))
            for part in ("encode", "prepare")
        )
        note(f"{name} on {cores}: {encode:.4f} s, and {prepare:.4f} s to prepare")
        costs[cores] = np.array([encode, encode + prepare]) * sum(speeds)
    return ["{:.0%} ({:.0%})".format(*costs["1"] / costs[cores]) for cores in machines]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    usual = ["siglip", "llava", "smolvlm", "gemma4", "qwen3.5"]
    parser.add_argument("--workloads", nargs="+", default=usual)
    parser.add_argument("--machines", nargs="+", default=list(MACHINES), choices=MACHINES)
    parser.add_argument("--rounds", type=int, default=3)
    given = parser.parse_args()
    SCRATCH.mkdir(parents=True, exist_ok=True)
    rows = [[name, *cells_of(name, given.machines, given.rounds)] for name in given.workloads]
    print(f"{machine()}\n\n{table(['Simulated cores', *given.machines], rows)}")


if __name__ == "__main__":
    main()
