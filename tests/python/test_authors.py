"""Models whose files or whose transformers classes depart from what their authors do."""

import numpy as np
import pytest
from clips import VIDEO, prompt_of
from PIL import Image, ImageOps
from support import (
    FIXTURES,
    INPUTS,
    PHOTO,
    copy_checkpoint,
    edit_json,
    encode,
    encode_texts,
    encode_with_warnings,
    ffmpeg,
    inspect,
    model_of,
    read_gguf,
    refusal,
    with_text,
    write_gguf,
)
from test_pixels import translucent


def altered(model, folder, changes):
    keys, tensors = read_gguf(model)
    return write_gguf(folder / "altered.gguf", keys | changes, tensors)


def test_muse_glimmers_old_switch_changes_nothing(tmp_path):
    model = altered(model_of("onyx"), tmp_path, {"clip.vision.transposed_positions": True})
    rows, said = encode_with_warnings(model, INPUTS / "wide.png")
    assert said == "" and np.array_equal(rows, encode(model_of("onyx"), INPUTS / "wide.png"))


def two_minutes_of_1080p(folder):
    return ffmpeg(
        "-f", "lavfi", "-i", "color=s=1920x1080:r=2:d=120", "-preset", "ultrafast", folder / "a.mp4"
    )


def test_the_rows_of_a_long_clip(tmp_path):
    clip = two_minutes_of_1080p(tmp_path)
    for model in (model_of("qwen2-vl"), VIDEO / "qwen2.5-vl/hf"):
        assert inspect(model, clip)["rows"] == 86_400
    older = VIDEO / "glm4v/mmproj.gguf"
    newer = altered(older, tmp_path, {"general.name": "GLM 4.6V"})
    for model, pixels in ((older, 47_040_000), (newer, 100_352_000)):
        assert 0.9 < inspect(model, clip)["rows"] * 2 * 28**2 / pixels <= 1


def test_unlimited_ocr_has_the_tiles_that_its_file_records(tmp_path):
    Image.new("RGB", (8 * 640, 4 * 640)).save(page := tmp_path / "page.png")
    limits = {"clip.vision.preproc_min_tiles": 2, "clip.vision.preproc_max_tiles": 32}
    assert inspect(altered(model_of("deepseek-ocr"), tmp_path, limits), page)["tiles"] == [8, 4]
    assert inspect(model_of("deepseek-ocr"), page)["tiles"] == [4, 2]


def test_nemotron_omni_under_the_older_type(tmp_path):
    """The converter then writes ImageNet's statistics, and no limits."""
    (keys, tensors), sound = read_gguf(model_of("nemotron-v2-vl")), read_gguf(model_of("parakeet"))
    keys = {key: value for key, value in keys.items() if key != "clip.projector_type"}
    types = {
        "clip.vision.projector_type": "nemotron_v2_vl",
        "clip.audio.projector_type": "parakeet",
    }
    both = sound[0] | keys | types | {"clip.has_audio_encoder": True}
    older = write_gguf(tmp_path / "older.gguf", both, sound[1] | tensors)
    statistics = {
        "clip.vision.image_mean": [0.48145466, 0.4578275, 0.40821073],
        "clip.vision.image_std": [0.26862954, 0.26130258, 0.27577711],
    }
    newer = altered(older, tmp_path, statistics | {"clip.vision.projector_type": "nemotron_omni"})
    plan = inspect(older, PHOTO)
    assert (plan["family"], len(plan["pieces"])) == ("nemotron-omni", 1)
    assert np.array_equal(encode(older, PHOTO), encode(newer, PHOTO))


@pytest.mark.parametrize("orientation", range(1, 9))
def test_inkling_shows_a_chequerboard_from_the_upright_corner(orientation, tmp_path):
    exif = Image.Exif()
    exif[274] = orientation
    translucent().crop((0, 0, 75, 53)).save(path := tmp_path / "a.png", exif=exif)
    upright = np.asarray(ImageOps.exif_transpose(Image.open(path))).astype(int)
    squares = np.indices(upright.shape[:2]) // 8
    board = np.where(squares.sum(axis=0) % 2, 153, 204)[..., None]
    for words, below in (([], board), (["--background", "white"], 255)):
        colours, alpha = upright[..., :3], upright[..., 3:]
        flat = (colours * alpha + below * (255 - alpha) + 127) // 255
        Image.fromarray(flat.astype(np.uint8)).save(tmp_path / "b.png")
        model = model_of("inkling2")
        assert np.array_equal(encode(model, path, *words), encode(model, tmp_path / "b.png"))


def test_positions():
    assert inspect(model_of("glm5v"))["picture"]["positions"] == "consecutive"
    assert inspect(model_of("minicpm-v4.7"), PHOTO)["marker_position"] == [-1, -2, -2]
    assert inspect(model_of("qwen2-vl"), PHOTO)["marker_position"] == [-1, -1, -1]


@pytest.mark.parametrize("kind", ["qwen4", "qwen4_exp", "qwen4_moe"])
def test_qwen4_has_the_tower_of_qwen35(kind, tmp_path):
    model = copy_checkpoint("qwen3.5", tmp_path)
    edit_json(model / "config.json", {"model_type": kind})
    assert np.array_equal(encode(model, PHOTO), encode(FIXTURES / "qwen3.5/hf", PHOTO))


def test_glm_is_not_taken_for_kimi_even_under_another_name(tmp_path):
    keys, tensors = read_gguf(model_of("kimi-k2.5"))
    for name in ("mm.2.weight", "mm.2.bias"):
        tensors[name] = np.resize(tensors[name], (6144, *tensors[name].shape[1:]))
    assert "GLM-5.2-Vision" in refusal("inspect", write_gguf(tmp_path / "a.gguf", keys, tensors))


@pytest.mark.parametrize("family", ["mistral3", "pixtral"])
def test_a_gguf_without_the_line_breaks_row_has_it_as_text(family, tmp_path):
    keys, tensors = read_gguf(model_of(family))
    line_break = tensors.pop("v.token_embd.img_break")
    model = write_gguf(tmp_path / "a.gguf", keys, tensors)
    plan, wanted = inspect(model, PHOTO), encode(model_of(family), PHOTO)
    across, down = plan["pieces"][0]["grid"]
    assert prompt_of(plan) == "[IMG_BREAK]".join([f"{{{across} rows}}"] * down) + "[IMG_END]"
    assert np.array_equal(encode(model, PHOTO), wanted[(wanted != line_break).any(axis=1)])


def test_clip_cleans_its_text():
    texts = [
        "the dog\u2019s \u201c\ufb01ne\u201d \uff42all &amp; bat",
        'the dog\'s "fine" ball & bat',
    ]
    assert np.array_equal(*encode_texts(with_text("clip"), texts, "--pool"))


@pytest.mark.parametrize("word", ["Infinity", "-Infinity", "NaN"])
def test_a_number_that_only_python_writes(word, tmp_path):
    model = copy_checkpoint("vit", tmp_path)
    edit_json(model / "config.json", {"time_step_limit": [0, float(word)], "note": f'a " {word}'})
    assert np.array_equal(encode(model, PHOTO), encode(model_of("vit"), PHOTO))
    edit_json(model / "config.json", {"layer_norm_eps": float(word)})
    assert "layer_norm_eps" in refusal("inspect", model)
