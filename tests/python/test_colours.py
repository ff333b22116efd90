"""A picture's profile is applied, and HDR is tone-mapped, as a viewer does."""

import io
import struct

import numpy as np
import pytest
from clips import PLAIN, taken
from PIL import Image, ImageCms
from support import AWKWARD, PHOTO, encode, encode_with_warnings, error, ffmpeg, model_of, probe
from test_awkward_pictures import chunk, write_tiff
from test_pixels import CLEAN, MODEL, over, translucent

ADOBE, PROPHOTO = (
    Image.open(AWKWARD / name).info["icc_profile"] for name in ("adobe.jpg", "prophoto.jpg")
)
SRGB = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB"))


def in_srgb(image, profile):
    mode = "RGBA" if image.mode == "RGBA" else "RGB"
    return ImageCms.profileToProfile(image, io.BytesIO(profile), SRGB, outputMode=mode)


def with_gamma(gamma, is_grey=False):
    """Adobe RGB with another curve, or a grey profile that has only the curve."""
    profile = bytearray(ADOBE)
    count = struct.unpack_from(">I", profile, 128)[0]
    curve = b"curv" + struct.pack(">IIH2x", 0, 1, round(256 * gamma))
    for entry in range(132, 132 + 12 * count, 12):
        if profile[entry + 1 : entry + 4] == b"TRC":
            struct.pack_into(">II", profile, entry + 4, len(profile), len(curve))
    profile[:4] = struct.pack(">I", len(profile) + len(curve))
    if is_grey:
        profile[16:20] = b"GRAY"
        profile = profile.replace(b"gTRC", b"kTRC")
    return bytes(profile + curve)


@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.tif", "a.webp", "a.avif"])
@pytest.mark.parametrize("profile", [ADOBE, PROPHOTO], ids=["adobe", "prophoto"])
def test_a_profile_is_applied_unless_it_is_ignored(name, profile, rows_of, tmp_path):
    rows = rows_of(CLEAN, name, icc_profile=profile)
    ignored = encode(MODEL, tmp_path / name, "--icc", "ignore")
    assert np.array_equal(ignored, rows_of(CLEAN, f"bare-{name}"))
    # These are the pixels of Percepta's own decoder, since AVIF's decoders differ a little.
    stored = Image.frombytes("RGB", CLEAN.size, probe("pieces", MODEL, tmp_path / f"bare-{name}"))
    assert error(rows, rows_of(in_srgb(stored, profile))) < 2e-3 < error(rows, ignored)


@pytest.mark.parametrize(
    "profile",
    [ADOBE, PROPHOTO, with_gamma(1.5), with_gamma(2.8)],
    ids=["adobe", "prophoto", "gamma-1.5", "gamma-2.8"],
)
def test_any_colour_is_within_a_level_of_little_cms(profile, tmp_path):
    random = np.random.default_rng(0)
    for pixels in (
        random.integers(0, 256, np.shape(CLEAN)),
        random.choice([0, 1, 2, 5, 20, 254, 255], np.shape(CLEAN)),
    ):
        image = Image.fromarray(pixels.astype(np.uint8))
        image.save(tmp_path / "noise.png", icc_profile=profile)
        shown = np.frombuffer(probe("pieces", MODEL, tmp_path / "noise.png"), np.uint8)
        wanted = np.asarray(in_srgb(image, profile), int).ravel()
        assert np.abs(shown - wanted).max() <= 1


def test_a_phones_display_p3():
    assert error(*(encode(PLAIN, AWKWARD / name) for name in ("p3.heic", "p3-in-srgb.png"))) < 0.01


@pytest.mark.parametrize(
    "profile",
    [SRGB.tobytes(), ADOBE[:200], with_gamma(1.8, is_grey=True)],
    ids=["srgb", "damaged", "grey"],
)
def test_a_profile_that_changes_no_pixel(profile, rows_of):
    assert np.array_equal(rows_of(CLEAN, "a.tif", icc_profile=profile), rows_of(CLEAN))


def test_a_grey_profile(rows_of):
    grey, profile = CLEAN.convert("L"), with_gamma(1.8, is_grey=True)
    rows = rows_of(grey, "a.png", icc_profile=profile)
    assert error(rows, rows_of(in_srgb(grey, profile))) < 2e-3 < error(rows, rows_of(grey))


def test_the_background_is_not_converted(rows_of):
    rows = rows_of(translucent(), "a.png", "--background", "ff8000", icc_profile=ADOBE)
    assert error(rows, rows_of(over(in_srgb(translucent(), ADOBE), "#ff8000"))) < 2e-3


@pytest.mark.parametrize(("kind", "white"), [("u2", 65535), ("f4", 1)])
def test_linear_samples_keep_their_shadows(kind, white, rows_of, tmp_path):
    dark = np.asarray(CLEAN) // 4
    light = ((dark / 255) ** (563 / 256) * white + (white > 1) / 2).astype(kind)
    path = write_tiff(tmp_path / "a.tif", light, 2, profile=with_gamma(1))
    wanted = rows_of(in_srgb(Image.fromarray(dark), ADOBE))
    assert error(encode_with_warnings(MODEL, path)[0], wanted) < 0.01


# These resize, pad and then resize, resize in floats, and keep the size.
@pytest.mark.parametrize("family", ["siglip", "llava", "dinov3", "inkling2"])
def test_a_large_photo_is_converted_once_it_has_shrunk(family, tmp_path):
    photo = Image.open(PHOTO).resize((1000, 600))
    photo.save(tmp_path / "a.tif", icc_profile=ADOBE)
    in_srgb(photo, ADOBE).save(tmp_path / "b.tif")
    photo.save(tmp_path / "c.tif", icc_profile=None)
    rows, wanted, ignored = (encode(model_of(family), tmp_path / f"{name}.tif") for name in "abc")
    assert error(rows, wanted) <= error(ignored, wanted) / 4


def test_an_animation_has_its_profile_applied(tmp_path):
    options = {"save_all": True, "append_images": [CLEAN.rotate(180)], "lossless": True}
    CLEAN.save(tmp_path / "a.webp", icc_profile=ADOBE, **options)
    first = taken(tmp_path / "a.webp", 1)[1][0].astype(int)
    assert np.abs(first - np.asarray(in_srgb(CLEAN, ADOBE))).max() <= 1


def test_hdr_photos(tmp_path):
    wanted = encode(PLAIN, AWKWARD / "still-sdr.png")
    rows, said = encode_with_warnings(PLAIN, AWKWARD / "pq.avif")
    pale = encode(PLAIN, AWKWARD / "pq.avif", "--icc", "ignore")
    assert said == "" and error(rows, wanted) < error(pale, wanted) / 4

    png = ffmpeg("-i", AWKWARD / "pq.avif", "-pix_fmt", "rgb48be", tmp_path / "a.png")
    data = png.read_bytes()
    pixels = data.index(b"IDAT") - 4
    png.write_bytes(data[:33] + chunk(b"cICP", bytes([9, 16, 0, 1])) + data[pixels:])
    assert error(encode(PLAIN, png), wanted) < error(pale, wanted) / 4


@pytest.mark.parametrize("name", ["hlg.mov", "pq.mp4"])
def test_hdr_clips(name):
    """They have the SDR clip's white at 203 nits, so only the highlights may be darker."""
    frames, wanted = (taken(AWKWARD / n, 1)[1].astype(float) for n in (name, "sdr.mp4"))
    is_below_knee = wanted.max(axis=-1) < 170
    assert np.abs(frames - wanted)[is_below_knee].mean() < 4 and np.abs(frames - wanted).mean() < 6
    assert encode_with_warnings(PLAIN, AWKWARD / name)[1] == ""


def test_pqs_highlights_are_compressed_and_not_clipped(tmp_path):
    nits = np.array([0, 1, 10, 50, 203, 400, 1000, 4000])
    power = (nits / 10000) ** (2610 / 16384)
    signal = ((107 / 128 + 2413 / 128 * power) / (1 + 2392 / 128 * power)) ** (2523 / 32)
    grey = np.tile(np.repeat(signal * 65535, 16), (16, 1)).round().astype("<u2")
    (tmp_path / "raw").write_bytes(grey.tobytes())
    source = ("-f", "rawvideo", "-pix_fmt", "gray16le", "-s", "128x16", "-i", tmp_path / "raw")
    tags = ("-vf", "setparams=color_trc=smpte2084:range=pc", "-color_trc", "smpte2084")
    levels = taken(ffmpeg(*source, *tags, "-c:v", "ffv1", tmp_path / "a.mkv"), 1)[1][0, 8, 8::16, 1]
    assert np.abs(levels[:4] - 255 * (nits[:4] / 203) ** (1 / 2.4)).max() <= 1
    assert 225 < levels[4] < levels[5] < levels[6] == levels[7] == 255
