"""`percepta check`."""

import json

import pytest
from support import (
    PHOTO,
    SPEECH,
    encode,
    error,
    model_of,
    read_gguf,
    run,
    succeed,
    two_towers,
    write_gguf,
)


def check(model, *words, **options):
    lines = succeed("check", "-m", model, "--json", *words, **options).splitlines()
    return [json.loads(line) for line in lines]


@pytest.mark.parametrize(("family", "path"), [("llava", PHOTO), ("qwen2-audio", SPEECH)])
def test_the_error_is_that_between_two_encodes(family, path):
    model = model_of(family)
    with path.open("rb") as file:
        (result,) = check(model, "-", "--precision", "bf16", stdin=file)
    wanted = error(encode(model, path, precision="bf16"), encode(model, path))
    assert result["error"] == pytest.approx(wanted, rel=1e-4)
    assert result["passed"] and result["worst_cosine"] < result["mean_cosine"] < 1


def test_without_an_input_each_tower_gets_one(tmp_path):
    results = check(two_towers(tmp_path), "--device", "reference", "--precision", "f32")
    assert [result["family"] for result in results] == ["qwen2-vl", "qwen2-audio"]
    assert all(0 < r["error"] < r["tolerance"] == 2e-4 for r in results)


def test_a_model_that_a_precision_ruins_fails(tmp_path):
    # Large values that cancel in the next layer, and take all of bf16's bits.
    keys, tensors = read_gguf(model_of("llava"))
    tensors["mm.0.bias"] += 1000
    tensors["mm.2.weight"] -= tensors["mm.2.weight"].mean(axis=1, keepdims=True)
    model = write_gguf(tmp_path / "model.gguf", keys, tensors)
    result = run("check", "-m", model, "--precision", "bf16")
    assert result.returncode == 1
    assert "FAILED: the error is over 0.05" in result.stdout
