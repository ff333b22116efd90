"""A large JPEG, decoded at a fraction of its size."""

import numpy as np
import pytest
from PIL import ExifTags, Image
from support import PHOTO, encode, error, inspect, model_of

OPTION = "--reduced-decoding"


@pytest.fixture(scope="module")
def large():
    """Its sides are no multiples of two."""
    return Image.open(PHOTO).resize((2405, 1603))


# They stretch, crop, pad and then resize, resize without rounding, keep the shape, and tile.
@pytest.mark.parametrize("family", ["gemma3", "clip", "llava", "dinov3", "pixtral", "llava-next"])
@pytest.mark.parametrize("orientation", [1, 3, 6])
def test_the_rows_are_near_those_of_full_decoding(family, orientation, large, tmp_path):
    path, exif = tmp_path / "a.jpg", Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    large.save(path, quality=95, exif=exif)
    model = model_of(family)
    assert 0 < error(encode(model, path, OPTION), encode(model, path)) < 0.03
    assert inspect(model, path, OPTION)["pieces"] == inspect(model, path)["pieces"]


@pytest.mark.parametrize(("name", "size"), [("a.png", (2400, 1600)), ("a.jpg", (2400, 400))])
def test_other_formats_and_sides_with_little_to_spare_are_decoded_whole(
    name, size, large, tmp_path
):
    large.resize(size).save(tmp_path / name)
    model = model_of("gemma3")
    assert np.array_equal(encode(model, tmp_path / name, OPTION), encode(model, tmp_path / name))
