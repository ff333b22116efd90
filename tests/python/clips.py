"""Makes clips whose frames show their own numbers, and reads those back."""

import json

import numpy as np
from support import FIXTURES, INPUTS, ffmpeg, inspect, model_of, probe

VIDEO = FIXTURES / "video"
VIDEO_CASES = {
    path.parent.name: json.loads(path.read_text()) for path in sorted(VIDEO.glob("*/case.json"))
}
CLIP = INPUTS / "clip-224x224.mkv"  # 37 frames, 10 a second.
PLAIN = model_of("vit")
H264 = ("-c:v", "libx264", "-preset", "veryfast", "-g", 12, "-pix_fmt", "yuv420p")
BITS = 10


def numbered(count, width=160, height=96):
    """The number is a bar for each bit, above four colours and a moving slope."""
    frames = np.zeros((count, height, width, 3), np.uint8)
    bits = np.arange(count)[:, None] >> (np.arange(width) * BITS // width) & 1
    frames[:, : height // 3] = (40 + 170 * bits)[:, None, :, None]
    colours = np.array([(200, 40, 30), (30, 180, 60), (40, 60, 210), (240, 240, 240)])
    frames[:, height // 3 :] = colours[np.arange(width) * 4 // width]
    slope = (np.arange(width) + 3 * np.arange(count)[:, None]) % 128 + 20
    frames[:, 2 * height // 3 :] = slope[:, None, :, None]
    return frames


def numbers_in(frames):
    _, height, width, _ = frames.shape
    bars = frames[:, height // 6, (2 * np.arange(BITS) + 1) * width // (2 * BITS), 1] > 125
    return (bars << np.arange(BITS)).sum(axis=1).tolist()


def write_clip(path, frames, *words, rate=10):
    raw = path.with_suffix(".rgb")
    raw.write_bytes(frames.tobytes())
    size = f"{frames.shape[2]}x{frames.shape[1]}"
    source = ("-f", "rawvideo", "-pix_fmt", "rgb24", "-s", size, "-framerate", rate, "-i", raw)
    ffmpeg(*source, *(words or H264), path)
    raw.unlink()
    return path


def taken(path, fps):
    """What `inspect` says of the clip, and the frames that a plain tower would be given."""
    plan = inspect(PLAIN, path, "--fps", fps, "--track", "video")
    width, height = plan["size"]
    pixels = np.frombuffer(probe("frames", PLAIN, path, fps), np.uint8)
    return plan, pixels.reshape(len(plan["frames"]), height, width, 3)


def prompt_of(plan):
    return "".join(
        part["text"] + f"{{{part['rows']} rows}}" * (part["rows"] > 0) for part in plan["prompt"]
    )
