"""A small photo library, for the tests of arrays and of searching."""

import json

import numpy as np
from PIL import Image
from support import PHOTO, with_text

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


def indexing(*words, model=MODEL):
    return ["encode", "-m", model, "--pool", "--precision", "f32", *words]


def lines_of(path):
    return [json.loads(line) for line in path.read_bytes().splitlines()]
