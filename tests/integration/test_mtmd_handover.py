"""What Percepta lacks is served by llama.cpp's own libmtmd, with the result that it gives alone."""

import shutil

import numpy as np
import pytest
from mtmd_support import (
    COMPANION,
    OURS,
    THEIRS,
    altered,
    client,
    question,
    result_of,
    stand_in,
    unknown_projector,
)
from PIL import Image
from support import INPUTS, SPEECH, encode, error, ffmpeg, inspect, model_of

PICTURE = INPUTS / "small.png"


def handed_over(llama, command="evaluate", **asked):
    """The log, if the swap changes nothing."""
    swapped, alone = (result_of(llama, command, ours=ours, **asked) for ours in (True, False))
    assert swapped["rows"].size > 0 and np.isfinite(alone["rows"]).all()
    for key in alone.keys() - {"log"}:
        assert np.array_equal(swapped[key], alone[key]), key
    return swapped["log"]


@pytest.mark.parametrize("linked", [False, True])
@pytest.mark.parametrize("way", ["from_file", "from_pixels", "lazily"])
def test_a_projector_that_percepta_lacks(llama, way, linked, tmp_path):
    asked = question(unknown_projector(tmp_path), tmp_path, PICTURE, PICTURE, width=48)
    log = handed_over(llama, **asked, way=way, params={"linked": linked}, wants=["rows", "logits"])
    assert THEIRS in log and "'phi4' is not a family" in log and OURS not in log


def test_a_watched_graph(llama, tmp_path):
    asked = question(altered("llava", tmp_path), tmp_path, PICTURE)
    log = handed_over(llama, **asked, params={"watch": True})
    assert "cb_eval" in log and "watched" in log


def test_parts_that_the_family_does_not_know(llama, tmp_path):
    extra = {"mm.novel.weight": np.ones((4, 4), np.float32)}
    model = altered("llava", tmp_path, change=lambda tensors: tensors | extra)
    width = inspect(model_of("llava"))["picture"]["width"]
    log = handed_over(llama, **question(model, tmp_path, PICTURE, width=width))
    assert THEIRS in log and "does not use its tensor mm.novel.weight" in log


@pytest.mark.parametrize(
    ("key", "cause"),
    [
        ("clip.has_gen_audio_encoder", "no speech output"),
        ("clip.has_audio_encoder", "its encoder for"),
    ],
)
def test_percepta_serves_what_it_can_of_a_file_that_llama_cpp_refuses(llama, key, cause, tmp_path):
    model = altered("llava", tmp_path, {key: True})
    result = result_of(llama, "evaluate", **question(model, tmp_path, PICTURE))
    assert cause in result["log"] and "failed to load it" in result["log"]
    assert error(result["rows"], encode(model, PICTURE)) < 1e-6


@pytest.mark.parametrize(
    ("params", "device", "words"),
    [
        ({"gpu": "Abacus"}, "", "encodes on Abacus, which this build of Percepta cannot use"),
        ({"gpu": "Abacus", "device": "gpu"}, "", "encodes on Abacus"),
        ({"gpu": "Abacus", "device": "cpu"}, "", "llava on cpu"),
        ({"gpu": "Abacus", "use_gpu": False}, "reference", "llava on cpu"),
        ({"gpu": "Abacus"}, "cpu", "llava on cpu"),
        ({"gpu": "Reference", "device": "gpu"}, "", "llava on reference"),
        ({}, "reference", "llava on reference"),
    ],
)
def test_the_device(llama, params, device, words, tmp_path):
    asked = question(altered("llava", tmp_path), tmp_path, PICTURE) | {"params": params}
    log = result_of(llama, "evaluate", **asked, variables={"PERCEPTA_DEVICE": device})["log"]
    assert words in log and (THEIRS in log) == ("Abacus" in words) != (OURS in log)


@pytest.fixture(scope="module")
def clips(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clips")
    for name in ("clip.mp4", "clip.nut"):
        ffmpeg("-i", INPUTS / "clip-224x224.mkv", "-t", "1", "-s", "112x112", folder / name)
    Image.open(PICTURE).save(folder / "picture.tga")
    return folder


@pytest.mark.parametrize(
    ("family", "name", "cause"),
    [
        ("llava", "clip.mp4", "video for this model"),
        ("qwen2-vl", "clip.nut", "this format of file"),
    ],
)
def test_an_input_that_percepta_lacks(llama, clips, family, name, cause, tmp_path):
    """The whole prompt goes with it."""
    asked = question(altered(family, tmp_path), tmp_path, PICTURE, clips / name)
    log = handed_over(llama, **asked, params={"linked": True}, wants=["rows", "logits"])
    assert OURS in log and cause in log and log.count(COMPANION) == 1


def test_a_picture_that_only_llama_cpp_decodes_loads_no_second_copy(llama, clips, tmp_path):
    model = model_of("qwen2-vl")
    result = result_of(llama, "evaluate", **question(model, tmp_path, clips / "picture.tga"))
    assert error(result["rows"], encode(model, PICTURE)) < 1e-6 and COMPANION not in result["log"]


def test_frames_that_come_one_by_one(llama, tmp_path):
    asked = question(altered("qwen2-vl", tmp_path), tmp_path, PICTURE, PICTURE)
    assert "single frames" in handed_over(llama, **asked, way="as_frame")


def test_a_lazy_clip(llama, tmp_path):
    asked = question(altered("qwen2-vl", tmp_path), tmp_path, PICTURE)
    assert "single frames" in handed_over(llama, **asked, way="as_lazy_clip")


def test_streaming_sound_loads_llama_cpps_encoder_only_when_it_begins(llama, tmp_path):
    model = model_of("gemma4-audio")
    language = stand_in(tmp_path, inspect(model)["sound"]["width"])
    before, after = handed_over(llama, "stream", language=language, mmproj=model).split(
        "streaming\n"
    )
    assert OURS in before and COMPANION not in before and COMPANION in after


def test_a_model_that_only_streams(llama, tmp_path):
    asked = question(model_of("voxtral-realtime"), tmp_path, SPEECH)
    log = client(llama, "evaluate", **asked).stderr
    assert THEIRS in log and "as a stream" in log and OURS not in log


@pytest.mark.parametrize("is_replaced", [False, True])
def test_without_llama_cpps_own_library(llama, is_replaced, tmp_path):
    folder = tmp_path / "libraries"
    folder.mkdir()
    for library in [*llama.programs.glob("libllama.so*"), *llama.programs.glob("libggml*")]:
        shutil.copy(library, folder, follow_symlinks=False)
    if is_replaced:
        shutil.copy(next(llama.swap.glob("libmtmd.so.*")), folder)
    variables = {"LLAMA_CPP_LIB_PATH": str(folder)}
    asked = question(model_of("llava"), tmp_path, PICTURE) | {"variables": variables}
    assert OURS in result_of(llama, "evaluate", **asked)["log"]
    done = client(llama, "evaluate", **asked | {"mmproj": unknown_projector(tmp_path)})
    assert done.returncode == 1 and "'phi4' is not a family" in done.stderr
    assert ("has replaced it" if is_replaced else "cannot be loaded") in done.stderr
