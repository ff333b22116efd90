"""Files that are past a limit. The large ones are mostly holes, and take no room on the disk."""

import io
import os
import shutil
import struct
import subprocess
import zlib
from collections.abc import Callable
from pathlib import Path

from measure import FIXTURES
from PIL import Image

SEER = FIXTURES / "qwen2-vl/mmproj.gguf"
HEARER = FIXTURES / "voxtral/mmproj.gguf"
PHOTO = FIXTURES / "inputs/photo.jpg"
SIDE = 20_000
SECONDS = 5 * 3600

Words = list[object]


def sparse(path: Path, start: bytes, hole: int, end: bytes = b"") -> Path:
    path.write_bytes(start)
    os.truncate(path, len(start) + hole)
    with path.open("ab") as file:
        file.write(end)
    return path


def small_picture(kind: str) -> bytearray:
    saved = io.BytesIO()
    Image.new("RGB", (8, 8)).save(saved, kind)
    return bytearray(saved.getvalue())


def png(path: Path) -> Words:
    data = small_picture("PNG")
    struct.pack_into(">II", data, 16, SIDE, SIDE)
    struct.pack_into(">I", data, 29, zlib.crc32(data[12:29]))
    return [SEER, sparse(path, bytes(data), 0)]


def jpeg(path: Path) -> Words:
    data = small_picture("JPEG")
    struct.pack_into(">HH", data, data.index(b"\xff\xc0") + 5, SIDE, SIDE)
    return [SEER, sparse(path, bytes(data), 0)]


def bmp(path: Path) -> Words:
    data = small_picture("BMP")
    struct.pack_into("<ii", data, 18, SIDE, -SIDE)
    return [SEER, sparse(path, bytes(data), 3 * SIDE**2)]


def tiff(path: Path) -> Words:
    """Its header comes after the pixels."""
    tags = {256: SIDE, 257: SIDE, 258: 8, 262: 2, 273: 8, 277: 3, 278: SIDE, 279: 3 * SIDE**2}
    entries = b"".join(struct.pack("<HHII", tag, 4, 1, value) for tag, value in tags.items())
    directory = struct.pack("<H", len(tags)) + entries + bytes(4)
    return [SEER, sparse(path, b"II*\0" + struct.pack("<I", 8 + tags[279]), tags[279], directory)]


def wav(path: Path, claimed: int | None = None) -> Words:
    size = SECONDS * 48_000 * 4
    form = struct.pack("<IHHIIHH", 16, 1, 2, 48_000, 48_000 * 4, 4, 16)
    length = struct.pack("<I", size if claimed is None else claimed)
    return [HEARER, sparse(path, b"RIFF" + length + b"WAVEfmt " + form + b"data" + length, size)]


def mp3(path: Path) -> Words:
    """Nothing in it tells its length."""
    silence = "-f lavfi -i anullsrc=r=16000:cl=mono -t 60 -b:a 8k"
    command = f"ffmpeg -v error {silence} -write_xing 0 -id3v2_version 0 -f mp3 -"
    path.write_bytes(subprocess.check_output(command.split()) * (SECONDS // 60))
    return [HEARER, path]


def clip(path: Path, container: str) -> Words:
    frames = f"-f lavfi -i color=s=32x32:r=0.1 -t {SECONDS} -c:v libx264 -preset ultrafast"
    subprocess.run(["ffmpeg", "-v", "error", *frames.split(), "-f", container, path], check=True)
    return [SEER, path]


def gguf(path: Path, keys: int, start: bytes, hole: int) -> Words:
    return [sparse(path, b"GGUF" + struct.pack("<IQQ", 3, 0, keys) + start, hole), PHOTO]


def long_text(path: Path) -> Words:
    return gguf(path, 1, struct.pack("<QcIQ", 1, b"k", 8, 2 << 30), 2 << 30)


def many_lists(path: Path) -> Words:
    """Few enough bytes, but each would take 16 in memory."""
    lists = (
        struct.pack("<Q5dIIQ", 40, *[key] * 5, 9, 0, 4096) + bytes(4096) for key in range(15_000)
    )
    return gguf(path, 15_000, b"".join(lists), 0)


def checkpoint(path: Path, name: str, start: bytes, hole: int) -> Words:
    shutil.copytree(FIXTURES / "qwen2-vl/hf", path)
    sparse(path / name, start, hole)
    return [path, PHOTO]


# Each takes an unused path, and gives the model and the input. It is listed under its limit.
OVERSIZED: dict[str, dict[str, Callable[[Path], Words]]] = {
    "pixels": {"PNG": png, "JPEG": jpeg, "BMP": bmp, "TIFF": tiff},
    "seconds": {
        "WAV": wav,
        "piped WAV": lambda path: wav(path, 2**32 - 1),
        "MP3": mp3,
        "MP4": lambda path: clip(path, "mp4"),
        "MKV": lambda path: clip(path, "matroska"),
    },
    "rows": {"enlarged": lambda _: [SEER, PHOTO, "--min-tokens", 300_000, "--max-rows", 10**5]},
    "metadata": {
        "GGUF text": long_text,
        "GGUF lists": many_lists,
        "GGUF keys": lambda path: gguf(path, 10**7, b"", 2 << 30),
        "config": lambda path: checkpoint(path, "config.json", b"{", 2 << 30),
        "safetensors": lambda path: checkpoint(
            path, "model.safetensors", struct.pack("<Q", 99_000_000), 10**8
        ),
    },
}
