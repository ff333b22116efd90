"""Model files: every encoding, shards, and what can be wrong with them."""

import json
import struct

import gguf
import numpy as np
import pytest
from safetensors.numpy import load_file, save_file
from support import (
    PHOTO,
    copy_checkpoint,
    edit_json,
    encode,
    model_of,
    probe,
    read_gguf,
    refusal,
    run,
    write_gguf,
)

TYPES = [
    "F32",
    "F16",
    "BF16",
    "Q8_0",
    "Q4_0",
    "Q4_1",
    "Q5_0",
    "Q5_1",
    "Q2_K",
    "Q3_K",
    "Q4_K",
    "Q5_K",
    "Q6_K",
]


@pytest.mark.parametrize("name", TYPES)
def test_decoding_equals_the_gguf_packages(name, tmp_path):
    kind = gguf.GGMLQuantizationType[name]
    values, size = gguf.GGML_QUANT_SIZES[kind]
    blocks = np.random.default_rng(0).integers(0, 256, (64, 512 // values * size), np.uint8)
    decoded = np.frombuffer(
        probe("tensor", write_gguf(tmp_path / "m.gguf", {}, {"t": (blocks, kind)}), "t"), np.float32
    )
    with np.errstate(invalid="ignore"):
        np.testing.assert_array_equal(decoded, gguf.dequantize(blocks, kind).ravel())


def test_a_quantized_model_runs_as_its_decoded_twin(tmp_path):
    keys, tensors = read_gguf(model_of("gemma3"))
    kind = gguf.GGMLQuantizationType.Q4_1
    packed = {
        name: (gguf.quantize(t, kind), kind) if t.ndim == 2 and t.shape[1] % 32 == 0 else t
        for name, t in tensors.items()
    }
    model = write_gguf(tmp_path / "q.gguf", keys, packed)
    assert np.array_equal(
        encode(model, PHOTO), encode(write_gguf(tmp_path / "f.gguf", *read_gguf(model)), PHOTO)
    )


def test_gguf_version_2(tmp_path):
    data = model_of("llava").read_bytes()
    (tmp_path / "m").write_bytes(data[:4] + struct.pack("<I", 2) + data[8:])
    assert np.array_equal(encode(tmp_path / "m", PHOTO), encode(model_of("llava"), PHOTO))


def shard(checkpoint):
    """The tower, the projector and the language model each get a file."""
    tensors = load_file(checkpoint / "model.safetensors")
    (checkpoint / "model.safetensors").unlink()
    places = {
        name: "text"
        if "language" in name or "lm_head" in name
        else "tower"
        if "vision" in name
        else "projector"
        for name in tensors
    }
    for part in set(places.values()):
        save_file(
            {name: t for name, t in tensors.items() if places[name] == part},
            checkpoint / f"{part}.safetensors",
        )
    index = {"weight_map": {name: f"{part}.safetensors" for name, part in places.items()}}
    (checkpoint / "model.safetensors.index.json").write_text(json.dumps(index))
    return checkpoint


def test_only_the_encoders_shards_are_needed(tmp_path):
    checkpoint = copy_checkpoint("llava", tmp_path)
    wanted = encode(checkpoint, PHOTO)
    (shard(checkpoint) / "text.safetensors").unlink()
    assert np.array_equal(encode(checkpoint, PHOTO), wanted)
    (checkpoint / "tower.safetensors").unlink()
    assert "tower.safetensors is missing" in refusal("inspect", checkpoint)


def test_a_shard_cannot_lie_outside_its_folder(tmp_path):
    index = shard(copy_checkpoint("llava", tmp_path)) / "model.safetensors.index.json"
    index.write_text(index.read_text().replace("tower.safetensors", "../tower.safetensors"))
    assert "beside the index" in refusal("inspect", index.parent)


def test_configs_as_windows_saves_them_behind_links(tmp_path):
    checkpoint = copy_checkpoint("vit", tmp_path)
    for path in list(checkpoint.iterdir()):
        if path.suffix == ".json":
            path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
        path.symlink_to(path.rename(tmp_path / f"blob{path.name[:3]}"))
    assert np.array_equal(encode(checkpoint, PHOTO), encode(model_of("vit"), PHOTO))


LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 12345\n"


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (LFS_POINTER, "Git LFS pointer"),
        (b"\n<!DOCTYPE html>\n<html>Sign in</html>", "web page"),
        (b"", "is empty"),
    ],
)
def test_what_was_saved_in_place_of_a_model(content, cause, tmp_path):
    (tmp_path / "m.gguf").write_bytes(content)
    assert cause in refusal("inspect", tmp_path / "m.gguf")
    for name in ("model.safetensors", "config.json"):
        checkpoint = copy_checkpoint("vit", tmp_path / name)
        (checkpoint / name).write_bytes(content)
        assert cause in refusal("inspect", checkpoint)


@pytest.mark.parametrize("share", [0.001, 0.02, 0.5, 0.999])
def test_a_cut_off_download(share, tmp_path):
    weights = copy_checkpoint("vit", tmp_path) / "model.safetensors"
    for path, whole, model in [
        (tmp_path / "m.gguf", model_of("llava"), tmp_path / "m.gguf"),
        (weights, weights, weights.parent),
    ]:
        data = whole.read_bytes()
        path.write_bytes(data[: int(len(data) * share)])
        assert f"{path.name}: the file is truncated" in refusal("encode", "-m", model, PHOTO)


def test_near_misses(tmp_path):
    assert "No such file" in refusal("inspect", tmp_path / "absent.gguf")
    assert "no config.json" in refusal("inspect", tmp_path)
    assert "give the mmproj file" in refusal(
        "inspect", write_gguf(tmp_path / "llm.gguf", {"general.architecture": "llama"}, {})
    )
    checkpoint = copy_checkpoint("vit", tmp_path)
    assert "its folder" in refusal("inspect", checkpoint / "model.safetensors")
    (checkpoint / "model.safetensors").rename(checkpoint / "pytorch_model.bin")
    assert "pickle" in refusal("inspect", checkpoint)
    edit_json(checkpoint / "config.json", {"model_type": "novel"})
    assert "'novel' is not a family" in refusal("inspect", checkpoint)


def test_every_wrong_tensor_is_named(tmp_path):
    keys, tensors = read_gguf(model_of("gemma3"))
    del tensors["v.blk.0.ln1.bias"], tensors["v.post_ln.weight"]
    tensors["v.blk.1.attn_q.weight"] = np.zeros((5, 7), np.float32)
    line = refusal("inspect", write_gguf(tmp_path / "m.gguf", keys, tensors))
    assert all(
        words in line
        for words in (
            "v.blk.0.ln1.bias",
            "v.post_ln.weight",
            "v.blk.1.attn_q.weight is [5, 7] instead of [32, 32]",
        )
    )


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("num_attention_heads", 5),
        ("hidden_size", "wide"),
        ("patch_size", 0),
        ("hidden_act", "mish"),
        ("num_hidden_layers", 1e9),
    ],
)
def test_a_wrong_setting_is_named(key, value, tmp_path):
    checkpoint = copy_checkpoint("vit", tmp_path)
    edit_json(checkpoint / "config.json", {key: value})
    assert f"config.json: {key} is" in refusal("inspect", checkpoint)


def test_a_wrong_list_is_shown(tmp_path):
    checkpoint = copy_checkpoint("vit", tmp_path)
    edit_json(checkpoint / "preprocessor_config.json", {"image_mean": [0.5, "0.5", None]})
    assert 'image_mean is [0.5,"0.5",null], but' in refusal("inspect", checkpoint)


@pytest.mark.parametrize("precision", ["f32", "int16", "bf16", "int8"])
@pytest.mark.parametrize("value", [np.nan, 3e38])
def test_weights_that_overflow_give_no_rows(value, precision, tmp_path):
    keys, tensors = read_gguf(model_of("gemma3"))
    tensors["v.blk.0.attn_out.weight"][3] = value
    model = write_gguf(tmp_path / "m.gguf", keys, tensors)
    result = run(
        "encode", "-m", model, PHOTO, "-o", tmp_path / "rows.npy", "--precision", precision
    )
    assert result.returncode == 1 and "infinite or NaN" in result.stderr
    assert not (tmp_path / "rows.npy").exists()
