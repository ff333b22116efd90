"""Measures what surrounds the arithmetic: a large photo, a cold start, files, and memory."""

import argparse
import statistics
import subprocess
import tempfile
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import transformers as hf
from contenders import entrant
from measure import (
    BUILD,
    PERCEPTA,
    SCRATCH,
    Command,
    engine,
    machine,
    milliseconds,
    result_of,
    table,
)
from photos import write_photo
from PIL import Image
from published import SIZES, grown
from random_model import Draft
from workloads import WORKLOADS, Workload, llama_timer, write_picture

QWEN_TOKENS = 1024
# Each workload's processor in transformers, without the suffix that chooses its library.
PROCESSORS: dict[str, tuple[str, dict[str, Any]]] = {
    "smolvlm": (
        "Idefics3ImageProcessor",
        {"size": {"longest_edge": 1024}, "max_image_size": {"longest_edge": 512}},
    ),
    "llava": (
        "LlavaImageProcessor",
        {"size": {"shortest_edge": 336}, "crop_size": 336, "do_pad": True},
    ),
    "gemma3": ("Gemma3ImageProcessor", {"size": {"height": 896, "width": 896}}),
    "qwen2.5-vl": ("Qwen2VLImageProcessor", {"max_pixels": QWEN_TOKENS * 28 * 28}),
}


def medians(timers: list[Callable[[], float]], rounds: int) -> list[float]:
    """Interleaved, after a round that warms the caches."""
    times = [[timer() for timer in timers] for _ in range(1 + rounds)]
    return [statistics.median(of_one) for of_one in zip(*times[1:], strict=True)]


def write_shallow(workload: Workload, path: Path) -> Path:
    """With the workload's preprocessing, but one block."""
    size = SIZES[workload.family]
    draft = grown(workload.family, replace(size, tower=replace(size.tower, blocks=1)))
    Draft(draft.keys | workload.keys, draft.shapes).write(path)
    return path


def have_same_pixels(probed: Command, processor: Any, photo: Path) -> bool:
    ours = subprocess.run(list(map(str, probed)), capture_output=True, check=True).stdout
    inputs = processor(Image.open(photo), do_rescale=False, do_normalize=False, return_tensors="np")
    pixels = inputs["pixel_values"]
    if "image_grid_thw" in inputs:  # Patches, in squares of four, each for two frames.
        _, lines, columns = inputs["image_grid_thw"][0] // 2
        patches = pixels.reshape(lines, columns, 2, 2, 3, 2, 14, 14)[..., 0, :, :]
        pixels = patches.transpose(4, 0, 2, 5, 1, 3, 6).reshape(3, lines * 28, columns * 28)
    return bool(np.moveaxis(pixels, -3, -1).astype(np.uint8).tobytes() == ours)


def photo_row(name: str, photo: Path, rounds: int) -> list[object]:
    model = write_shallow(WORKLOADS[name], photo.with_name("shallow.gguf"))
    limit = [QWEN_TOKENS] * (name == "qwen2.5-vl")
    command = [
        PERCEPTA,
        "bench",
        "-m",
        model,
        photo,
        "--json",
        *(f"--max-tokens={n}" for n in limit),
    ]
    kind, settings = PROCESSORS[name]
    processors = [getattr(hf, kind + library)(**settings) for library in ("Pil", "")]

    def theirs(processor: Any) -> float:
        return milliseconds(lambda: processor(Image.open(photo), return_tensors="pt"))

    timers = [partial(theirs, processor) for processor in processors]
    ours, *peers = medians([lambda: result_of(command)["prepare_ms"], *timers], rounds)
    same = have_same_pixels([BUILD / "probe", "pieces", model, photo, *limit], processors[0], photo)
    ratios = [f"{peer:.0f} ms ({peer / ours:.2f}×)" for peer in peers]
    return [name, f"{ours:.0f} ms", *ratios, "yes" if same else "no"]


def photos(folder: Path, rounds: int) -> str:
    photo = write_photo(folder / "photo.jpg")
    heading = [f"A JPEG of {photo.stat().st_size / 1e6:.1f} MB", "Percepta", "On Pillow"]
    rows = [photo_row(name, photo, rounds) for name in PROCESSORS]
    return table([*heading, "On torchvision", "Pillow's pixels"], rows)


def cold_start_row(folder: Path, rounds: int, is_held: bool) -> list[str]:
    timer = llama_timer(WORKLOADS["llava"])
    _, model, _, source = timer
    encode = [PERCEPTA, "encode", "-m", model, source, "-o", folder / "rows.npy", "--json"]
    theirs = entrant("llama.cpp", "", timer, is_held).command
    commands: list[Command] = [
        entrant("Percepta", "", encode, is_held).command,
        *([*theirs, engine()["threads"], flash, 0, 1] for flash in (0, 1)),
    ]
    timers = [partial(milliseconds, partial(result_of, command)) for command in commands]
    ours, *peers = medians([*timers], rounds)
    name = "llava" + ", AVX2" * is_held
    return [name, f"{ours:.0f} ms", f"{min(peers):.0f} ms ({min(peers) / ours:.2f}×)"]


def cold_start(folder: Path, rounds: int) -> str:
    rows = [cold_start_row(folder, rounds, is_held) for is_held in (False, True)]
    return table(["From start to exit", "Percepta", "llama.cpp"], rows)


def file_types(_folder: Path, rounds: int) -> str:
    llava = WORKLOADS["llava"]
    cases = [
        (kind, precision) for precision in ("auto", "int8") for kind in ("f16", "q8_0", "q4_k")
    ]
    bench = [PERCEPTA, "bench", llava.input(SCRATCH), "--json", "--warm-ups", 0, "-n", 1]
    commands = [[*bench, "-m", llava.model(SCRATCH, kind), "--precision", p] for kind, p in cases]
    results = zip(
        *([result_of(command) for command in commands] for _ in range(rounds)), strict=True
    )
    keys, rows = ("load_ms", "encode_ms", "peak_rss_mb"), []
    for (kind, _), runs in zip(cases, results, strict=True):
        figures = [f"{statistics.median(run[key] for run in runs):.0f}" for key in keys]
        rows.append([kind, runs[0]["precision"], *figures])
    return table(["llava's file", "Precision", "Load, ms", "Encode, ms", "MB"], rows)


def memory(folder: Path, _rounds: int) -> str:
    model, rows = WORKLOADS["qwen2.5-vl"].model(SCRATCH), []
    for side in (32, 64, 96, 128):
        picture = write_picture(folder / "picture.png", 14 * side, 14 * side)
        options = ["--max-tokens", side * side // 4, "--warm-ups", 0, "-n", 1]
        result = result_of([PERCEPTA, "bench", "-m", model, picture, "--json", *options])
        most, weights = result["peak_rss_mb"], result["weights_mb"]
        rows.append([f"{4 * result['rows']:,}", f"{most:.0f}", f"{most - weights:.0f}"])
    return table(["Patches of qwen2.5-vl", "MB", "Beside the weights"], rows)


PARTS = {"photo": photos, "start": cold_start, "files": file_types, "memory": memory}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--rounds", type=int, default=5)
    given = parser.parse_args()
    print(machine())
    with tempfile.TemporaryDirectory() as folder:
        for part in given.parts:
            print(f"\n{PARTS[part](Path(folder), given.rounds)}", flush=True)


if __name__ == "__main__":
    main()
