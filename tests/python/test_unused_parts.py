"""No tensor or setting of a tower is passed over in silence."""

import re

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file
from support import (
    CASES,
    PHOTO,
    SPEECH,
    copy_checkpoint,
    edit_json,
    encode,
    encode_with_warnings,
    model_of,
    read_gguf,
    refusal,
    renamed,
    run,
    two_towers,
    write_gguf,
)

EXTRA = np.ones(4, np.float32)


def warning_of(model):
    result = run("inspect", model)
    assert result.returncode == 0, result.stderr
    return result.stderr


def unused_in(model):
    """The refusal's cause, which --allow-unused turns into a warning."""
    cause, remedy = refusal("inspect", model).removeprefix("percepta: ").split("; ")
    allowed = run("inspect", model, "--allow-unused")
    assert "--allow-unused" in remedy and allowed.returncode == 0
    assert allowed.stderr == f"percepta: warning: {cause}\n"
    return cause


@pytest.mark.parametrize(
    ("family", "changes", "named"),
    [
        ("gemma3", {"clip.vision.block_count": 1}, "tensors v.blk.1."),
        ("llava", {"clip.vision.block_count": 1}, "tensors v.blk.1."),
        ("qwen2-audio", {"clip.audio.block_count": 1}, "tensors a.blk.1."),
        (
            "gemma3",
            {"clip.vision.attention.head_count_kv": 1},
            "clip.vision.attention.head_count_kv",
        ),
        ("internvl", {"clip.use_silu": True}, "setting clip.use_silu"),
        ("qwen2.5-vl", {"clip.use_gelu": True}, "setting clip.use_gelu"),
        ("voxtral", {"clip.audio.window_size": 8}, "setting clip.audio.window_size"),
    ],
)
def test_settings_that_would_change_the_rows(family, changes, named, tmp_path):
    keys, tensors = read_gguf(model_of(family))
    assert named in unused_in(write_gguf(tmp_path / "m.gguf", keys | changes, tensors))


def test_settings_that_only_describe(tmp_path):
    keys, tensors = read_gguf(model_of("deepseek-ocr"))
    keys |= {
        "clip.use_silu": False,
        "clip.vision.preproc_max_tiles": 9,
        "clip.has_text_encoder": False,
        "general.name": "mine",
    }
    assert warning_of(write_gguf(tmp_path / "m.gguf", keys, tensors)) == ""


def test_a_misnamed_optional_bias_gives_rows_only_if_that_is_allowed(tmp_path):
    keys, tensors = read_gguf(model_of("internvl"))
    model = write_gguf(tmp_path / "m.gguf", keys, renamed(tensors, ("0.attn_v.bias", "0.attn_v.b")))
    assert "its tensor v.blk.0.attn_v.b, so its rows may be wrong" in unused_in(model)
    assert len(encode(model, PHOTO, "--allow-unused")) == CASES["internvl"]["inputs"][0]["rows"]


def test_a_checkpoint_with_more_layers_than_its_config(tmp_path):
    checkpoint = copy_checkpoint("dinov2", tmp_path)
    edit_json(checkpoint / "config.json", {"num_hidden_layers": 1})
    assert "encoder.layer.1." in unused_in(checkpoint)


def test_each_of_two_towers_answers_for_its_own(tmp_path):
    assert warning_of(two_towers(tmp_path)) == ""
    model = two_towers(tmp_path, lambda tensors: tensors.update({"mm.a.novel": EXTRA}))
    assert "a qwen2-audio model does not use its tensor mm.a.novel" in unused_in(model)


def test_a_damaged_tower_is_left_out_only_if_that_is_allowed(tmp_path):
    keys, tensors = read_gguf(model_of("gemma3n"))
    sound_keys, sound_tensors = read_gguf(model_of("gemma3n-audio"))
    keys |= {key: value for key, value in sound_keys.items() if key.startswith("clip.audio")}
    tensors = {
        n: t for n, t in tensors.items() if not n.startswith(("a.", "mm.a."))
    } | sound_tensors
    model = write_gguf(tmp_path / "m.gguf", keys, tensors)
    assert warning_of(model) == ""
    assert np.array_equal(encode(model, SPEECH), encode(model_of("gemma3n-audio"), SPEECH))
    del tensors["a.blk.0.ln1.weight"]
    write_gguf(model, keys, tensors)
    assert re.search("lacks a.blk.0.ln1.weight.* --allow-unused", refusal("inspect", model))
    rows, said = encode_with_warnings(model, PHOTO, "--allow-unused")
    assert re.search("lacks a.blk.0.ln1.weight.* audio tower is left out", said)
    assert np.array_equal(rows, encode(model_of("gemma3n"), PHOTO))
    rows, said = encode_with_warnings(model, SPEECH, "--allow-unused")
    assert rows is None and "lacks a.blk.0.ln1.weight" in said.splitlines()[-1]


def test_a_damaged_pooling_head_stops_only_pooling(tmp_path):
    weights = copy_checkpoint("siglip", tmp_path) / "model.safetensors"
    save_file({name: t for name, t in load_file(weights).items() if "probe" not in name}, weights)
    assert warning_of(weights.parent) == ""
    assert "it lacks vision_model.head.probe" in refusal("inspect", weights.parent, "--pool")


def test_a_model_with_the_marks_of_two_families(tmp_path):
    keys, tensors = read_gguf(model_of("yi-vl"))
    keys["clip.vision.image_grid_pinpoints"] = [84, 168]
    message = refusal("inspect", write_gguf(tmp_path / "m.gguf", keys, tensors))
    assert "both a llava-next and a yi-vl model" in message
