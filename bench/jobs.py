"""Times a job's bookkeeping as its library grows: a first run, and runs with nothing to encode.

The model is a tiny fixture and the pictures are small, so that the cost of all else shows.
"""

import argparse
import re
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
from measure import FIXTURES, PERCEPTA, SCRATCH, RunFailed, machine, note, table
from PIL import Image

MODEL = FIXTURES / "clip/hf"
PICTURES_IN_A_FOLDER = 500
# A job reads a file again if it changed so lately that its times could hide a further change.
SECONDS_TO_SETTLE = 3


def write_library(folder: Path, count: int) -> None:
    random = np.random.default_rng(0)
    for number in range(count):
        album = folder / f"{number // PICTURES_IN_A_FOLDER:04}"
        album.mkdir(parents=True, exist_ok=True)
        pixels = random.integers(0, 256, (16, 16, 3), np.uint8)
        Image.fromarray(pixels).save(album / f"IMG_{number:07}.jpg")


def cost_of_run(photos: Path, to_encode: int) -> str:
    """Runs the job of the array beside `photos`, which must encode just `to_encode` pictures."""
    time.sleep(SECONDS_TO_SETTLE)
    words = [PERCEPTA, "encode", "-m", MODEL, "--pool", photos, "-o", photos.parent / "all.npy"]
    command = ["/usr/bin/time", "--quiet", "--format", "%e %M", *map(str, words)]
    done = subprocess.run(command, capture_output=True, text=True)
    encoded = re.search(r": (\d+) encoded", done.stdout)
    if done.returncode != 0 or not encoded or int(encoded[1]) != to_encode:
        raise RunFailed(f"{to_encode} pictures were to be encoded:\n{done.stdout}{done.stderr}")
    note(done.stdout.strip())
    seconds, kibibytes = map(float, done.stderr.split()[-2:])
    return f"{seconds:.1f} s, {kibibytes * 1024 / 1e6:.0f} MB"


def costs_of(folder: Path, count: int) -> dict[str, str]:
    photos = folder / "original/photos"
    write_library(photos, count)
    costs = {"The first run": cost_of_run(photos, count), "Nothing is new": cost_of_run(photos, 0)}
    copy = shutil.copytree(photos.parent, folder / "copy")
    costs["The folder and its index were copied"] = cost_of_run(copy / photos.name, 0)
    renamed = photos.rename(photos.with_name("pictures"))
    for path in list(renamed.rglob("*.jpg")):
        path.rename(path.with_stem(path.stem.replace("IMG", "holiday")))
    costs["The folder and every file were renamed"] = cost_of_run(renamed, 0)
    return costs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pictures", type=int, nargs="+", default=[20_000, 200_000])
    parser.add_argument(
        "--folder", type=Path, default=SCRATCH, help="for the libraries; /dev/shm leaves disks out"
    )
    arguments = parser.parse_args()
    counts = arguments.pictures
    arguments.folder.mkdir(parents=True, exist_ok=True)
    columns = []
    for count in counts:
        with tempfile.TemporaryDirectory(dir=arguments.folder) as folder:
            columns.append(costs_of(Path(folder), count))
    rows = [[name, *(column[name] for column in columns)] for name in columns[0]]
    print(f"{machine()}\n\n{table(['Run', *(f'{count:,} images' for count in counts)], rows)}")


if __name__ == "__main__":
    main()
