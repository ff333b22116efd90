"""Forms of the families that the fixtures lack, against transformers."""

import json

import numpy as np
import percepta
import pytest
import safetensors.torch
import torch
import transformers as hf
from PIL import Image
from reference import Reference, image_processor
from safetensors.numpy import load_file, save_file
from support import (
    FIXTURES,
    INPUTS,
    PHOTO,
    copy_checkpoint,
    edit_json,
    encode,
    error,
    inspect,
    model_of,
    read_gguf,
    renamed,
    speech,
    write_gguf,
    write_wav,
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
    for name, buffer in model.named_buffers():
        if ".std_" in name:
            buffer.normal_(1, 0.3)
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


@pytest.mark.parametrize("family", ["vit", "dinov2", "dinov2-registers", "clip", "siglip"])
def test_pooled(family):
    assert_equals_transformers(FIXTURES / family / "hf", pool=True)


GEMMA4_31B = {"vision_config.standardize": True, "vision_config.use_clipped_linears": False}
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
        ("qwen3.5", {"vision_config.deepstack_visual_indexes": None}, False),
        ("gemma4", GEMMA4_31B, False),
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


def test_minicpm_without_its_early_merger(tmp_path):
    checkpoint = copy_checkpoint("minicpm-v4.6", tmp_path)
    for name in ("config.json", "preprocessor_config.json"):
        edit_json(checkpoint / name, {"downsample_mode": "4x"})
    assert_equals_transformers(checkpoint)


@pytest.mark.parametrize(
    ("family", "name"),
    [
        ("onyx", "exact-364x84.png"),
        ("hunyuan-vl", "wide.png"),
        ("deepseek-ocr2", "crop-300x196.png"),
        ("inkling2", "rgba.png"),
    ],
)
def test_pictures_that_show_a_models_peculiarity(family, name):
    checkpoint, path = FIXTURES / family / "hf", INPUTS / name
    assert error(encode(checkpoint, path), Reference(str(checkpoint)).rows(path)) < 2e-4


@pytest.mark.parametrize("size", [(300, 200), (1500, 400), (500, 1700), (1300, 1000)])
def test_minicpms_canvas_of_positions(size, tmp_path):
    checkpoint, path = FIXTURES / "minicpm-v4.7/hf", tmp_path / "a.png"
    Image.new("RGB", size).save(path)
    prepared = image_processor(str(checkpoint))(Image.open(path), return_tensors="pt")
    overview, *slices = (prepared["target_sizes"].prod(1) // 16).tolist()
    # The recipe's ids of the tags, 0 for the pictures' rows, and 9 for text.
    tokens = [9, 5, *[0] * overview, 1]
    for index, count in enumerate(slices):
        tokens += [4] * (index > 0 and index % int(prepared["grids"][0][1]) == 0)
        tokens += [2, *[0] * count, 3]
    ids = torch.tensor([[*tokens, 9]])
    model = Reference(str(checkpoint)).model
    wanted = model.get_rope_index(ids, (ids == 0).int(), prepared["target_sizes"])[0][:, 0].T - 2
    layout = percepta.Encoder(checkpoint).plan(path)
    assert np.array_equal(layout.positions, wanted[2:-1])
    assert layout.marker_position == tuple(wanted[1].tolist())
    assert layout.position_count == wanted[-1, 0]


def test_nemotron_omni_in_its_later_layout(tmp_path):
    checkpoint = copy_checkpoint("nemotron-omni", tmp_path)
    tensors = load_file(checkpoint / "model.safetensors")
    for name in [name for name in tensors if ".qkv." in name]:
        parts = np.split(tensors.pop(name), 3)
        for part, word in zip(parts, ("query", "key", "value"), strict=True):
            tensors[name.replace("attn.qkv", f"attention.attention.{word}")] = part
    for pair in [
        ("radio_model.model.blocks", "encoder.layer"),
        ("attn.proj", "attention.output.dense"),
        ("radio_model.model.patch_generator", "embeddings"),
        ("radio_model.", ""),
        ("video_embedder", "video_patch_projection"),
        ("embedder", "patch_projection"),
        ("cls_token.token", "cls_register_token"),
        ("pos_embed", "position_embedding"),
        ("mlp1.0", "vision_projector.mlp1.norm"),
        ("mlp1.1", "vision_projector.mlp1.linear1"),
        ("mlp1.3", "vision_projector.mlp1.linear2"),
    ]:
        tensors = renamed(tensors, pair)
    save_file(tensors, checkpoint / "model.safetensors")
    assert np.array_equal(encode(checkpoint, PHOTO), encode(FIXTURES / "nemotron-omni/hf", PHOTO))


def test_deepseek_ocr2s_tiles(tmp_path):
    """The smallest picture that has some, at a size that they need no resizing for."""
    checkpoint, path = FIXTURES / "deepseek-ocr2/hf", tmp_path / "a.png"
    Image.open(PHOTO).resize((1536, 768)).save(path)
    assert len(inspect(checkpoint, path)["pieces"]) == 3
    assert error(encode(checkpoint, path), Reference(str(checkpoint)).rows(path)) < 2e-4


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


def test_a_checkpoint_in_bf16(tmp_path):
    weights = copy_checkpoint("siglip", tmp_path) / "model.safetensors"
    rounded = {
        name: t.to(torch.bfloat16) for name, t in safetensors.torch.load_file(weights).items()
    }
    safetensors.torch.save_file(rounded, weights)
    assert 0 < error(encode(weights.parent, PHOTO), encode(model_of("siglip"), PHOTO)) < 0.02


@pytest.mark.parametrize("seconds", [40, 40.08, 44, 130])
def test_nemotron_follows_its_speakers_from_chunk_to_chunk(seconds, tmp_path):
    """The speech changes its pitch and loudness, so that the cache has frames to choose among."""
    count = round(16000 * seconds)
    time = np.arange(count) / 16000
    places = np.cumsum(1 + 0.4 * np.sin(time / 3)) % len(speech())
    # With this seed, no speaker's chance is within rounding of the threshold.
    noise = np.random.default_rng(2).normal(0, 30, count)
    samples = np.interp(places, range(len(speech())), speech()) * (0.6 + 0.4 * np.sin(time)) + noise
    path = write_wav(tmp_path / "long.wav", samples)
    wanted = Reference(str(FIXTURES / "nemotron-transcribe/hf")).rows(path)
    for model in ("hf", "mmproj.gguf"):
        assert error(encode(FIXTURES / "nemotron-transcribe" / model, path), wanted) < 2e-4
