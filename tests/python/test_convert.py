"""convert and quantize."""

import json
import resource
import shutil

import gguf
import numpy as np
import pytest
from support import (
    FIXTURES,
    PHOTO,
    copy_checkpoint,
    edit_json,
    encode,
    error,
    inspect,
    model_of,
    read_gguf,
    refusal,
    run,
    succeed,
    write_gguf,
)

# What rounding a normal distribution to each type's grid costs.
WEIGHT_ERRORS = {
    "f16": 2.2e-4,
    "bf16": 1.8e-3,
    "q8_0": 0.0055,
    "q6_k": 0.019,
    "q5_k": 0.038,
    "q5_1": 0.038,
    "q5_0": 0.043,
    "q4_k": 0.075,
    "q4_1": 0.078,
    "q4_0": 0.086,
    "q3_k": 0.155,
    "q2_k": 0.3,
}


def shapes_of(path):
    return {t.name: [n for n in t.shape if n > 1] for t in gguf.GGUFReader(path).tensors}


def types_of(path):
    return {t.name: t.tensor_type.name.lower() for t in gguf.GGUFReader(path).tensors}


def test_convert_and_quantize_report_the_same_error(tmp_path):
    checkpoint, exact = FIXTURES / "idefics3/hf", tmp_path / "f32.gguf"
    assert json.loads(succeed("convert", checkpoint, exact, "f32", "--json"))["error"] == 0
    converted = json.loads(succeed("convert", checkpoint, tmp_path / "a.gguf", "q4_0", "--json"))
    quantized = json.loads(succeed("quantize", exact, tmp_path / "b.gguf", "q4_0", "--json"))
    assert converted["error"] == pytest.approx(quantized["error"]) and converted["error"] > 0


def test_conversion_keeps_the_processors_settings(tmp_path):
    checkpoint = copy_checkpoint("qwen2-vl", tmp_path)
    edit_json(
        checkpoint / "preprocessor_config.json",
        {"max_pixels": 30000, "resample": 2, "rescale_factor": 0.01},
    )
    succeed("convert", checkpoint, tmp_path / "m.gguf")
    assert error(encode(tmp_path / "m.gguf", PHOTO), encode(checkpoint, PHOTO)) < 2e-3


@pytest.mark.parametrize(
    "change",
    [{"vision_config.hidden_act": "relu"}, {"vision_config.rope_parameters": {"rope_theta": 100}}],
)
def test_a_setting_that_gguf_cannot_record_is_refused(change, tmp_path):
    checkpoint = copy_checkpoint("qwen2-vl", tmp_path)
    edit_json(checkpoint / "config.json", change)
    assert "cannot record" in refusal("convert", checkpoint, tmp_path / "m.gguf")
    assert list(tmp_path.iterdir()) == [checkpoint]


def test_experts_are_quantized_and_their_routers_are_not(tmp_path):
    keys, tensors = read_gguf(model_of("dots3-note"))
    for name in [name for name in tensors if "_exps" in name]:
        # Eight times each inner value gives whole blocks, and the same rows at an eighth.
        is_down = "down" in name
        tensors[name] = np.repeat(tensors[name], 8, 2 if is_down else 1) / (8 if is_down else 1)
    narrow = tmp_path / "q.gguf"
    succeed("quantize", write_gguf(tmp_path / "m.gguf", keys, tensors), narrow, "q8_0")
    types = types_of(narrow)
    assert (types["v.blk.1.ffn_down_exps.weight"], types["v.blk.1.ffn_gate_inp.weight"]) == (
        "q8_0",
        "f32",
    )
    assert 0 < error(encode(narrow, PHOTO), encode(model_of("dots3-note"), PHOTO)) < 0.02


def test_a_plain_tower_has_no_mmproj(tmp_path):
    assert "no projector" in refusal("convert", model_of("vit"), tmp_path / "m.gguf")


@pytest.fixture(scope="module")
def wide(tmp_path_factory):
    """llava, with rows of 256 (whole blocks), 96 (whole short blocks) and 48 (neither)."""
    keys, tensors = read_gguf(model_of("llava"))
    rng = np.random.default_rng(0)
    for name, tensor in tensors.items():
        shape = [{32: 256, 80: 96}.get(length, length) for length in tensor.shape]
        tensors[name] = rng.standard_normal(shape, np.float32) / 16 + name.endswith(
            ("1.weight", "2.weight", "ln.weight")
        ) * (len(shape) == 1)
    tensors["v.blk.0.attn_v.weight"][:3] = [[0], [0.25], [-0.25]]
    tensors["unknown.weight"] = rng.standard_normal((256, 256), np.float32)
    keys |= {"clip.vision.embedding_length": 256, "notes": ["ü", "kept"]}
    return write_gguf(tmp_path_factory.mktemp("wide") / "f32.gguf", keys, tensors)


def test_narrower_files_take_less_memory_in_f32_for_the_same_rows(wide, tmp_path):
    def weight_bytes(model):
        return inspect(model, "--precision", "f32")["picture"]["weight_bytes"]

    sizes = [weight_bytes(wide)]
    for kind in ("f16", "q4_k"):
        narrow = tmp_path / f"{kind}.gguf"
        succeed("quantize", wide, narrow, kind)
        widened = write_gguf(tmp_path / "widened.gguf", *read_gguf(narrow))
        assert np.array_equal(encode(narrow, PHOTO), encode(widened, PHOTO))
        assert weight_bytes(widened) == sizes[0]
        sizes.append(weight_bytes(narrow))
    assert sizes[0] > sizes[1] > sizes[2]


@pytest.mark.parametrize("kind", WEIGHT_ERRORS)
def test_each_type(kind, wide, tmp_path):
    output = tmp_path / "q.gguf"
    report = json.loads(succeed("quantize", wide, output, kind, "--json"))
    (keys, before), (new_keys, after), types = read_gguf(wide), read_gguf(output), types_of(output)
    assert new_keys.pop("general.file_type") != keys.pop("general.file_type") or kind == "f16"
    assert keys.items() <= new_keys.items() and report["bytes"] == output.stat().st_size
    assert types["v.blk.1.attn_q.weight"] == kind
    assert (
        error(after["v.blk.1.attn_q.weight"], before["v.blk.1.attn_q.weight"]) < WEIGHT_ERRORS[kind]
    )
    assert (
        np.abs(after["v.blk.0.attn_v.weight"][:3] - before["v.blk.0.attn_v.weight"][:3]).max()
        < 0.005
    )
    for name in ("v.position_embd.weight", "v.patch_embd.weight", "mm.0.bias", "unknown.weight"):
        assert np.array_equal(after[name], before[name])
    if kind.startswith("q"):
        assert (types["mm.0.weight"], types["mm.2.weight"]) == ("q8_0", "f16")
        assert not types["v.blk.0.ffn_up.weight"].endswith("_k")
    changed = [name for name in types if types[name] != "f32"]
    joined = [
        np.concatenate([tensors[name].ravel() for name in changed]) for tensors in (after, before)
    ]
    assert report["error"] == pytest.approx(error(*joined), rel=1e-3)
    assert report["narrowed"] + report["kept_wider"] == len(changed)
    assert error(encode(output, PHOTO), encode(wide, PHOTO)) < 4 * WEIGHT_ERRORS[kind]


@pytest.mark.parametrize("kind", ["Q8_0", "Q4_0", "Q4_1", "Q5_0", "Q5_1", "F16", "BF16"])
def test_no_worse_than_the_gguf_package(kind, wide, tmp_path):
    succeed("quantize", wide, tmp_path / "q.gguf", kind)
    before, ours = (
        read_gguf(path)[1]["v.blk.1.attn_q.weight"] for path in (wide, tmp_path / "q.gguf")
    )
    kind = gguf.GGMLQuantizationType[kind]
    assert error(ours, before) <= error(gguf.dequantize(gguf.quantize(before, kind), kind), before)


def test_quantizing_twice_warns(wide, tmp_path):
    succeed("quantize", wide, tmp_path / "q8.gguf", "q8_0")
    assert (
        "already quantized"
        in run("quantize", tmp_path / "q8.gguf", tmp_path / "q4.gguf", "q4_0").stderr
    )


def test_nothing_is_harmed(wide, tmp_path):
    checkpoint = copy_checkpoint("llava", tmp_path)
    model = shutil.copy(wide, tmp_path / "m.gguf")
    (tmp_path / "link.gguf").symlink_to(model)
    assert "destroy" in refusal("quantize", model, tmp_path / "link.gguf", "q4_0", status=2)
    assert "not a GGUF" in refusal(
        "convert", checkpoint, checkpoint / "model.safetensors", status=2
    )
    assert "q8_0" in refusal("quantize", model, tmp_path / "x.gguf", "q9", status=2)

    def small_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

    assert "m.gguf: cannot write" in refusal("quantize", wide, model, "q8_0", preexec_fn=small_disk)
    assert model.read_bytes() == wide.read_bytes()
    assert sorted(path.name for path in tmp_path.iterdir()) == ["link.gguf", "llava", "m.gguf"]


def test_a_clamp_that_is_off_is_kept(tmp_path):
    keys, tensors = read_gguf(model_of("gemma4"))
    tensors["v.blk.0.attn_k.input_min"][:], tensors["v.blk.0.attn_k.input_max"][:] = -np.inf, np.inf
    model = write_gguf(tmp_path / "m.gguf", keys, tensors)
    succeed("quantize", model, tmp_path / "q.gguf", "f32")
    assert error(encode(tmp_path / "q.gguf", PHOTO), encode(model, PHOTO)) == 0


@pytest.mark.parametrize(("value", "cause"), [(1e5, "too large"), (np.nan, "not finite")])
def test_values_that_cannot_be_stored(value, cause, tmp_path):
    keys, tensors = read_gguf(model_of("llava"))
    tensors["mm.0.weight"][0, 0] = value
    model = write_gguf(tmp_path / "m.gguf", keys, tensors)
    assert cause in refusal("quantize", model, tmp_path / "q.gguf", "f16")
    assert list(tmp_path.iterdir()) == [model]


@pytest.mark.parametrize(("family", "part"), [("vibevoice-asr", ".dw."), ("parakeet", "conv")])
def test_kernels_that_llama_cpp_takes_in_f32_stay_so(family, part, tmp_path):
    succeed("convert", FIXTURES / family / "hf", tmp_path / "m.gguf", "q8_0")
    ours, theirs = (
        {t.name for t in gguf.GGUFReader(path).tensors if t.tensor_type.name == "F32"}
        for path in (tmp_path / "m.gguf", model_of(family))
    )
    kernels = {name for name in theirs if part in name and "_pw" not in name}
    assert kernels and kernels <= ours
