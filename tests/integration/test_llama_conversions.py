"""llama.cpp's own libmtmd with the files that Percepta writes."""

import numpy as np
import pytest
from llama_programs import NEWEST
from mtmd_support import question, result_of
from PIL import Image
from published import Size, Tower, grown
from support import (
    CASES,
    FIXTURES,
    INPUTS,
    PHOTO,
    SOUND,
    SPEECH,
    encode,
    error,
    gemma3n_checkpoint,
    model_of,
    read_gguf,
    succeed,
    write_gguf,
)
from test_device import REFUSED


def rows_in_llama_cpp(mmproj, source, folder):
    return result_of(NEWEST, "evaluate", ours=False, **question(mmproj, folder, source))["rows"]


@pytest.mark.parametrize(
    "family",
    [f for f in CASES if {"hf", "mmproj.gguf"} <= {*CASES[f]["models"]} and f not in REFUSED],
)
def test_llama_cpp_runs_a_converted_checkpoint_as_it_does_the_published_file(family, tmp_path):
    succeed("convert", FIXTURES / family / "hf", tmp_path / "m.gguf")
    source = SPEECH if family in SOUND else INPUTS / "small.png"
    ours = rows_in_llama_cpp(tmp_path / "m.gguf", source, tmp_path)
    published = FIXTURES / family / [m for m in CASES[family]["models"] if m != "hf"][-1]
    if family == "granite-vision":  # Its converter's wrong flag makes llama.cpp take quick GELU.
        keys, tensors = read_gguf(published)
        halves = {n: t.astype(np.float16) if t.ndim == 4 else t for n, t in tensors.items()}
        published = write_gguf(tmp_path / "p.gguf", keys | {"clip.use_gelu": True}, halves)
    if family == "llama4":  # Its converter names the second norm as one after attention.
        keys, tensors = read_gguf(published)
        renamed = {n.replace("attn_post_norm", "ln2"): t for n, t in tensors.items()}
        published = write_gguf(tmp_path / "p.gguf", keys, renamed)
    assert error(ours, rows_in_llama_cpp(published, source, tmp_path)) < 5e-3


def test_llama_cpp_runs_a_converted_gemma3n(tmp_path):
    keys, tensors = read_gguf(model_of("gemma3n"))
    # llama.cpp takes the projector's inputs for its outputs, so it must be square, as published.
    width = tensors["mm.input_projection.weight"].shape[1]
    square = np.random.default_rng(0).normal(0, width**-0.5, (width, width))
    tensors["mm.input_projection.weight"] = square.astype(np.float16)
    halves = {
        n: t.astype(np.float16) if t.ndim == 4 and n.endswith("weight") else t
        for n, t in tensors.items()
    }
    published = write_gguf(
        tmp_path / "p.gguf", keys | {"clip.vision.projection_dim": width}, halves
    )
    succeed("convert", gemma3n_checkpoint(tmp_path, published), tmp_path / "m.gguf")
    ours, theirs = (
        rows_in_llama_cpp(mmproj, INPUTS / "small.png", tmp_path)
        for mmproj in (tmp_path / "m.gguf", published)
    )
    assert error(ours, theirs) < 5e-3


@pytest.mark.parametrize(
    "kind", ["bf16", "q8_0", "q6_k", "q5_k", "q5_1", "q5_0", "q4_k", "q4_1", "q4_0", "q3_k", "q2_k"]
)
def test_llama_cpp_runs_a_quantized_file(kind, tmp_path):
    grown("gemma3", Size("", Tower(256, 512, 4, 2), {48: 64})).write(tmp_path / "f16.gguf")
    Image.open(PHOTO).resize((168, 168)).save(tmp_path / "square.png")
    succeed("quantize", tmp_path / "f16.gguf", tmp_path / "q.gguf", kind)
    rows = rows_in_llama_cpp(tmp_path / "q.gguf", tmp_path / "square.png", tmp_path)
    assert (
        error(rows, encode(tmp_path / "q.gguf", tmp_path / "square.png")) < 0.02
    )  # It rounds activations to 8 bits.
