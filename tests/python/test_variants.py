"""Forms of the families that the fixtures lack."""

import json

import numpy as np
import pytest
from support import (
    PHOTO,
    SPEECH,
    copy_checkpoint,
    encode,
    error,
    gemma3n_checkpoint,
    inspect,
    model_of,
    read_gguf,
    refusal,
    renamed,
    two_towers,
    write_gguf,
)


def assert_same_rows(model, family):
    assert error(encode(model, PHOTO), encode(model_of(family), PHOTO)) < 1e-5


@pytest.mark.parametrize(
    "family", ["llava", "gemma3", "idefics3", "qwen2-vl", "qwen2.5-vl", "mllama"]
)
def test_swapped_mlp_names(family, tmp_path):
    keys, tensors = read_gguf(model_of(family))
    swapped = renamed(tensors, ("ffn_up", "ffn_down"), ("ffn_down", "ffn_up"))
    assert_same_rows(write_gguf(tmp_path / "m.gguf", keys, swapped), family)


@pytest.mark.parametrize(
    ("family", "changes"),
    [
        ("llava", {"clip.projector_type": None}),
        ("minicpm-v", {"clip.vision.block_count": 2, "clip.minicpmv_query_num": None}),
        ("qwen2.5-vl", {"clip.projector_type": None, "clip.vision.projector_type": "qwen2.5o"}),
        (
            "nemotron-v2-vl",
            {
                "clip.vision.image_mean": [0.485, 0.456, 0.406],
                "clip.vision.image_std": [0.229, 0.224, 0.225],
            },
        ),
    ],
)
def test_keys_as_other_converters_wrote_them(family, changes, tmp_path):
    keys, tensors = read_gguf(model_of(family))
    keys = {key: value for key, value in (keys | changes).items() if value is not None}
    assert_same_rows(write_gguf(tmp_path / "m.gguf", keys, tensors), family)


def test_minicpm_2_5_wraps_its_slices(tmp_path):
    keys, tensors = read_gguf(model_of("minicpm-v"))
    plan = inspect(
        write_gguf(tmp_path / "m.gguf", keys | {"clip.minicpmv_version": 2}, tensors),
        PHOTO,
        "--max-tokens",
        24,
    )
    assert [part["text"] for part in plan["prompt"]] == [
        "<image>",
        "</image><slice><image>",
        "</image><image>",
        "</image></slice>",
    ]


def test_mllama_inside_its_language_model(tmp_path):
    keys, tensors = read_gguf(model_of("mllama"))
    tensors = renamed(
        tensors,
        ("ln1", "attn_norm"),
        ("ln2", "ffn_norm"),
        ("attn_out", "attn_output"),
        ("ffn_up", "ffn_down"),
        ("ffn_down", "ffn_up"),
    )
    for name, weight in tensors.items():
        if name.endswith(("attn_q.weight", "attn_k.weight")):
            tensors[name] = (
                weight.reshape(2, 2, -1, weight.shape[1]).swapaxes(1, 2).reshape(weight.shape)
            )
    del keys["mllama.vision.projection_dim"], keys["general.type"]
    keys |= {"mllama.block_count": 40, "tokenizer.ggml.tokens": [str(i) for i in range(9000)]}
    tensors["blk.0.attn_q.weight"] = np.ones((40, 40), np.float32)
    assert_same_rows(write_gguf(tmp_path / "sha256-0123", keys, tensors), "mllama")


def test_gemma3n_as_a_checkpoint(tmp_path):
    assert_same_rows(gemma3n_checkpoint(tmp_path), "gemma3n")


def test_pixtrals_break_token_from_the_full_tokenizer(tmp_path):
    checkpoint = copy_checkpoint("pixtral", tmp_path)
    (checkpoint / "tokenizer_config.json").unlink()
    assert "[IMG_BREAK]" in refusal("inspect", checkpoint)
    (checkpoint / "tokenizer.json").write_text(
        json.dumps(
            {"added_tokens": [{"id": 10, "content": "[IMG]"}, {"id": 12, "content": "[IMG_BREAK]"}]}
        )
    )
    assert_same_rows(checkpoint, "pixtral")


def test_one_file_with_two_towers(tmp_path):
    both = two_towers(tmp_path)
    assert_same_rows(both, "qwen2-vl")
    assert error(encode(both, SPEECH), encode(model_of("qwen2-audio"), SPEECH)) < 1e-5


def test_a_second_tower_of_no_known_family(tmp_path):
    keys, tensors = read_gguf(model_of("gemma3n"))
    model = write_gguf(tmp_path / "m.gguf", keys | {"clip.audio.projector_type": "novel"}, tensors)
    assert "'novel', is not supported" in refusal("encode", "-m", model, SPEECH)
