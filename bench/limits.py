"""Measures how soon oversized files are refused, and how the cost grows below the limits.

The models are the tiny fixtures, so that the cost of all else shows.
"""

import json
import os
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from measure import FIXTURES, PERCEPTA, machine, table
from oversized import HEARER, OVERSIZED, PHOTO, SEER, Words
from PIL import Image

# Popen would give the child this process's own peak of memory to start from.
LAUNCHER = ["/usr/bin/time", "--quiet", "--format", "%M"]


def cost_of(words: Words, status: int) -> tuple[float, float]:
    """The least seconds of three runs, and the megabytes."""
    command = [*LAUNCHER, str(PERCEPTA), "encode", "-o", os.devnull, "-m", *map(str, words)]
    times = []
    for _ in range(3):
        began = time.perf_counter()
        done = subprocess.run(command, capture_output=True, text=True)
        times.append(time.perf_counter() - began)
        if done.returncode != status:
            raise RuntimeError(done.stderr)
    return min(times), int(done.stderr.split()[-1]) * 1024 / 1e6


def photo(path: Path, times: int) -> Words:
    width = round(5164 * times**0.5)
    Image.open(PHOTO).resize((width, width * 3 // 4)).save(path, "JPEG")
    return [FIXTURES / "gemma3/mmproj.gguf", path]


def recording(path: Path, times: int) -> Words:
    noise = f"ffmpeg -v error -f lavfi -i anoisesrc=r=44100:d={1080 * times} -f wav"
    subprocess.run([*noise.split(), path], check=True)
    return [HEARER, path]


def rows(_path: Path, times: int) -> Words:
    return [SEER, PHOTO, "--min-tokens", 1000 * times]


def config(path: Path, times: int) -> Words:
    shutil.copytree(FIXTURES / "qwen2-vl/hf", path)
    settings = json.loads((path / "config.json").read_text())
    settings["labels"] = [{"id": index} for index in range(200_000 * times)]
    (path / "config.json").write_text(json.dumps(settings))
    return [path, PHOTO]


GROWING: dict[str, Callable[[Path, int], Words]] = {
    "A JPEG of 20 megapixels": photo,
    "A WAV of 18 minutes": recording,
    "1,000 rows, whose attention is quadratic": rows,
    "A config.json of 3 MB": config,
}


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        refusals = []
        for limit, makers in OVERSIZED.items():
            costs = [cost_of(make(Path(folder, name)), 1) for name, make in makers.items()]
            seconds, megabytes = map(max, zip(*costs, strict=True))
            refusals.append([limit, ", ".join(makers), f"{seconds:.2f} s", f"{megabytes:.0f} MB"])
        growth = []
        for name, grow in GROWING.items():
            costs = [cost_of(grow(Path(folder, f"{name} {times}"), times), 0) for times in (1, 10)]
            growth.append([name, *(f"{cost[0]:.2f} s, {cost[1]:.0f} MB" for cost in costs)])
    print(
        machine(), table(["Past the limit on", "Files", "Slowest", "Largest"], refusals), sep="\n\n"
    )
    print("\n" + table(["The usual job", "Takes", "Ten times as large"], growth))


if __name__ == "__main__":
    main()
