"""Times the decoding and preprocessing of long clips for SmolVLM2, and measures the memory.

The clips are 1080p H.264 at 30 frames a second, with x264's usual keyframes and B-frames.
"""

import argparse
import functools
import os
import statistics
import subprocess
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import av
import numpy as np
import percepta
import transformers as hf
from measure import FIXTURES, PERCEPTA, SCRATCH, machine, milliseconds, note, table
from percepta._inputs import plan_of

MODEL = "HuggingFaceTB/SmolVLM2-256M-Video-Instruct"
FFMPEG = ["ffmpeg", "-v", "error", "-y"]


def clip_of(minutes: int) -> Path:
    """A noisy pan across the photo, at 5 Mbit/s, repeated. No frame is taken twice."""
    once, path = SCRATCH / "pan.mp4", SCRATCH / f"pan-{minutes}.mp4"
    if not once.exists():
        pan = "scale=2560:-2,loop=-1:1,crop=1920:1080:25*t:20*t,noise=alls=6:allf=t,format=yuv420p"
        source = ["-framerate", "30", "-i", str(FIXTURES / "inputs/photo.jpg"), "-vf", pan]
        coding = ["-frames", "750", "-preset", "veryfast", "-b:v", "5M"]
        subprocess.run([*FFMPEG, *source, *coding, once], check=True)
    if not path.exists():
        repeat = ["-stream_loop", "-1", "-i", str(once), "-c", "copy", "-t", str(60 * minutes)]
        subprocess.run([*FFMPEG, *repeat, path], check=True)
    return path


def as_transformers(processor: Any, path: Path) -> None:
    video_utils: Any = hf.video_utils
    frames, _ = video_utils.load_video(
        str(path), backend="pyav", sample_indices_fn=processor.sample_frames
    )
    processor(frames, do_sample_frames=False)


def by_seeking(processor: Any, path: Path, times: Sequence[float]) -> None:
    """What a careful user of PyAV would write in its place."""
    frames = []
    with av.open(str(path)) as container:
        stream = container.streams.video[0]
        stream.thread_type = "AUTO"
        for wanted in times:
            container.seek(round(wanted / float(stream.time_base or 1)), stream=stream)
            frame = next(frame for frame in container.decode(stream) if frame.time > wanted - 1e-3)
            frames.append(frame.to_ndarray(format="rgb24"))
    processor(np.stack(frames), do_sample_frames=False)


def whole_run(encoder: percepta.Encoder, path: Path) -> list[str]:
    """Its seconds, and its megabytes in all and beside the weights and the rows."""
    layout = encoder.plan(path)
    command = ["/usr/bin/time", "--format", "%M", PERCEPTA, "encode", "-m", MODEL, path]
    began = time.perf_counter()
    done = subprocess.run([*map(str, command), "-o", os.devnull], capture_output=True, check=True)
    peak = 1024 * int(done.stderr.split()[-1])
    beside = peak - layout.tower.weight_bytes - 4 * layout.shape[0] * layout.shape[1]
    return [f"{time.perf_counter() - began:.0f}", f"{peak / 1e6:.0f}", f"{beside / 1e6:.0f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    rounds = parser.parse_args().rounds
    SCRATCH.mkdir(parents=True, exist_ok=True)
    encoder, path = percepta.Encoder(MODEL), clip_of(10)
    processor = hf.AutoVideoProcessor.from_pretrained(MODEL)
    contenders: dict[str, Callable[[], object]] = {
        "Percepta": lambda: plan_of(encoder._model, path, None).prepare(),
        "transformers with PyAV": functools.partial(as_transformers, processor, path),
        "the same, with seeking and threads": functools.partial(
            by_seeking, processor, path, encoder.plan(path).times
        ),
    }
    seconds: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, work in contenders.items():
            seconds[name].append(milliseconds(work) / 1e3)
            note(f"{name}: {seconds[name][-1]:.1f} s")
    medians = {name: statistics.median(times) for name, times in seconds.items()}
    print(f"{machine()}; 64 frames of 10 minutes, median of {rounds}\n")
    print(
        table(
            ["Decoding and preprocessing", "Seconds", "Times Percepta's"],
            ([name, f"{s:.1f}", f"{s / medians['Percepta']:.2f}"] for name, s in medians.items()),
        ),
        end="\n\n",
    )
    heading = ["Minutes", "Seconds to encode", "Peak MB", "MB beside weights and rows"]
    print(table(heading, ([m, *whole_run(encoder, clip_of(m))] for m in (10, 60))))


if __name__ == "__main__":
    main()
