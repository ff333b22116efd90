"""Models in the layouts of OpenCLIP, timm and sentence-transformers."""

import json
import shutil

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file
from support import (
    INPUTS,
    LOOSEST,
    PHOTO,
    VECTOR_CASES,
    VECTORS,
    check_case,
    encode,
    encode_texts,
    error,
    refusal,
    succeed,
    with_text,
)


def copy_of(name, folder):
    return shutil.copytree(VECTORS / name / "model", folder / name)


def with_setting(name, folder, path, value):
    """`path` has the keys from the top of the model's own JSON file."""
    model = copy_of(name, folder)
    file = model / ("config.json" if name.startswith("timm") else "open_clip_config.json")
    section = settings = json.loads(file.read_text())
    *parents, last = path.split(".")
    for key in parents:
        section = section.setdefault(key, {})
    section[last] = value
    file.write_text(json.dumps(settings))
    return model


@pytest.mark.parametrize("precision", ["f32", "int16"])
@pytest.mark.parametrize("name", VECTOR_CASES)
def test_the_vectors_are_the_references(name, precision):
    case, folder = VECTOR_CASES[name], VECTORS / name
    check_case(folder, "model", case["inputs"], precision)
    if "texts" in case:
        vectors = encode_texts(folder / "model", case["texts"], "--pool", precision=precision)
        for vector, wanted in zip(vectors, np.load(folder / "texts.npy"), strict=True):
            assert error(vector, wanted) <= max(2e-4, LOOSEST[precision])


@pytest.mark.parametrize(
    ("name", "path", "value", "said"),
    [
        ("open-clip", "model_cfg.vision_cfg.layers", [3, 4, 6, 3], "ResNets"),
        ("open-clip", "model_cfg.vision_cfg.layers", "2", "whole number"),
        ("open-clip", "model_cfg.vision_cfg.timm_model_name", "convnext_base", "convnext_base"),
        ("open-clip", "model_cfg.vision_cfg.ls_init_value", 0.1, "ls_init_value"),
        ("open-clip", "model_cfg.vision_cfg.pool_type", "avg", "pool_type"),
        ("open-clip", "model_cfg.vision_cfg.head_width", 64, "num_attention_heads"),
        ("open-clip", "model_cfg.text_cfg.hf_model_name", "xlm-roberta-base", "xlm-roberta-base"),
        ("open-clip", "model_cfg.text_cfg.no_causal_mask", True, "text_cfg"),
        ("open-clip", "model_cfg.multimodal_cfg", {"width": 8}, "CoCa"),
        ("open-clip", "preprocess_cfg.resize_mode", "longest", "resize_mode"),
        ("open-clip-siglip", "model_cfg.vision_cfg.timm_pool", "avg", "timm_pool"),
        ("timm-vit", "architecture", "resnet18", "resnet18"),
        ("timm-vit", "architecture", "vit_base_patch16_clip_224", "vit_base_patch16_clip_224"),
        ("timm-vit", "global_pool", "avg", "global_pool"),
        ("timm-vit", "model_args.no_embed_class", True, "no_embed_class"),
        ("timm-vit", "pretrained_cfg.crop_mode", "border", "crop_mode"),
        ("timm-vit", "pretrained_cfg.mean", None, "mean"),
    ],
)
def test_what_is_not_implemented_is_refused_by_name(name, path, value, said, tmp_path):
    assert said in refusal("inspect", with_setting(name, tmp_path, path, value))


@pytest.mark.parametrize(
    ("name", "file", "tensor"),
    [
        ("open-clip", "open_clip_model.safetensors", "visual.transformer.resblocks.0.ls_1.gamma"),
        ("timm-vit", "model.safetensors", "reg_token"),
    ],
)
def test_a_tensor_without_a_use_is_refused(name, file, tensor, tmp_path):
    weights = copy_of(name, tmp_path) / file
    save_file(load_file(weights) | {tensor: np.ones(32, np.float32)}, weights)
    assert tensor.split(".")[-1] in refusal("inspect", weights.parent)


def test_pickled_weights_are_not_read(tmp_path):
    model = copy_of("open-clip", tmp_path)
    (model / "open_clip_model.safetensors").rename(model / "open_clip_pytorch_model.bin")
    assert "save them as safetensors" in refusal("inspect", model)


def test_of_two_layouts_in_one_folder_the_one_with_weights_and_text_is_taken(tmp_path):
    wanted = encode(VECTORS / "open-clip/model", PHOTO, "--pool")
    for other in (with_text("clip"), VECTORS / "timm-vit/model"):
        model = shutil.copytree(VECTORS / "open-clip/model", tmp_path / other.parent.name)
        shutil.copy(other / "config.json", model)
        assert np.array_equal(encode(model, PHOTO, "--pool"), wanted)
    shutil.copytree(with_text("clip"), tmp_path / "clip", dirs_exist_ok=True)
    assert np.array_equal(encode(tmp_path / "clip", PHOTO), encode(with_text("clip"), PHOTO))


def test_an_index_is_searched_by_words(tmp_path):
    index = tmp_path / "all.npy"
    succeed(
        "encode",
        "-m",
        VECTORS / "open-clip/model",
        PHOTO,
        INPUTS / "tall.png",
        "--pool",
        "-o",
        index,
    )
    assert len(succeed("search", index, "a red kite").splitlines()) == 2


def write_modules(folder, *modules):
    listed = [{"type": f"sentence_transformers.models.{kind}", "path": at} for kind, at in modules]
    (folder / "modules.json").write_text(json.dumps(listed))


def test_a_folder_of_sentence_transformers(tmp_path):
    shutil.copytree(with_text("clip"), tmp_path / "0_CLIPModel")
    write_modules(tmp_path, ("CLIPModel", "0_CLIPModel"))
    for words in ([PHOTO], ["--text", "a red kite"]):
        wanted = encode(with_text("clip"), *words, "--pool")
        assert np.array_equal(encode(tmp_path, *words, "--pool"), wanted)
    write_modules(tmp_path, ("CLIPModel", "0_CLIPModel"), ("Dense", "1_Dense"))
    assert "models.Dense" in refusal("inspect", tmp_path)
    write_modules(tmp_path, ("CLIPModel", "../elsewhere"))
    assert "beside modules.json" in refusal("inspect", tmp_path)
