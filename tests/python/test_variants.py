"""Forms of the families that the fixtures lack."""

import json

import numpy as np
import pytest
import torch
import transformers as hf
from PIL import Image
from reference import Reference
from safetensors.numpy import load_file, save_file
from support import (
    FIXTURES,
    PHOTO,
    SPEECH,
    copy_checkpoint,
    edit_json,
    encode,
    error,
    gemma3n_checkpoint,
    inspect,
    model_of,
    read_gguf,
    refusal,
    renamed,
    write_gguf,
)


def rebuilt(family, folder, changes):
    """The fixture's checkpoint with another config, and new random weights to suit."""
    checkpoint = copy_checkpoint(family, folder)
    edit_json(checkpoint / "config.json", changes)
    config = hf.AutoConfig.from_pretrained(checkpoint)
    torch.manual_seed(0)
    model = getattr(hf, config.architectures[0])(config)
    for parameter in model.parameters():
        parameter.data += 0.1 * torch.randn_like(parameter)
    model.float().save_pretrained(checkpoint)
    return checkpoint


def assert_equals_transformers(checkpoint, pool=False):
    assert (
        error(
            encode(checkpoint, PHOTO, *["--pool"] * pool),
            Reference(str(checkpoint)).rows(PHOTO, pool),
        )
        < 2e-4
    )


def assert_same_rows(model, family):
    assert error(encode(model, PHOTO), encode(model_of(family), PHOTO)) < 1e-5


@pytest.mark.parametrize("family", ["vit", "dinov2", "clip", "siglip"])
def test_pooled(family):
    assert_equals_transformers(FIXTURES / family / "hf", pool=True)


INTERNVL_6B = {
    "vision_config.norm_type": "rms_norm",
    "vision_config.use_qk_norm": True,
    "vision_config.attention_bias": False,
}


@pytest.mark.parametrize(
    ("family", "changes", "pool"),
    [
        ("vit", {"architectures": ["ViTModel"]}, True),
        ("dinov2", {"use_swiglu_ffn": True}, False),
        ("llava", {"vision_feature_layer": [-3, -1], "multimodal_projector_bias": False}, False),
        ("internvl", INTERNVL_6B, False),
        ("lfm2-vl", {"projector_use_layernorm": True}, False),
        ("qwen3-vl", {"vision_config.deepstack_visual_indexes": []}, False),
    ],
)
def test_other_settings(family, changes, pool, tmp_path):
    checkpoint = rebuilt(family, tmp_path, changes)
    if (
        family == "lfm2-vl"
    ):  # Its processor's resize is torchvision's, which is a little off Pillow's.
        Image.open(PHOTO).resize((384, 256)).save(tmp_path / "exact.png")
        assert (
            error(
                encode(checkpoint, tmp_path / "exact.png"),
                Reference(str(checkpoint)).rows(tmp_path / "exact.png"),
            )
            < 2e-4
        )
    else:
        assert_equals_transformers(checkpoint, pool)


def test_glm_ocr(tmp_path):
    changes = {
        "architectures": ["GlmOcrForConditionalGeneration"],
        "model_type": "glm_ocr",
        "vision_config.model_type": "glm_ocr_vision",
        "vision_config.attention_bias": True,
        "text_config.model_type": "glm_ocr_text",
    }
    assert_equals_transformers(rebuilt("glm4v", tmp_path, changes))


def test_llavas_centre_crop(tmp_path):
    checkpoint = copy_checkpoint("llava", tmp_path)
    edit_json(checkpoint / "preprocessor_config.json", {"do_pad": False})
    assert_equals_transformers(checkpoint)
    keys, tensors = read_gguf(model_of("llava"))
    cropping = write_gguf(
        tmp_path / "crop.gguf", keys | {"clip.vision.image_aspect_ratio": "square"}, tensors
    )
    assert error(encode(cropping, PHOTO), encode(checkpoint, PHOTO)) < 1e-5


def test_gemmas_pan_and_scan(tmp_path):
    checkpoint = copy_checkpoint("gemma3", tmp_path)
    edit_json(
        checkpoint / "preprocessor_config.json",
        {
            "do_pan_and_scan": True,
            "pan_and_scan_min_crop_size": 256,
            "pan_and_scan_max_num_crops": 4,
            "pan_and_scan_min_ratio_to_activate": 1.2,
        },
    )
    assert len(inspect(checkpoint, PHOTO)["pieces"]) == 3
    assert_equals_transformers(checkpoint)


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


def test_internvl_6b_in_the_authors_layout(tmp_path):
    checkpoint = rebuilt("internvl", tmp_path, INTERNVL_6B)
    wanted = encode(checkpoint, PHOTO)
    tensors = {
        name.removeprefix("model."): value
        for name, value in load_file(checkpoint / "model.safetensors").items()
    }
    for name in [name for name in tensors if name.startswith("vision_tower") and "q_proj" in name]:
        parts = [
            tensors.pop(name.replace("q_proj", part)) for part in ("q_proj", "k_proj", "v_proj")
        ]
        tensors[name.replace("q_proj", "qkv")] = np.concatenate(parts)
    for pair in [
        ("vision_tower", "vision_model"),
        ("encoder.layer.", "encoder.layers."),
        ("cls_token", "class_embedding"),
        ("position_embeddings", "position_embedding"),
        ("patch_embeddings.projection", "patch_embedding"),
        ("layernorm_before", "norm1"),
        ("layernorm_after", "norm2"),
        ("lambda_", "ls"),
        ("attention.", "attn."),
        ("projection_layer", "proj"),
        ("multi_modal_projector", "mlp1"),
        ("layer_norm", "0"),
        ("linear_1", "1"),
        ("linear_2", "3"),
    ]:
        tensors = renamed(tensors, pair)
    save_file(tensors, checkpoint / "model.safetensors")
    vision = {
        "hidden_size": 32,
        "num_attention_heads": 2,
        "num_hidden_layers": 3,
        "image_size": 84,
        "patch_size": 14,
        "qk_normalization": True,
        "qkv_bias": False,
    }
    (checkpoint / "config.json").write_text(
        json.dumps(
            {"model_type": "internvl_chat", "vision_config": vision, "max_dynamic_patch": 12}
        )
    )
    assert error(encode(checkpoint, PHOTO), wanted) < 1e-5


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
    picture_keys, picture_tensors = read_gguf(model_of("qwen2-vl"))
    sound_keys, sound_tensors = read_gguf(model_of("qwen2-audio"))
    keys = (
        picture_keys
        | sound_keys
        | {"clip.vision.projector_type": "qwen2vl_merger", "clip.audio.projector_type": "qwen2a"}
    )
    del keys["clip.projector_type"]
    both = write_gguf(tmp_path / "both.gguf", keys, picture_tensors | sound_tensors)
    assert_same_rows(both, "qwen2-vl")
    assert error(encode(both, SPEECH), encode(model_of("qwen2-audio"), SPEECH)) < 1e-5


def test_a_second_tower_of_no_known_family():
    assert "'gemma3na', is not supported" in refusal("encode", "-m", model_of("gemma3n"), SPEECH)
