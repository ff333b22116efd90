"""Pictures that give the right rows or a message with the real cause, but never wrong rows."""

import io
import struct
import zlib

import numpy as np
import pytest
from PIL import Image, TiffImagePlugin
from support import (
    AWKWARD,
    HAS_NEW_DECODERS,
    IS_SANITIZED,
    PHOTO,
    encode,
    encode_with_warnings,
    error,
    ffmpeg,
    inspect,
    model_of,
    refusal,
    run,
    with_peak_memory,
)
from test_pixels import CLEAN, MODEL, over, translucent


def chunk(kind, data):
    return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))


@pytest.mark.parametrize("order", ["<", ">"])
def test_an_orientation_after_a_pngs_pixels(order, rows_of, tmp_path):
    path = tmp_path / "late.png"
    CLEAN.transpose(Image.Transpose.ROTATE_90).save(path)
    mark = b"II" if order == "<" else b"MM"
    exif = mark + struct.pack(f"{order}HIHHHIHHI", 42, 8, 1, 274, 3, 1, 6, 0, 0)
    data = path.read_bytes()
    path.write_bytes(data[:-12] + chunk(b"eXIf", exif) + data[-12:])
    assert np.array_equal(encode(MODEL, path), rows_of(CLEAN))


def write_tiff(path, samples, photometric, extras=(), profile=None, more=None):
    """One strip of [height, width, channels], in any number type."""
    height, width, channels = samples.shape
    kind = {"u": 1, "i": 2, "f": 3}[samples.dtype.kind]
    tags = TiffImagePlugin.ImageFileDirectory_v2()
    tags.update({256: width, 257: height, 258: (8 * samples.itemsize,) * channels, 259: 1})
    tags.update({262: photometric, 273: 0, 277: channels, 278: height, 279: samples.nbytes})
    tags.update({339: (kind,) * channels} | ({338: extras} if extras else {}))
    tags.update(({34675: profile} if profile else {}) | (more or {}))
    path.write_bytes(b"II*\0\x08\0\0\0" + tags.tobytes(8) + samples.tobytes())
    return path


@pytest.mark.parametrize(("mode", "photometric"), [("L", 1), ("RGB", 2)])
@pytest.mark.parametrize(
    ("kind", "white"), [("f4", 1), ("f4", 255), ("i4", 255), ("u4", 255), ("i2", 255)]
)
def test_tiffs_whose_values_show_their_range(mode, photometric, kind, white, rows_of, tmp_path):
    samples = (np.atleast_3d(CLEAN.convert(mode)) * (white / 255)).astype(kind)
    rows, said = encode_with_warnings(MODEL, write_tiff(tmp_path / "a.tif", samples, photometric))
    assert np.array_equal(rows, rows_of(CLEAN.convert(mode)))
    assert "no standard range" in said


@pytest.mark.parametrize(("kind", "scale"), [("f4", 40), ("u4", 2**24), ("i2", -3)])
def test_tiffs_whose_values_do_not(kind, scale, tmp_path):
    samples = (np.atleast_3d(CLEAN.convert("L")) * float(scale)).astype(kind)
    rows, said = encode_with_warnings(MODEL, write_tiff(tmp_path / "a.tif", samples, 1))
    assert rows is None and "nothing says which is white" in said


def test_only_a_channel_that_is_called_alpha_is_alpha(rows_of, tmp_path):
    rgba, path = np.array(translucent()), tmp_path / "a.tif"
    assert np.array_equal(encode(MODEL, write_tiff(path, rgba, 2, (0,))), rows_of(CLEAN))
    grey = np.array(translucent().convert("LA"))
    assert np.array_equal(
        encode(MODEL, write_tiff(path, grey, 1, (0,))), rows_of(CLEAN.convert("L"))
    )
    blended = rows_of(over(translucent(), "white"))
    spare_first = np.insert(rgba, 3, 7, axis=2)
    assert np.array_equal(encode(MODEL, write_tiff(path, spare_first, 2, (0, 2))), blended)
    assert np.array_equal(encode(MODEL, write_tiff(path, rgba, 2)), blended)  # As OpenCV writes it.
    inks = np.dstack([CLEAN.convert("CMYK"), rgba[..., 3]])
    assert np.array_equal(encode(MODEL, write_tiff(path, inks, 5, (2,))), blended)


def write_mosaic(path, orientation=1):
    """A DNG with no preview, whose half size is CLEAN's. Its camera sees in sRGB's primaries."""
    light = (np.asarray(CLEAN) / 255) ** 2.2 * 65535
    mosaic = np.stack([light[..., :2], light[..., 1:]], axis=1).reshape(168, 224, 1)
    from_xyz = (3.2406, -1.5372, -0.4986, -0.9689, 1.8758, 0.0415, 0.0557, -0.204, 1.057)
    more = {271: "Test", 274: orientation, 33421: (2, 2), 33422: b"\0\1\1\2", 50706: b"\1\4\0\0"}
    return write_tiff(
        path, mosaic.astype("u2"), 32803, more=more | {50721: from_xyz, 50728: (1.0,) * 3}
    )


@pytest.mark.parametrize(("orientation", "turn"), [(1, 0), (6, 270)])
def test_a_raw_file_without_a_large_preview_is_developed(orientation, turn, rows_of, tmp_path):
    rows, said = encode_with_warnings(MODEL, write_mosaic(tmp_path / "a.dng", orientation))
    right, flipped = (rows_of(CLEAN.rotate(turn + more, expand=True)) for more in (0, 180))
    assert "no large preview" in said and error(rows, right) < error(rows, flipped) / 2


def test_a_thumbnail_of_data_that_cannot_be_read_is_refused(tmp_path):
    Image.new("L", (160, 120)).save(tmp_path / "a.tif", tiffinfo={254: 1})
    assert "raw file, of which only a preview" in refusal("inspect", MODEL, tmp_path / "a.tif")
    assert "raw file" in encode_with_warnings(MODEL, AWKWARD / "raw.dng")[1]
    (tmp_path / "a.raf").write_bytes(b"FUJIFILMCCD-RAW " + bytes(2000))
    assert "cannot read this camera's raw file" in refusal("inspect", MODEL, tmp_path / "a.raf")


@pytest.mark.parametrize(("orientation", "turn"), [(1, 0), (3, 180), (6, 270), (8, 90)])
def test_a_raw_files_largest_preview_serves_upright(orientation, turn, tmp_path):
    data = (AWKWARD / "camera.dng").read_bytes()
    upright, turned = (struct.pack("<HHIH", 274, 3, 1, value) for value in (1, orientation))
    assert upright in data
    (tmp_path / "a.dng").write_bytes(data.replace(upright, turned))
    preview = Image.open(io.BytesIO(data[data.index(b"\xff\xd8\xff") :]))
    preview.rotate(turn, expand=True).save(tmp_path / "a.tif")
    rows, said = encode_with_warnings(model_of("vit"), tmp_path / "a.dng")
    assert said == "" and np.array_equal(rows, encode(model_of("vit"), tmp_path / "a.tif"))


def test_a_tiff_that_was_exported_from_a_camera_is_no_raw_file(rows_of, tmp_path):
    deep = np.asarray(CLEAN).astype("u2") * 257
    path = write_tiff(tmp_path / "a.tif", deep, 2, more={271: "NIKON", 272: "D850", 330: 0})
    assert np.array_equal(encode(MODEL, path), rows_of(CLEAN))


@pytest.mark.parametrize(("dpi", "size"), [((204, 102), (112, 168)), ((100, 150), (168, 84))])
def test_oblong_pixels_are_stretched(dpi, size, rows_of):
    assert np.array_equal(rows_of(CLEAN, "a.tif", dpi=dpi), rows_of(CLEAN.resize(size)))
    assert np.array_equal(rows_of(CLEAN, "a.png", dpi=dpi), rows_of(CLEAN))


def test_a_tiff_with_large_layers_or_one_large_strip(rows_of, tmp_path):
    photoshop_layers = {37724: bytes(60 << 20)}
    path = write_tiff(tmp_path / "a.tif", np.asarray(CLEAN), 2, more=photoshop_layers)
    assert np.array_equal(encode(MODEL, path), rows_of(CLEAN))
    noise = Image.frombytes("RGB", (5000, 4000), np.random.default_rng(0).bytes(60_000_000))
    noise.save(path, compression="packbits", strip_size=1 << 30)
    rows, said = encode_with_warnings(model_of("vit"), path)
    assert rows is not None and said == ""


def test_a_heic_of_many_tiles():
    assert inspect(model_of("vit"), AWKWARD / "289-tiles.heic")["size"] == [1088, 1088]
    rows, said = encode_with_warnings(model_of("vit"), AWKWARD / "289-tiles.heic")
    assert rows is not None and said == ""


def test_a_large_jpeg_xl_is_read_or_the_old_library_is_named():
    rows, said = encode_with_warnings(model_of("vit"), AWKWARD / "large.jxl")
    assert said == "" if HAS_NEW_DECODERS else rows is None and "libjxl 0.7 fails" in said


def test_tiled_separate_planes_are_not_called_damage():
    assert "tiled separate planes" in refusal("encode", "-m", MODEL, AWKWARD / "tiled-planar.tif")


@pytest.mark.parametrize(
    ("name", "twin", "cause"),
    [
        ("gain-map-shared.heic", "plain.heic", "libheif 1.19 or later"),
        ("wide.avif", None, "libvips 8.18 or later"),
    ],
)
def test_pictures_that_need_new_libraries(name, twin, cause):
    if not HAS_NEW_DECODERS:
        assert cause in refusal("encode", "-m", model_of("vit"), AWKWARD / name)
    elif twin:
        assert np.array_equal(*(encode(model_of("vit"), AWKWARD / n) for n in (name, twin)))
    else:
        assert inspect(model_of("vit"), AWKWARD / name)["size"][0] > 16384
        assert encode_with_warnings(model_of("vit"), AWKWARD / name)[1] == ""


def test_twelve_bits_are_not_called_damage(tmp_path):
    path = write_tiff(tmp_path / "a.tif", np.zeros((8, 8, 1), "u2"), 1)
    path.write_bytes(
        path.read_bytes().replace(
            struct.pack("<HHIH", 258, 3, 1, 16), struct.pack("<HHIH", 258, 3, 1, 12)
        )
    )
    assert "cannot read this kind of image" in refusal("encode", "-m", MODEL, path)


def test_doubles_are_not_called_damage(tmp_path):
    path = write_tiff(tmp_path / "a.tif", np.asarray(CLEAN) / 255, 2)
    assert "this kind of image (a TIFF of 64 bits)" in refusal("encode", "-m", MODEL, path)


def test_an_animated_avif_is_its_first_frame(rows_of):
    options = {"save_all": True, "append_images": [CLEAN.rotate(180)], "subsampling": "4:4:4"}
    assert error(rows_of(CLEAN, "a.avif", quality=100, **options), rows_of(CLEAN)) < 0.03


def test_jpeg_xl(rows_of, tmp_path):
    wanted = rows_of(CLEAN)
    path = ffmpeg("-i", tmp_path / "clean.png", "-distance", 0, tmp_path / "a.jxl")
    assert error(encode(MODEL, path), wanted) < 1e-2


def test_each_of_many_bad_files_gets_its_own_cause_every_time(tmp_path):
    whole = tmp_path / "whole.png"
    Image.open(PHOTO).resize((320, 212)).save(whole)
    spoilt = bytearray(whole.read_bytes())
    spoilt[-400] ^= 1  # In the last rows, where a lost error would still leave a picture.
    kinds = {"png": spoilt, "jpg": PHOTO.read_bytes()[:9000]}
    kinds["tif"] = (AWKWARD / "tiled-planar.tif").read_bytes()
    (tmp_path / "in").mkdir()
    for number in range(40):
        for ending, content in kinds.items():
            (tmp_path / f"in/{number}.{ending}").write_bytes(content)
    result = run("encode", "-m", model_of("vit"), tmp_path / "in", "-t", 4)
    lines = [line.split("/")[-1].split(".", 1)[1] for line in result.stderr.splitlines()]
    assert result.stdout == "" and len(lines) == 120
    assert len(set(lines)) == 3 and not any("no cause" in line for line in lines)


def test_working_memory_counts_decoding(tmp_path):
    large = CLEAN.resize((2000, 1500))
    large.save(tmp_path / "a.jpg")
    large.save(tmp_path / "a.webp")
    jpeg, webp = (inspect(model_of("vit"), path) for path in sorted(tmp_path.iterdir()))
    assert jpeg["working_bytes"] < 4e6 and webp["working_bytes"] > 18e6
    # This model pads a picture before it shrinks it, and so holds it whole, twice.
    assert inspect(model_of("mobilevlm"), tmp_path / "a.jpg")["working_bytes"] > 9e6 + 12e6


def test_a_job_holds_neither_a_whole_photo_nor_lines_of_earlier_ones(tmp_path):
    (folder := tmp_path / "photos").mkdir()
    large = CLEAN.resize((6000, 2000))
    for number in range(16):
        large.save(folder / f"{number}.jpg", quality=30 + number)
    words = ["encode", "-m", model_of("vit"), "-t", 2, "-o"]
    _, least = with_peak_memory(*words, tmp_path / "one.npy", PHOTO)
    _, peak = with_peak_memory(*words, f"{tmp_path}/rows/", folder)
    assert len(list(tmp_path.glob("rows/**/*.npy"))) == 16
    assert IS_SANITIZED or peak - least < 60e6  # Two photos are 72 MB.


@pytest.mark.exhaustive
def test_a_pipe_that_is_too_long_is_refused_within_its_limit():
    messages, peak = with_peak_memory("inspect", MODEL, "/dev/zero")
    assert "at most 2 GiB" in messages
    assert IS_SANITIZED or peak < 2.5e9
