"""Measures what lies around the arithmetic: decoding, starting, threads, and memory at length."""

import argparse
import os
import statistics
import subprocess
import time
from collections.abc import Callable

import numpy as np
import transformers as hf
from measure import FIXTURES, PERCEPTA, SCRATCH, Command, engine, machine, result_of, table
from PIL import Image
from workloads import WORKLOADS, write_language_model

Timer = Callable[[], float]
LLAVA = WORKLOADS["llava"]


def seconds_of(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def process(command: Command) -> Timer:
    words = [str(word) for word in command]
    return lambda: seconds_of(lambda: subprocess.run(words, check=True, capture_output=True))


def bench(key: str, *words: object) -> Timer:
    return lambda: float(result_of([PERCEPTA, "bench", "--json", "-m", *words])[key]) / 1e3


def jpeg() -> tuple[str, Timer, Timer]:
    """The tiny fixture resizes as any tower does. Grain makes the file as large as a phone's."""
    path, checkpoint = SCRATCH / "12mp.jpg", FIXTURES / "qwen2-vl/hf"
    smooth = np.asarray(Image.open(FIXTURES / "inputs/photo.jpg").resize((4000, 3000)))
    grain = np.random.default_rng(0).integers(-8, 9, smooth.shape)
    Image.fromarray((smooth + grain).clip(0, 255).astype(np.uint8)).save(path, quality=90)
    processor = hf.Qwen2VLImageProcessorPil.from_pretrained(checkpoint, max_pixels=1280 * 28 * 28)
    return (
        "A 12-megapixel JPEG to Qwen2-VL's 1,280 tokens; Pillow and transformers",
        bench("prepare_ms", checkpoint, path, "--max-tokens", 1280, "-n", 3),
        lambda: seconds_of(lambda: processor(Image.open(path), return_tensors="np")),
    )


def cold_start() -> tuple[str, Timer, Timer]:
    model, picture = LLAVA.model(SCRATCH), LLAVA.input(SCRATCH)
    partner = write_language_model(SCRATCH / "language.gguf", 4096)
    timer = [SCRATCH / "llama/time_llama", model, partner, picture, engine()["threads"]]
    return (
        "From the start of the process to llava's rows; llama.cpp",
        process([PERCEPTA, "encode", "-m", model, picture, "-o", os.devnull]),
        lambda: min(process([*timer, flash, 0, 1])() for flash in (0, 1)),
    )


def threads() -> tuple[str, Timer, Timer]:
    words = [LLAVA.model(SCRATCH), LLAVA.input(SCRATCH), "-n", 1, "--warm-ups", 0, "-t"]
    return (
        "llava on two threads; on one",
        bench("encode_ms", *words, 2),
        bench("encode_ms", *words, 1),
    )


def working_memory() -> str:
    """As planned. A run takes exactly one block of that size."""
    qwen = WORKLOADS["qwen2.5-vl"]
    cells = []
    for tokens in (256, 1024, 4096):
        limits = ["--min-tokens", tokens, "--max-tokens", tokens]
        words = [qwen.model(SCRATCH), qwen.input(SCRATCH), *limits, "--json"]
        plan = result_of([PERCEPTA, "inspect", *words])
        cells.append([4 * plan["rows"], f"{plan['working_bytes'] / 1e6:.0f} MB"])
    return table(["Qwen2.5-VL's patches", "Working memory"], cells)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    rounds = parser.parse_args().rounds
    SCRATCH.mkdir(exist_ok=True)
    lines = []
    for name, *timers in (jpeg(), cold_start(), threads()):
        times = [[timer() for timer in timers] for _ in range(rounds)]
        ours, theirs = map(statistics.median, zip(*times, strict=True))
        lines.append([name, f"{ours:.3f} s", f"{theirs:.3f} s", f"{theirs / ours:.2f}×"])
    heading = ["The job; the other", "Percepta", "The other", "Ratio"]
    print(f"{machine()}; rounds: {rounds}", table(heading, lines), working_memory(), sep="\n\n")


if __name__ == "__main__":
    main()
