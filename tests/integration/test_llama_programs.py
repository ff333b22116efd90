"""llama.cpp's unmodified programs, and llama-cpp-python, with Percepta's libmtmd or device."""

import re
import subprocess
import sys
import time
import urllib.error
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import av
import numpy as np
import pytest
import tiny_language
import torch
import transformers as hf
from llama_programs import MARKER, PROCESSES, ask
from mtmd_support import (
    COMPANION,
    ON_DEVICE,
    OURS,
    THEIRS,
    complete,
    question,
    resident_megabytes,
    result_of,
    stand_in,
    unknown_projector,
)
from PIL import Image, ImageDraw
from reference import image_processor, read_sound
from support import (
    FIXTURES,
    INPUTS,
    PHOTO,
    SPEECH,
    error,
    ffmpeg,
    inspect,
    read_gguf,
    succeed,
    write_gguf,
)
from tiny_language import MODELS, TOKENS, write_checkpoint
from transformers.video_utils import VideoMetadata

CLIP = INPUTS / "clip-224x224.mkv"
PICTURES = [PHOTO, INPUTS / "tall.png"]
F32 = {"PERCEPTA_PRECISION": "f32"}


def words_of(reply):
    return reply["choices"][0]["message"]["content"].lower()


@pytest.fixture(scope="module")
def cat_clip(tmp_path_factory):
    path = tmp_path_factory.mktemp("clip") / "cat.mp4"
    ffmpeg(
        "-loop",
        "1",
        "-i",
        INPUTS / "wide.png",
        "-t",
        "3",
        "-s",
        "480x320",
        "-pix_fmt",
        "yuv420p",
        path,
    )
    return path


def test_the_server(llama, smolvlm, strip, cat_clip, tmp_path):
    with llama.server(*smolvlm, True, tmp_path / "log") as address:
        for before in ("", "Look."):
            assert "cat" in words_of(ask(address, strip.read_bytes(), before))
        with pytest.raises(urllib.error.HTTPError, match="400"):
            ask(address, PHOTO.read_bytes()[:5000])
        reply = ask(address, cat_clip.read_bytes(), tokens=32, kind="video")
    assert "cat" in words_of(reply)
    assert 0 < reply["usage"]["prompt_tokens"] - inspect(smolvlm[1], cat_clip)["rows"] < 100
    log = (tmp_path / "log").read_text()
    assert log.startswith("percepta: in use") and OURS in log and "own libmtmd" not in log
    assert "percepta: the given bytes" in log


def test_the_command(llama, smolvlm, strip):
    words = ["-m", smolvlm[0], "--mmproj", smolvlm[1], "--image", strip, "-p", "What is this?"]
    words += ["-n", "16", "--temp", "0", "-c", "1024", "--verbosity", "4"]
    done = subprocess.run(
        [llama.programs / "llama-mtmd-cli", *words],
        env=llama.environment() | {"LD_LIBRARY_PATH": str(llama.swap)},  # With no launcher.
        capture_output=True,
        text=True,
        check=True,
    )
    assert "cat" in done.stdout.lower() and OURS in done.stderr


def test_a_chat_in_python_encodes_its_picture_once(llama, smolvlm, strip):
    result = result_of(llama, "chat", language=smolvlm[0], mmproj=smolvlm[1], picture=strip)
    assert "cat" in result["answers"][0].lower()
    assert result["log"].count("percepta: encoded") == 1


def test_python_describes_a_clip(llama, smolvlm, cat_clip):
    prompt = f"<|im_start|>User: {MARKER}What is this?<end_of_utterance>\nAssistant:"
    asked = {"language": smolvlm[0], "mmproj": smolvlm[1], "prompt": prompt, "inputs": [cat_clip]}
    result = result_of(llama, "answer", **asked)
    assert "cat" in result["answer"].lower() and COMPANION not in result["log"]


@pytest.fixture(scope="module")
def tiny(llama, tmp_path_factory):
    """By its name, a model and its folder, which has it as a checkpoint and as two GGUFs."""
    root = tmp_path_factory.mktemp("tiny")
    models = {name: (write_checkpoint(name, FIXTURES, root / name), root / name) for name in MODELS}
    for _, folder in models.values():
        succeed("convert", folder, folder / "mmproj.gguf", "f32")
    converter = [sys.executable, Path(tiny_language.__file__), llama.source]
    subprocess.run([*converter, *(root / name for name in MODELS)], check=True)
    return models


def features_of(kind, paths, folder):
    if kind == "image":
        images = [Image.open(path).convert("RGB") for path in paths]
        return image_processor(str(folder))(images=images, return_tensors="pt")
    if kind == "audio":
        extractor = hf.AutoFeatureExtractor.from_pretrained(folder)
        return extractor([read_sound(paths[0])], sampling_rate=16000, return_tensors="pt")
    with av.open(paths[0]) as clip:
        frames = np.stack([frame.to_ndarray(format="rgb24") for frame in clip.decode(video=0)])
        fps = float(clip.streams.video[0].average_rate)
    metadata = VideoMetadata(len(frames), fps, duration=len(frames) / fps)
    options = {"do_sample_frames": True}
    if folder.name == "qwen2.5-vl":  # These are the frames and sizes of Qwen's own tools.
        count = 2 * int(metadata.duration)
        frames = frames[np.linspace(0, len(frames) - 1, count).round().astype(int)]
        size = {"shortest_edge": 128 * 28**2, "longest_edge": 768 * 28**2}
        options = {"do_sample_frames": False, "size": size}
    return hf.AutoVideoProcessor.from_pretrained(folder)(
        videos=[frames], video_metadata=[metadata], return_tensors="pt", **options
    )


def reference_logits(model, folder, kind, paths, tokens, **overrides):
    tokens = torch.tensor([[TOKENS.index(f"<{kind}>") if t is None else t for t in tokens]])
    inputs = dict(features_of(kind, paths, folder))
    inputs = {
        key: value for key, value in inputs.items() if not key.startswith(("num_crops", "num_soft"))
    }
    types = (tokens == TOKENS.index(f"<{kind}>")) * (1 + ["image", "video", "audio"].index(kind))
    inputs["token_type_ids" if folder.name == "gemma3" else "mm_token_type_ids"] = types
    if (folder.name, kind) == ("qwen2.5-vl", "video"):
        taken = 2 * inputs["video_grid_thw"][0, 0]
        inputs["second_per_grid_ts"] = 2 * inspect(folder, paths[0])["seconds"] / taken[None]
    return model(input_ids=tokens, **inputs, **overrides).logits[0, -1].numpy()


@pytest.mark.parametrize(
    ("name", "kind", "paths"),
    [
        *((name, "image", PICTURES) for name in MODELS),
        *((name, "video", [CLIP]) for name in ("qwen2.5-vl", "qwen3.5", "gemma4")),
        ("gemma4", "audio", [SPEECH]),
    ],
)
def test_logits_equal_those_of_transformers(llama, tiny, name, kind, paths, tmp_path):
    """The Qwens have M-RoPE, and the Gemmas decode their rows without a causal mask."""
    model, folder = tiny[name]
    files, prompt = (
        (folder / "language.gguf", folder / "mmproj.gguf"),
        f"a{MARKER}" * len(paths) + "b",
    )
    asked = {"language": files[0], "mmproj": files[1], "prompt": prompt, "inputs": paths}
    result = result_of(llama, "evaluate", **asked, wants=["logits"])
    if kind == "image":  # The reference is given these tokens, and so cannot vouch for them.
        names = "".join("<row>" if token is None else TOKENS[token] for token in result["tokens"])
        marked = r"start[^>]*>(<row>)+<[^>]*end"
        if name == "gemma4":
            marked = r"<\|image>(<row>)+<image\|>"
        assert len(re.findall(marked, names)) == 2
    wanted = reference_logits(model, folder, kind, paths, result["tokens"])
    assert error(result["logits"], wanted) < 5e-3  # llama.cpp's GELU is a table in f16.

    exact = ["-ctk", "f32", "-ctv", "f32", "-fa", "off"]
    with llama.server(*files, True, tmp_path / "log", *exact, **F32) as address:
        served, _ = complete(address, prompt, paths)
    assert error(served - served.mean() + wanted.mean(), wanted) < 5e-3
    log = (tmp_path / "log").read_text()
    assert OURS in log and "own libmtmd" not in log

    if kind != "audio":
        count = len(result["tokens"])
        plain = {"position_ids": torch.arange(count)[None]}
        if name.startswith("gemma"):
            plain = {"attention_mask": torch.ones(count, count).tril().log()[None, None]}
        assert (
            error(reference_logits(model, folder, kind, paths, result["tokens"], **plain), wanted)
            > 2e-2
        )


def test_the_server_fits_gemma_4s_rows_to_a_small_batch(llama, tiny, tmp_path):
    files = [tiny["gemma4"][1] / name for name in ("language.gguf", "mmproj.gguf")]
    with llama.server(*files, True, tmp_path / "log", "-ub", "128") as address:
        complete(address, MARKER + "b", [PHOTO])
    assert "cap image_max_tokens (original=1120) to 128" in (tmp_path / "log").read_text()


def test_four_parallel_requests_give_what_they_give_alone(llama, tiny, tmp_path):
    files = [tiny["qwen3.5"][1] / name for name in ("language.gguf", "mmproj.gguf")]
    inputs, replies = [*PICTURES, CLIP, INPUTS / "wide.png"], []
    for slots in (1, 4):
        with (
            llama.server(
                *files, True, tmp_path / "log", "--parallel", str(slots), **F32
            ) as address,
            ThreadPoolExecutor(slots) as pool,
        ):
            asked = [pool.submit(complete, address, f"a{MARKER}b", [path], 8) for path in inputs]
            replies.append([reply.result() for reply in asked])
    for (alone, tokens), (together, same_tokens) in zip(*replies, strict=True):
        assert error(together, alone) < 1e-3 and tokens == same_tokens
    assert error(replies[0][0][0], replies[0][1][0]) > 1e-2


def test_a_projector_that_percepta_lacks_gives_the_same_answer(llama, tmp_path):
    files, replies = (stand_in(tmp_path, 48), unknown_projector(tmp_path)), []
    for ours in (False, True):
        with llama.server(*files, ours, tmp_path / "log") as address:
            replies.append([complete(address, f"a{MARKER}b", [path], 8) for path in (PHOTO, CLIP)])
    np.testing.assert_equal(*replies)
    assert THEIRS in (tmp_path / "log").read_text()


def dozen_pictures(folder):
    """Photos, and drawn shapes with a word, each small enough for one tile."""
    names = ("photo.jpg", "wide.png", "tall.png", "small.png")
    images = [Image.open(INPUTS / name).convert("RGB") for name in names]
    for index, word in enumerate(["STOP", "Paris", "42", "open", "Exit", "1984", "milk", "Hello"]):
        images.append(Image.new("RGB", (400, 300), "white"))
        draw = ImageDraw.Draw(images[-1])
        colour = ["red", "green", "blue", "orange"][index % 4]
        (draw.ellipse if index < 4 else draw.rectangle)((120, 20, 280, 180), colour)
        draw.text((110, 200), word, "black", font_size=60)
    for index, image in enumerate(images):
        image.save(folder / f"{index}.png")
    return sorted(folder.glob("*.png"))


def test_the_device_keeps_smolvlm2s_rows_and_answers(llama, smolvlm, tmp_path):
    keys, tensors = read_gguf(smolvlm[1])
    one_tile = keys | {"clip.vision.preproc_image_size": 512}
    files = smolvlm[0], write_gguf(tmp_path / "mmproj.gguf", one_tile, tensors)
    pictures, answers = dozen_pictures(tmp_path), []
    for ours in (False, "device"):
        with llama.server(*files, ours, tmp_path / "log") as address:
            answers.append([words_of(ask(address, path.read_bytes())) for path in pictures])
    assert ON_DEVICE in (tmp_path / "log").read_text()
    assert answers[0] == answers[1] and len(set(answers[0])) >= 9
    asked = question(files[1], tmp_path, PHOTO)
    theirs, ours = (
        result_of(llama, "evaluate", ours=way, variables={"PERCEPTA_PRECISION": "auto"}, **asked)
        for way in (False, "device")
    )
    assert error(ours["rows"], theirs["rows"]) < 2e-2


@pytest.mark.parametrize("ours", [True, "device"])
def test_a_sleeping_server_holds_no_weights(llama, smolvlm, strip, ours, tmp_path):
    log = tmp_path / "log"
    with llama.server(*smolvlm, ours, log, "--sleep-idle-seconds", "1") as address:
        for naps in (1, 2):
            assert "cat" in words_of(ask(address, strip.read_bytes()))
            deadline = time.monotonic() + 30
            while resident_megabytes(PROCESSES[address]) > smolvlm[1].stat().st_size / 1e6:
                assert time.monotonic() < deadline, naps
                time.sleep(0.2)


def test_the_servers_usual_rate_of_frames_counts_when_it_is_given(llama, tiny, tmp_path):
    files = [tiny["qwen3.5"][1] / name for name in ("language.gguf", "mmproj.gguf")]
    for options, words in (([], []), (["--video-fps", "4"], ["--fps", 4])):
        with llama.server(*files, True, tmp_path / "log", *options) as address:
            complete(address, MARKER + "b", [CLIP])
        rows = inspect(files[1], CLIP, *words)["rows"]
        assert f"percepta: encoded {rows} rows" in (tmp_path / "log").read_text()
