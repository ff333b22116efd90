"""Percepta's libmtmd, through llama-cpp-python. It needs only llama.cpp's libraries."""

import re
import struct
import subprocess

import numpy as np
import pytest
from llama_programs import MARKER
from mtmd_support import COMPANION, OURS, client, question, result_of, stand_in
from PIL import Image
from support import (
    FIXTURES,
    INPUTS,
    PHOTO,
    SPEECH,
    encode,
    error,
    ffmpeg,
    inspect,
    model_of,
    speech,
    two_towers,
    write_wav,
)
from workloads import write_language_model, write_wide_projector

CLIP = INPUTS / "clip-224x224.mkv"


def exported(library):
    listed = subprocess.check_output(["nm", "-D", "--defined-only", library], text=True)
    return set(re.findall(r" [TW] (\S+)", listed))


def test_every_declared_function_is_there_under_the_name_that_programs_load(llama):
    headers = "".join(
        (llama.source / "tools/mtmd" / name).read_text() for name in ("mtmd.h", "mtmd-helper.h")
    )
    declared = set(re.findall(r"MTMD_API[^;(#]*\b(mtmd_\w+) *\(", headers))
    assert len(declared) > 80
    symbols = declared - {"mtmd_get_memory_usage"} | {
        "_Z21mtmd_get_memory_usagePKc19mtmd_context_params"
    }
    (library,) = llama.swap.glob("libmtmd.so.*")
    assert exported(library) == symbols | {"percepta_mtmd_misfit"}
    assert symbols <= exported(llama.programs / library.name)
    links = subprocess.run(["ldd", "-r", library], capture_output=True, text=True)
    assert "undefined" not in links.stdout + links.stderr and "not found" not in links.stdout


@pytest.mark.parametrize(
    ("family", "source"), [("qwen3.5", PHOTO), ("idefics3", PHOTO), ("gemma4-audio", SPEECH)]
)
def test_an_input_gives_its_rows(llama, family, source, tmp_path):
    result = result_of(llama, "evaluate", **question(model_of(family), tmp_path, source))
    assert error(result["rows"], encode(model_of(family), source)) < 1e-6
    assert OURS in result["log"] and "own libmtmd" not in result["log"]


@pytest.mark.parametrize(
    ("family", "fps", "words"),
    [
        ("qwen3-vl", None, []),
        ("qwen3-vl", 3, ["--fps", 3]),
        ("qwen3-vl", 4, ["--fps", 4]),  # It is llama.cpp's default too.
        ("qwen2.5-vl", 0, ["--fps", 1000]),  # llama.cpp's word for every frame.
        ("smolvlm", None, []),
    ],
)
def test_a_clip_gives_its_rows_and_prompt(llama, family, fps, words, tmp_path):
    model = FIXTURES / "video" / family / "mmproj.gguf"
    result = result_of(llama, "evaluate", **question(model, tmp_path, CLIP), fps=fps)
    assert error(result["rows"], encode(model, CLIP, *words)) < 1e-6
    parts = inspect(model, CLIP, *words)["prompt"]
    wanted = "".join(part["text"] + "\0" * part["rows"] for part in parts)
    text = bytes(0 if token is None else token - 3 for token in result["tokens"][1:]).decode()
    assert text.replace("▁", " ").replace(" ", "") == f"a{wanted}b".replace(" ", "")


def test_a_placeholder_counts_a_clips_rows(llama, tmp_path):
    asked = question(FIXTURES / "video/qwen3-vl/mmproj.gguf", tmp_path, CLIP)
    assert result_of(llama, "evaluate", **asked, wants=[], placeholder=True)["chunks"] == [49] * 4


def test_a_clip_is_heard_only_by_a_model_that_cannot_see(llama, tmp_path):
    clip = tmp_path / "talk.mkv"
    ffmpeg("-i", CLIP, "-i", SPEECH, "-c", "copy", clip)
    for model, track in [(model_of("ultravox"), SPEECH), (two_towers(tmp_path), CLIP)]:
        rows = result_of(llama, "evaluate", **question(model, tmp_path, clip))["rows"]
        assert error(rows, encode(model, track)) < 1e-6


@pytest.fixture(scope="module")
def phone_photo(tmp_path_factory):
    path = tmp_path_factory.mktemp("phone") / "photo.jpg"
    Image.open(PHOTO).resize((4032, 3024)).save(path)
    return path


@pytest.mark.parametrize(
    ("family", "least", "most", "words"),
    [
        ("qwen2-vl", -1, -1, ["--max-tokens", 4096]),
        ("qwen2-vl", 5000, -1, ["--min-tokens", 5000, "--max-tokens", 5000]),
        ("qwen2-vl", -1, 9000, ["--max-tokens", 9000]),
        ("qwen2-vl", 200, 100, ["--min-tokens", 100, "--max-tokens", 100]),
        ("gemma4", -1, -1, ["--max-tokens", 1120]),
        ("gemma4", -1, 560, ["--max-tokens", 560]),
        ("gemma3", 1024, 2048, []),
        ("idefics3", 1024, 1, ["--max-tokens", 16]),
    ],
)
def test_limits_on_image_tokens(llama, phone_photo, family, least, most, words, tmp_path):
    asked = question(model_of(family), tmp_path, phone_photo)
    params = {"image_min_tokens": least, "image_max_tokens": most}
    result = result_of(llama, "evaluate", **asked, params=params, wants=[])
    assert sum(result["chunks"]) == inspect(model_of(family), phone_photo, *words)["rows"]
    assert OURS in result["log"]


@pytest.mark.parametrize("family", ["gemma4", "gemma4-unified"])
@pytest.mark.parametrize(
    ("size", "params"),
    [
        ((1654, 2339), {}),
        ((1240, 1754), {}),
        ((64, 64), {"image_max_tokens": 1120}),
        ((64, 64), {"image_min_tokens": 560}),
        ((800, 600), {"image_max_tokens": 1120}),
    ],
)
def test_gemma_4_gives_about_as_many_rows_as_in_llama_cpp(llama, family, size, params, tmp_path):
    Image.new("RGB", size).save(tmp_path / "page.png")
    asked = question(model_of(family), tmp_path, tmp_path / "page.png") | {"params": params}
    ours, theirs = (
        sum(result_of(llama, "evaluate", ours=ours, **asked, wants=[], placeholder=True)["chunks"])
        for ours in (True, False)
    )
    assert 0.75 * theirs <= ours <= 1.05 * theirs


def test_rows_that_see_each_other_are_decoded_also_in_a_small_batch(llama, tmp_path):
    asked = question(model_of("gemma4-unified"), tmp_path, PHOTO)
    result = result_of(
        llama, "evaluate", **asked, params={"image_min_tokens": 600}, wants=["logits"]
    )
    assert (
        "set the batch and the micro-batch" in result["log"] and np.isfinite(result["logits"]).all()
    )


@pytest.mark.parametrize("family", ["gemma4-audio", "qwen2-audio"])
def test_a_long_recording_is_heard_whole(llama, family, tmp_path):
    model, samples = model_of(family), speech(70 * 16000)
    result = result_of(
        llama, "evaluate", **question(model, tmp_path, write_wav(tmp_path / "long.wav", samples))
    )
    parts = np.split(samples, [30 * 16000, 60 * 16000])
    wanted = np.concatenate([encode(model, write_wav(tmp_path / "a.wav", part)) for part in parts])
    assert error(result["rows"], wanted) < 1e-6 and "discarded" not in result["log"]
    assert len(result["chunks"]) == 3


def test_a_picture_is_encoded_as_far_as_asked_and_its_chunks_hold_no_weights(llama, tmp_path):
    model = write_wide_projector(tmp_path / "wide.gguf", longest=1024)
    result = result_of(llama, "first_chunk_only", **question(model, tmp_path, PHOTO))
    assert result["added"][0] == 0 and result["added"][-1] == 2  # The batch is full.
    before, after = result["memory"]
    assert before - after > model.stat().st_size
    assert result["log"].count("percepta: encoded") == 1
    assert error(result["rows"], encode(model, PHOTO)[-len(result["rows"]) :]) < 1e-6


@pytest.mark.parametrize("family", ["deepseek-ocr", "deepseek-ocr2", "granite4-vision"])
def test_the_newline_after_a_picture_is_there_as_in_llama_cpp(llama, family, tmp_path):
    asked = question(model_of(family), tmp_path, INPUTS / "small.png") | {"wants": []}
    ours, theirs = (result_of(llama, "evaluate", ours=o, **asked)["tokens"] for o in (True, False))
    newline = 3 + ord("\n")
    assert ours.count(newline) == theirs.count(newline) == 1


def test_no_two_frames_share_a_time(llama, tmp_path):
    model = FIXTURES / "video/qwen2.5-vl/mmproj.gguf"
    asked = question(model, tmp_path, CLIP) | {"wants": [], "fps": 1000}
    asked["language"] = write_language_model(
        tmp_path / "a.gguf", inspect(model, CLIP)["width"], True
    )
    positions = result_of(llama, "evaluate", **asked)["positions"]
    assert positions == sorted(positions) and len(set(map(tuple, positions))) == len(positions)
    assert len({time for time, _, _ in positions}) == len(
        inspect(model, CLIP, "--fps", 1000)["pieces"]
    )


def test_white_strokes_on_transparency_can_be_seen(llama, tmp_path):
    image = Image.new("RGBA", (112, 112), (0, 0, 0, 0))
    image.paste("white", (20, 50, 90, 60))
    image.save(tmp_path / "logo.png")
    model = model_of("qwen2-vl")
    asked = question(model, tmp_path, tmp_path / "logo.png")
    for given, shown in (("", "black"), ("white", "white"), ("0000ff", "0000ff")):
        rows = result_of(llama, "evaluate", **asked, variables={"PERCEPTA_BACKGROUND": given})[
            "rows"
        ]
        assert error(rows, encode(model, tmp_path / "logo.png", "--background", shown)) < 1e-6


def test_a_limit_is_on_each_pair_of_a_clip(llama, tmp_path):
    asked = question(FIXTURES / "video/qwen3-vl/mmproj.gguf", tmp_path, CLIP)
    for most, rows in ((36, 36), (100, 49)):
        result = result_of(llama, "evaluate", **asked, params={"image_max_tokens": most}, wants=[])
        assert result["chunks"] == [rows] * 4


def test_gemma_3ns_places_are_filled_whatever_the_limit_on_pictures(llama, tmp_path):
    model = model_of("gemma3n-audio")
    for least in (-1, 1024):
        asked = question(model, tmp_path, SPEECH) | {"params": {"image_min_tokens": least}}
        assert result_of(llama, "evaluate", **asked, wants=[])["chunks"] == [188]


def test_a_lazy_bitmap(llama, tmp_path):
    model, picture = model_of("llava"), INPUTS / "small.png"
    result = result_of(llama, "evaluate", **question(model, tmp_path, picture), way="lazily")
    assert error(result["rows"], np.tile(encode(model, picture), (2, 1))) < 1e-6


def test_threads_get_what_each_gets_alone(llama, tmp_path):
    model = FIXTURES / "video/smolvlm/mmproj.gguf"
    inputs = [PHOTO, CLIP, INPUTS / "tall.png", INPUTS / "wide.png"]
    language = question(model, tmp_path)["language"]
    done = subprocess.run(
        [*llama.launcher(True), llama.swap / "parallel_client", language, model, *inputs],
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0 and OURS in done.stderr, done.stderr
    assert "ThreadSanitizer" not in done.stderr and COMPANION not in done.stderr


def test_the_cache_is_bounded_and_tells_shapes_apart(llama, tmp_path):
    pixels = np.asarray(Image.open(PHOTO))[:300, :400].copy()
    paths = [tmp_path / "a.png", tmp_path / "b.png", tmp_path / "a again.bmp"]
    for path, shape in zip(paths, [(300, 400), (400, 300), (300, 400)], strict=True):
        Image.fromarray(pixels.reshape(*shape, 3)).save(path)
    asked = question(model_of("llava"), tmp_path, *paths)
    for megabytes, encodings in (("1", 2), ("0", 3)):
        log = result_of(llama, "evaluate", **asked, variables={"PERCEPTA_CACHE_MB": megabytes})[
            "log"
        ]
        assert log.count("percepta: encoded") == encodings, log
        assert log.count("from the cache") == 3 - encodings and "in f32" in log


def test_a_screenshot_whose_clock_changed_costs_two_pieces(llama, tmp_path):
    model, screen = model_of("idefics3"), Image.open(PHOTO).convert("RGB")
    paths = [tmp_path / "before.png", tmp_path / "after.png"]
    for minute, path in enumerate(paths):
        screen.paste((0, 0, 200 * minute), (0, 0, 20, 10))
        screen.save(path)
    result = result_of(llama, "evaluate", **question(model, tmp_path, *paths))
    assert error(result["rows"], np.concatenate([encode(model, path) for path in paths])) < 1e-6
    pieces = len(inspect(model, paths[1])["pieces"])
    assert f"with {pieces - 2} of {pieces} pieces from the cache" in result["log"]


def test_a_saved_chunk_loads_unless_it_is_cut(llama, tmp_path):
    image, first_row, rows = 1, 0, 6
    positions = [[0, line, column] for line in range(2) for column in range(3)]
    saved = b"perchnk2" + struct.pack("=4q", image, first_row, rows, rows)
    saved += b"".join(struct.pack("=3i", *position) for position in positions) + b"its id"
    (tmp_path / "chunk").write_bytes(saved)
    assert result_of(llama, "load", path=tmp_path / "chunk")["chunk"] == ["its id", 3, positions]
    (tmp_path / "chunk").write_bytes(saved[:20])
    assert "damaged" in client(llama, "load", path=tmp_path / "chunk").stderr


def test_faults_are_named(llama, tmp_path):
    cut = tmp_path / "cut.jpg"
    cut.write_bytes(PHOTO.read_bytes()[:5000])
    Image.open(PHOTO).save(tmp_path / "scan.pdf", save_all=True, append_images=[Image.open(PHOTO)])
    asked = question(model_of("llava"), tmp_path, PHOTO)
    for change, words in (
        ({"language": stand_in(tmp_path, 64)}, "language model takes 64"),
        ({"mmproj": model_of("mllama")}, "cross-attention"),
        ({"prompt": MARKER * 2}, "2 markers"),
        ({"inputs": [cut]}, "cut.jpg: "),
        ({"inputs": [tmp_path / "scan.pdf"]}, "scan.pdf: llama.cpp takes one image"),
        ({"inputs": [tmp_path / "absent.jpg"]}, "absent.jpg: No such file"),
        ({"inputs": [SPEECH]}, "which encodes images"),
        ({"variables": {"PERCEPTA_DEVICE": "abacus"}}, "no device 'abacus'"),
        ({"variables": {"PERCEPTA_PRECISION": "f8"}}, "PERCEPTA_PRECISION is 'f8'"),
    ):
        done = client(llama, "evaluate", **asked | change)
        assert done.returncode == 1 and words in done.stderr and COMPANION not in done.stderr
