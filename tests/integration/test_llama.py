"""llama.cpp's programs with Percepta's libmtmd, and llama.cpp's libmtmd with Percepta's files."""

import json
import re
import shutil
import struct
import subprocess
import sys
import urllib.error
from pathlib import Path

import numpy as np
import pytest
import torch
from llama_programs import PROGRAMS, SOURCE, ask, environment, server
from PIL import Image
from published import Size, Tower, grown
from reference import image_processor
from support import (
    BUILD,
    CASES,
    FIRST_RELEASE,
    FIXTURES,
    INPUTS,
    PHOTO,
    ROOT,
    SOUND,
    SPEECH,
    encode,
    error,
    gemma3n_checkpoint,
    inspect,
    model_of,
    read_gguf,
    succeed,
    write_gguf,
)
from tiny_language import ROW, TOKENS, whole_model, write_language_model
from workloads import write_language_model as write_stand_in

MARKER = "<__media__>"


def client(*words, ours=True, **settings):
    return subprocess.run(
        [sys.executable, Path(__file__).with_name("mtmd_client.py"), *words],
        env=environment(ours) | {"PERCEPTA_PRECISION": "f32"} | settings,
        capture_output=True,
        text=True,
    )


def result_of(*words, **options):
    done = client(*words, **options)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def partner_of(mmproj, folder):
    described = inspect(mmproj)
    return write_stand_in(
        folder / "language.gguf", (described["picture"] or described["sound"])["width"]
    )


def test_the_server(smolvlm, strip, tmp_path):
    with server(*smolvlm, True, tmp_path / "log", "--verbosity", "4") as address:
        for before in ("", "Look."):
            assert (
                "cat"
                in ask(address, strip.read_bytes(), before)["choices"][0]["message"][
                    "content"
                ].lower()
            )
        with pytest.raises(urllib.error.HTTPError, match="400"):
            ask(address, PHOTO.read_bytes()[:5000])
    log = (tmp_path / "log").read_text()
    assert "percepta: idefics3 on" in log and "percepta: the given bytes" in log


def test_the_command(smolvlm, strip):
    words = [
        "-m",
        smolvlm[0],
        "--mmproj",
        smolvlm[1],
        "--image",
        strip,
        "-p",
        "What is this?",
        "-n",
        "16",
        "--temp",
        "0",
        "-c",
        "1024",
        "--verbosity",
        "4",
    ]
    done = subprocess.run(
        [PROGRAMS / "llama-mtmd-cli", *words],
        env=environment(True),
        capture_output=True,
        text=True,
        check=True,
    )
    assert "cat" in done.stdout.lower() and "percepta: " in done.stderr


def test_a_chat_in_python_encodes_its_picture_once(smolvlm, strip):
    done = client("chat", *smolvlm, strip)
    assert done.returncode == 0, done.stderr
    assert "cat" in json.loads(done.stdout)[0].lower()
    assert done.stderr.count("percepta: encoded") == 1


@pytest.mark.parametrize("family", ["qwen2-vl", "gemma3"])
def test_logits_equal_those_of_transformers(family, tmp_path):
    """The first has M-RoPE, and the second decodes its rows without a causal mask."""
    model, pictures = whole_model(family), [PHOTO, INPUTS / "tall.png"]
    model.save_pretrained(tmp_path / "hf")
    shutil.copy(next((FIXTURES / family / "hf").glob("*processor_config.json")), tmp_path / "hf")
    succeed("convert", tmp_path / "hf", tmp_path / "mmproj.gguf", "f32")
    language = write_language_model(family, model, tmp_path / "language.gguf")
    result = result_of(
        "logits", language, tmp_path / "mmproj.gguf", f"a{MARKER}b{MARKER}", *pictures
    )
    tokens = torch.tensor([[ROW if token is None else token for token in result["tokens"]]])
    names = "".join(TOKENS[token] for token in tokens[0])
    assert len(re.findall(r"start[^>]*>(<row>)+<[^>]*end", names)) == 2
    inputs = image_processor(str(tmp_path / "hf"))(
        images=[Image.open(path).convert("RGB") for path in pictures], return_tensors="pt"
    )
    inputs.pop("num_crops", None)
    kinds = {
        "mm_token_type_ids" if family == "qwen2-vl" else "token_type_ids": (tokens == ROW).int()
    }
    wanted = model(input_ids=tokens, **inputs, **kinds).logits[0, -1].numpy()
    assert (
        error(np.array(result["logits"]), wanted) < 5e-3
    )  # llama.cpp keeps keys and values in f16.
    plain = {"position_ids": torch.arange(tokens.shape[1])[None]}
    assert error(model(input_ids=tokens, **inputs, **plain).logits[0, -1].numpy(), wanted) > 2e-2


@pytest.mark.parametrize(
    "family",
    [f for f in CASES if f not in ("mllama", "voxtral-realtime") and model_of(f).is_file()],
)
def test_every_family_gives_its_rows(family, tmp_path):
    model, source = model_of(family), SPEECH if family in SOUND else PHOTO
    result = result_of("rows", partner_of(model, tmp_path), model, f"a{MARKER}b", source)
    assert error(np.array(result["rows"]), encode(model, source)) < 1e-6


def test_the_cache_is_bounded_and_tells_shapes_apart(tmp_path):
    pixels = np.asarray(Image.open(PHOTO))[:300, :400].copy()
    paths = [tmp_path / "a.png", tmp_path / "b.png", tmp_path / "a again.bmp"]
    for path, shape in zip(paths, [(300, 400), (400, 300), (300, 400)], strict=True):
        Image.fromarray(pixels.reshape(*shape, 3)).save(path)
    model = model_of("llava")
    for megabytes, encodings in (("1", 2), ("0", 3)):
        done = client(
            "rows",
            partner_of(model, tmp_path),
            model,
            MARKER * 3,
            *paths,
            PERCEPTA_CACHE_MB=megabytes,
        )
        assert done.stderr.count("percepta: encoded") == encodings, done.stderr


def test_a_chunk_that_the_first_release_saved(tmp_path):
    image, first_row, rows, columns = 1, 0, 6, 3
    saved = b"perchnk1" + struct.pack("=4q", image, first_row, rows, columns) + b"its id"
    (tmp_path / "chunk").write_bytes(saved)
    positions = [[0, line, column] for line in range(2) for column in range(3)]
    assert result_of("load", tmp_path / "chunk") == ["its id", 3, positions]


def test_what_is_lacking_is_named(tmp_path):
    partner, video = partner_of(model_of("llava"), tmp_path), SOURCE / "tools/mtmd/test-3.mp4"
    assert "cross-attention" in client("rows", partner, model_of("mllama"), "").stderr
    assert "language model takes 48" in client("rows", partner, model_of("voxtral"), "").stderr
    assert "2 markers" in client("rows", partner, model_of("llava"), MARKER * 2, PHOTO).stderr
    assert "video" in client("rows", partner, model_of("llava"), MARKER, video).stderr.replace(
        "test-3", ""
    )


def test_the_device_is_chosen_by_a_variable(tmp_path):
    words = ["rows", partner_of(model_of("llava"), tmp_path), model_of("llava"), MARKER, PHOTO]
    assert "llava on reference" in client(*words, PERCEPTA_DEVICE="reference").stderr
    assert "no device 'abacus'" in client(*words, PERCEPTA_DEVICE="abacus").stderr


def test_every_function_is_there():
    def exported(folder):
        listed = subprocess.check_output(
            ["nm", "-DC", "--defined-only", folder / "libmtmd.so"], text=True
        )
        return set(re.findall(r" T (mtmd_\w+)", listed))

    headers = "".join(
        (SOURCE / "tools/mtmd" / name).read_text() for name in ("mtmd.h", "mtmd-helper.h")
    )
    assert exported(BUILD / "mtmd") == {name for name in exported(PROGRAMS) if f"{name}" in headers}


def test_other_headers_are_refused(tmp_path):
    (tmp_path / "include").mkdir()
    for header in (
        "tools/mtmd/mtmd.h",
        "tools/mtmd/mtmd-helper.h",
        "include/llama.h",
        "ggml/include/ggml.h",
    ):
        shutil.copy(SOURCE / header, tmp_path / "include")
    header = tmp_path / "include/mtmd.h"
    header.write_text(header.read_text().replace("size_t text_len;", ""))
    done = subprocess.run(
        ["cmake", "-S", ROOT, "-B", tmp_path / "build", f"-DPERCEPTA_LLAMA={tmp_path}"],
        capture_output=True,
        text=True,
    )
    assert done.returncode != 0 and "0.3.36" in done.stderr


def rows_in_llama_cpp(mmproj, source, folder):
    return np.array(
        result_of("rows", partner_of(mmproj, folder), mmproj, MARKER, source, ours=False)["rows"]
    )


@pytest.mark.parametrize(
    "family",
    # This llama.cpp lacks many of the later families, or cannot run them at the fixtures' sizes.
    [f for f in FIRST_RELEASE if {"hf", "mmproj.gguf"} <= {*CASES[f]["models"]} and f != "mllama"],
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
