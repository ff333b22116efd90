"""Files that are past a limit, or are made to do harm."""

import json
import os
import resource
import struct

import pytest
from oversized import OVERSIZED
from support import (
    IS_SANITIZED,
    PHOTO,
    copy_checkpoint,
    edit_json,
    model_of,
    refusal,
    succeed,
)


def cap_memory():
    if not IS_SANITIZED:  # Its shadow memory would count.
        resource.setrlimit(resource.RLIMIT_DATA, (10**9, 10**9))


@pytest.mark.parametrize(
    "limit, name", [(limit, name) for limit, makers in OVERSIZED.items() for name in makers]
)
def test_what_is_past_a_limit_is_refused_before_it_is_allocated(limit, name, tmp_path):
    words = OVERSIZED[limit][name](tmp_path / "large")
    message = refusal("encode", "-m", *words, preexec_fn=cap_memory)
    assert "over the limit" in message and limit in message


@pytest.mark.parametrize("model", ["mmproj.gguf", "hf"])
def test_the_limit_on_metadata_can_be_set(model):
    path = model_of("llava").with_name(model)
    assert "limit of 500 bytes" in refusal("inspect", path, "--max-metadata-bytes", 500)
    succeed("inspect", path, "--max-metadata-bytes", 50_000)


@pytest.mark.parametrize("name", ["config.json", "model.safetensors"])
@pytest.mark.parametrize("make", [os.mkfifo, lambda path: path.symlink_to("/dev/zero")])
def test_a_models_file_cannot_be_endless(name, make, tmp_path):
    folder = copy_checkpoint("llava", tmp_path)
    (folder / name).unlink()
    make(folder / name)
    assert name in refusal("inspect", folder, preexec_fn=cap_memory)


@pytest.mark.parametrize(
    "change, cause",
    [
        ({"data_offsets": [0, 4096], "shape": [1024]}, "overlap"),
        ({"data_offsets": [0, 1e300]}, "damaged"),
        ({"data_offsets": [0]}, "damaged"),
        ({"shape": [1e300]}, "impossible"),
        ({"shape": [2**40, 2**40]}, "impossible"),
        ({"shape": [0, 2**55]}, "impossible"),
    ],
)
def test_tensors_must_fit_their_file(change, cause, tmp_path):
    folder = copy_checkpoint("llava", tmp_path)
    entry = {"dtype": "F32", "shape": [0], "data_offsets": [0, 0]} | change
    header = json.dumps({"a": entry, "b": entry}).encode()
    (folder / "model.safetensors").write_bytes(
        struct.pack("<Q", len(header)) + header + bytes(4096)
    )
    assert cause in refusal("inspect", folder)


def test_deeply_nested_json(tmp_path):
    folder = copy_checkpoint("llava", tmp_path)
    (folder / "config.json").write_text("[" * 200_000 + "]" * 200_000)
    assert "nests too deeply" in refusal("inspect", folder)


def test_a_small_model_cannot_ask_for_endless_patches(tmp_path):
    folder = copy_checkpoint("qwen2-vl", tmp_path)
    edit_json(folder / "preprocessor_config.json", {"min_pixels": 25 * 10**7, "max_pixels": 10**9})
    assert "patches, over the limit" in refusal(
        "encode", "-m", folder, PHOTO, preexec_fn=cap_memory
    )
