"""Times the default number of threads against one thread, beside programs that never rest."""

import argparse
import statistics
import subprocess
import sys
from collections import defaultdict

from measure import FIXTURES, PERCEPTA, engine, machine, note, result_of, table

# Each model, with the runs of a round.
MODELS = {
    "facebook/dinov2-small": 15,
    "google/siglip-base-patch16-224": 7,
    str(FIXTURES / "idefics3/mmproj.gguf"): 300,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--programs", type=int, default=engine()["threads"])
    given, times = parser.parse_args(), defaultdict(list)
    rivals = [subprocess.Popen([sys.executable, "-c", "while 1: 0"]) for _ in range(given.programs)]
    try:
        for _ in range(given.rounds):
            for model, runs in MODELS.items():
                command = [PERCEPTA, "bench", "-m", model, FIXTURES / "inputs/photo.jpg", "--json"]
                for threads in (1, engine()["threads"]):
                    result = result_of([*command, "--runs", runs, "-t", threads])
                    times[model, threads == 1].append(result["encode_ms"])
                    note(f"{model}, {threads}: {result['encode_ms']:.1f} ms")
    finally:
        for rival in rivals:
            rival.kill()
    medians = {key: statistics.median(each) for key, each in times.items()}
    rows = [[model, *(f"{medians[model, one]:.1f}" for one in (True, False))] for model in MODELS]
    print(f"{machine()}\n\n{table(['Milliseconds', 'One thread', 'The default'], rows)}")


if __name__ == "__main__":
    main()
