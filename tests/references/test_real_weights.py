"""Trained models from the hub, from the file onward. Skipped only if the hub cannot be reached."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers as hf
from huggingface_hub import hf_hub_download
from PIL import Image
from reference import Reference, mean_cosine, read_sound
from support import (
    INPUTS,
    PHOTO,
    SPEECH,
    edit_json,
    encode,
    error,
    example,
    first_release,
    require,
)


def untiled(model, folder):
    for name in ("config.json", "model.safetensors"):
        (folder / name).symlink_to(hf_hub_download(model, name))
    settings = shutil.copy(hf_hub_download(model, "preprocessor_config.json"), folder)
    edit_json(Path(settings), {"do_image_splitting": False})
    return folder


@pytest.mark.parametrize(
    ("model", "path"),
    [
        ("facebook/dinov2-small", PHOTO),
        ("facebook/dinov2-with-registers-small", PHOTO),
        ("google/vit-base-patch16-224", PHOTO),
        ("HuggingFaceTB/SmolVLM-256M-Instruct", PHOTO),
        ("openai/whisper-tiny", SPEECH),
    ],
    ids=lambda value: getattr(value, "name", value),
)
def test_each_precision(model, path, tmp_path):
    require(model)
    if "SmolVLM" in model:
        # Where PyTorch emulates bf16, each tile takes it half a minute.
        model = untiled(model, tmp_path)
    wanted = Reference(model).rows(path)
    assert error(encode(model, path), wanted) <= 2e-4
    in_bf16 = error(encode(model, path, precision="bf16"), wanted)
    assert in_bf16 <= error(Reference(model, torch.bfloat16).rows(path), wanted)
    assert error(encode(model, path, precision="int16"), wanted) <= min(5e-3, in_bf16 / 4)
    assert mean_cosine(encode(model, path, precision="int8"), wanted) >= 0.995


@pytest.mark.parametrize(
    ("model", "paths"),
    [("google/embeddinggemma-2", [PHOTO, SPEECH]), ("ibm-granite/granite-docling-258M", [PHOTO])],
)
def test_in_f32_and_int16(model, paths, tmp_path):
    require(model)
    if "docling" in model:
        model = untiled(model, tmp_path)
    reference = Reference(str(model))
    for path in paths:
        wanted = reference.rows(path)
        errors = [error(encode(model, path, precision=name), wanted) for name in ("f32", "int16")]
        print(path.name, errors)
        assert errors[0] <= 2e-4 and errors[1] <= 5e-3


def test_whispers_decoder_writes_the_same_words():
    name = "openai/whisper-tiny"
    require(name)
    model, processor = (
        hf.WhisperForConditionalGeneration.from_pretrained(name),
        hf.WhisperProcessor.from_pretrained(name),
    )

    def transcript(**inputs):
        return processor.batch_decode(
            model.generate(**inputs, language="en"), skip_special_tokens=True
        )[0]

    wanted = transcript(
        input_features=processor(
            read_sound(SPEECH), sampling_rate=16000, return_tensors="pt"
        ).input_features
    )
    assert len(wanted.split()) > 4
    for precision in ("f32", "int16", "bf16"):
        rows = torch.from_numpy(encode(name, SPEECH, precision=precision)[np.newaxis])
        assert transcript(encoder_outputs=hf.modeling_outputs.BaseModelOutput(rows)) == wanted


def test_the_first_releases_example_that_finds_duplicates(tmp_path):
    require("facebook/dinov2-small")
    Image.open(PHOTO).crop((8, 5, 630, 420)).resize((450, 300)).save(
        tmp_path / "copy.jpg", quality=80
    )
    found = example(
        first_release(tmp_path) / "examples/duplicates.py",
        PHOTO,
        INPUTS / "tall.png",
        INPUTS / "wide.png",
        tmp_path / "copy.jpg",
    )
    assert [line.split("\t")[1:] for line in found.splitlines()] == [
        [str(PHOTO), str(tmp_path / "copy.jpg")]
    ]
