"""A small photo library, for the tests of arrays and of searching."""

import functools
import json
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image
from support import PHOTO, encode, ffmpeg, succeed, with_text

MODEL = with_text()


def write_photos(folder, count=5):
    """Each shows another part of one photo. Returns their paths, in order."""
    folder.mkdir()
    photo = Image.open(PHOTO).reduce(4)
    corners = np.random.default_rng(0).permutation([(x, y) for x in range(120) for y in range(70)])
    paths = [folder / f"{number:04}.png" for number in range(count)]
    for path, (x, y) in zip(paths, corners, strict=False):
        photo.crop((x, y, x + 32, y + 32)).save(path)
    return paths


def clip_of(pictures, path, *words, seconds_each=1):
    """A clip with these frames, which is lossless unless the words name a codec."""
    with tempfile.TemporaryDirectory() as scratch:
        for number, picture in enumerate(pictures):
            Path(scratch, f"{number}.png").symlink_to(picture)
        codec = [] if "-c:v" in words else ["-c:v", "ffv1", "-pix_fmt", "bgr0"]
        return ffmpeg("-r", f"1/{seconds_each}", "-i", f"{scratch}/%d.png", *codec, *words, path)


def indexing(*words, model=MODEL):
    return ["encode", "-m", model, "--pool", "--precision", "f32", *words]


def lines_of(path):
    return [json.loads(line) for line in path.read_bytes().splitlines()]


def hits_of(index, *words, model=MODEL):
    lines = succeed("search", "-m", model, index, *words, "--precision", "f32", "--json")
    return [json.loads(line) for line in lines.splitlines()]


def assert_holds(output, paths):
    """The array, or the job's folder, has just these inputs, each with its own vector."""
    if output.is_dir():
        lines = [line for line in lines_of(output / "manifest.jsonl") if "error" not in line]
        rows = np.concatenate([np.load(output / line["output"]) for line in lines])
    else:
        lines, rows = lines_of(output.with_suffix(".jsonl")), np.load(output)
    assert sorted(line["input"] for line in lines) == sorted(map(str, paths))
    for line, row in zip(lines, rows, strict=True):
        assert np.array_equal(row, vector_of(Path(line["input"]).read_bytes())), line["input"]


@functools.cache
def vector_of(content):
    with tempfile.NamedTemporaryFile() as file:
        Path(file.name).write_bytes(content)
        return encode(MODEL, file.name, "--pool")[0]


def files_in(folder):
    """The content of each file, and what would show that it was written again."""
    files = (path for path in folder.rglob("*") if path.is_file())
    return {
        path: (path.read_bytes(), path.stat().st_ino, path.stat().st_mtime_ns) for path in files
    }
