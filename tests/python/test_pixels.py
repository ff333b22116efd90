"""Resizing equals Pillow's, and pictures as people save them give the rows of their clean twin."""

import functools
import random

import numpy as np
import pytest
from PIL import Image, ImageOps
from support import INPUTS, PHOTO, encode, error, inspect, model_of, probe, refusal, run

MODEL = model_of("qwen2-vl")
CLEAN = Image.open(PHOTO).resize((112, 84))
PILLOW, TORCHVISION = 0, 1  # The probe's numbers for the libraries whose resize is reproduced.


@pytest.mark.exhaustive
@pytest.mark.parametrize(
    ("number", "resample"), [(0, Image.BILINEAR), (1, Image.BICUBIC), (2, Image.LANCZOS)]
)
def test_resizing_equals_pillows_bit_for_bit(number, resample):
    seeded = random.Random(number)
    for _ in range(40):
        width, height, *size = (
            seeded.choice([1, 2, 16, 64, seeded.randint(1, 40), seeded.randint(1, 700)])
            for _ in range(4)
        )
        image = Image.frombytes("RGB", (width, height), seeded.randbytes(width * height * 3))
        assert (
            probe("resize", width, height, *size, number, PILLOW, data=image.tobytes())
            == image.resize(size, resample).tobytes()
        )


@functools.cache
def translucent():
    image = CLEAN.convert("RGBA")
    image.putalpha(Image.linear_gradient("L").resize(CLEAN.size))
    return image


def over(image, colour):
    return Image.alpha_composite(
        Image.new("RGBA", image.size, colour), image.convert("RGBA")
    ).convert("RGB")


@pytest.mark.parametrize(
    ("orientation", "undo"),
    list(
        enumerate(
            [
                None,
                "FLIP_LEFT_RIGHT",
                "ROTATE_180",
                "FLIP_TOP_BOTTOM",
                "TRANSPOSE",
                "ROTATE_90",
                "TRANSVERSE",
                "ROTATE_270",
            ],
            1,
        )
    ),
)
def test_orientations(orientation, undo, rows_of, tmp_path):
    exif = Image.Exif()
    exif[0x0112] = orientation
    stored = CLEAN.transpose(Image.Transpose[undo]) if undo else CLEAN
    for name in ("turned.png", "turned.webp", "turned.tiff"):
        assert np.array_equal(rows_of(stored, name, exif=exif, lossless=True), rows_of(CLEAN))
    assert (
        error(rows_of(stored, "turned.jpg", exif=exif, quality=100, subsampling=0), rows_of(CLEAN))
        < 0.03
    )


@pytest.mark.parametrize(
    ("mode", "name", "options"),
    [
        ("L", "a.png", {}),
        ("L", "a.jpg", {}),
        ("1", "a.png", {}),
        ("1", "a.tiff", {}),
        ("P", "a.png", {}),
        ("P", "a.gif", {}),
        ("P", "a.bmp", {}),
        ("CMYK", "a.jpg", {}),
        ("CMYK", "a.tiff", {}),
        ("RGB", "a.jpg", {"progressive": True}),
        ("RGB", "a.bmp", {}),
        ("RGB", "a.webp", {}),
        ("RGB", "a.tiff", {"compression": "tiff_lzw"}),
        ("RGB", "a.png", {"interlace": True}),
        *[
            (
                "RGB",
                name,
                {"save_all": True, "append_images": [CLEAN.rotate(180)], "lossless": True},
            )
            for name in ("two.gif", "two.webp")
        ],
    ],
)
def test_forms_decode_as_in_pillow(mode, name, options, rows_of, tmp_path):
    rows = rows_of(CLEAN.convert(mode), name, **options)
    assert np.array_equal(rows, rows_of(Image.open(tmp_path / name).convert("RGB")))


def test_sixteen_bits_are_scaled_rather_than_clipped(rows_of):
    grey = CLEAN.convert("L")
    for name in ("deep.png", "deep.tiff"):
        assert np.array_equal(
            rows_of(Image.fromarray(np.array(grey, np.uint16) * 257), name), rows_of(grey)
        )


def test_avif(rows_of):
    assert error(rows_of(CLEAN, "a.avif", quality=100, subsampling="4:4:4"), rows_of(CLEAN)) < 0.03


def test_heic(rows_of):
    assert error(encode(MODEL, INPUTS / "photo.heic"), rows_of(CLEAN)) < 0.1


@pytest.mark.parametrize(
    ("mode", "name"), [("RGBA", "a.png"), ("LA", "a.png"), ("RGBA", "a.webp"), ("RGBA", "a.tiff")]
)
def test_transparency_lies_over_white(mode, name, rows_of):
    image = translucent().convert(mode)
    assert np.array_equal(rows_of(image, name, lossless=True), rows_of(over(image, "white")))


@pytest.mark.parametrize("name", ["a.png", "a.gif"])
def test_a_transparent_palette_entry(name, rows_of, tmp_path):
    rows = rows_of(CLEAN.quantize(8), name, transparency=2)
    assert np.array_equal(rows, rows_of(over(Image.open(tmp_path / name), "white")))


def test_another_background(rows_of):
    assert np.array_equal(
        rows_of(translucent(), "a.png", "--background", "#ff8000"),
        rows_of(over(translucent(), "#ff8000")),
    )


@pytest.mark.parametrize(
    "name",
    [
        "really-png.jpg",
        "UPPER.PNG",
        "none",
        "two words [1].png",
        "写真 é.png",
        "a.png[shrink=2]",
        "100%s.wav",
    ],
)
def test_names_do_not_matter(name, rows_of):
    assert np.array_equal(rows_of(CLEAN, name, format="PNG"), rows_of(CLEAN))


def test_standard_input():
    with PHOTO.open("rb") as file:
        assert np.array_equal(encode(MODEL, "-", stdin=file), encode(MODEL, PHOTO))


@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.webp", "a.gif", "a.tiff", "a.bmp"])
def test_a_cut_off_picture_is_refused(name, tmp_path):
    path = tmp_path / name
    Image.open(PHOTO).save(path)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    assert f"{name}: the image is damaged or truncated" in refusal("encode", "-m", MODEL, path)


@pytest.mark.parametrize(
    "content",
    [
        b'<svg xmlns="http://www.w3.org/2000/svg" width="9" height="9">'
        b'<image href="other.png"/></svg>',
        b"#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXT-X-MEDIA-SEQUENCE:0\n#EXTINF:1,\nother.wav\n#EXT-X-ENDLIST\n",
        b"ffconcat version 1.0\nfile other.wav\n",
        b"plain words",
    ],
)
def test_formats_that_could_open_other_files_are_not_read(content, tmp_path):
    (tmp_path / "a.png").write_bytes(content)
    for family in ("qwen2-vl", "whisper"):
        assert "neither an image" in refusal("encode", "-m", model_of(family), tmp_path / "a.png")


def test_a_slightly_damaged_photo_still_reads_quietly(tmp_path):
    data = PHOTO.read_bytes()
    (tmp_path / "a.jpg").write_bytes(data[:-2] + b"junk" + data[-2:] + b"trailer")
    result = run("encode", "-m", MODEL, tmp_path / "a.jpg")
    assert (result.returncode, result.stderr) == (0, "")


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_large_photo_is_never_whole_and_has_pillows_pixels(orientation, tmp_path):
    model, exif = model_of("siglip"), Image.Exif()
    exif[0x0112] = orientation
    large = Image.open(PHOTO).resize((2003, 1499))
    large.save(photo := tmp_path / f"photo.{'jpg' if orientation % 3 else 'png'}", exif=exif)
    plan = inspect(model, photo, "-t", 2)
    size = plan["pieces"][0]["size"]
    upright = ImageOps.exif_transpose(Image.open(photo))
    upright.resize(size, Image.BICUBIC).save(small := tmp_path / "small.png")
    assert np.array_equal(encode(model, photo), encode(model, small))
    assert plan["working_bytes"] < photo.stat().st_size + large.width * large.height
