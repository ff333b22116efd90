"""Photographs as a phone saves them: scikit-image's samples, enlarged, with a sensor's noise."""

from importlib.resources import files
from pathlib import Path

import numpy as np
from measure import SCRATCH
from PIL import ExifTags, Image, ImageOps

MODEL = "google/siglip-base-patch16-224"
SCENES = ["coffee.png", "astronaut.png", "chelsea.png", "rocket.jpg", "motorcycle_left.png"]
SIZE = (4000, 3000)
ON_ITS_SIDE = 6


def write_photo(path: Path, number: int = 0) -> Path:
    """Every fourth is a portrait, which a phone stores on its side."""
    sample = Image.open(str(files("skimage") / "data" / SCENES[number % len(SCENES)]))
    scene = ImageOps.crop(sample.convert("RGB"), 3 * (number // len(SCENES)))
    exif = Image.Exif()
    if number % 4 == 3:
        scene = scene.transpose(Image.Transpose.ROTATE_90)
        exif[ExifTags.Base.Orientation] = ON_ITS_SIDE
    noise = np.random.default_rng(number).standard_normal((*SIZE[::-1], 1), np.float32)
    pixels = (np.asarray(scene.resize(SIZE)) + 4 * noise).clip(0, 255).astype(np.uint8)
    Image.fromarray(pixels).save(path, "JPEG", quality=92, exif=exif)
    return path


def library(count: int) -> list[Path]:
    folder = SCRATCH / "library"
    folder.mkdir(parents=True, exist_ok=True)
    paths = [folder / f"{number:03}.jpg" for number in range(count)]
    for number, path in enumerate(paths):
        if not path.exists():
            write_photo(folder / "partial", number).rename(path)
    return paths


def resized(path: Path, is_reduced: bool, side: int = 224) -> Image.Image:
    """As SigLIP's processor does it, after Pillow's own reduced-size decoding if that is wanted."""
    image = Image.open(path)
    if is_reduced:
        image.draft("RGB", (side, side))
    ImageOps.exif_transpose(image, in_place=True)
    return image.resize((side, side), Image.Resampling.BICUBIC)
