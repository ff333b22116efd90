"""The command line: what it prints, writes and returns."""

import json
import os
import resource
import shutil
import subprocess

import numpy as np
import pytest
from safetensors.numpy import load_file
from support import (
    INPUTS,
    PERCEPTA,
    PHOTO,
    SPEECH,
    encode,
    error,
    inspect,
    model_of,
    refusal,
    run,
    succeed,
)

MODEL = model_of("idefics3")


def test_without_an_output_it_summarises(tmp_path):
    assert "3 x 2 tiles and an overview -> 112 rows of 48" in succeed(
        "encode", "-m", MODEL, PHOTO, cwd=tmp_path
    )
    assert list(tmp_path.iterdir()) == []


def test_inspect_foretells_what_encode_gives():
    plan = inspect(MODEL, PHOTO)
    assert encode(MODEL, PHOTO).shape == (plan["rows"], plan["width"])
    assert sum(part["rows"] for part in plan["prompt"]) == plan["rows"]
    assert [piece["role"] for piece in plan["pieces"]] == ["tile"] * 6 + ["overview"]


def test_the_same_bits_whatever_the_threads():
    assert np.array_equal(
        encode(MODEL, PHOTO, "-t", 1, precision="auto"),
        encode(MODEL, PHOTO, "-t", 5, precision="auto"),
    )


@pytest.mark.parametrize(("family", "path"), [("llava", PHOTO), ("voxtral", SPEECH)])
def test_bench(family, path):
    result = json.loads(
        succeed("bench", "-m", model_of(family), path, "-n", 2, "--profile", "--json")
    )
    assert all(
        result[key] > 0
        for key in ("load_ms", "prepare_ms", "encode_ms", "peak_rss_mb", "tflops", "peak_tflops")
    )
    assert result["device"] == "cpu" and result["kernels"]
    assert sum(step["gflop"] * step["calls"] for step in result["profile"]) * 1e9 == pytest.approx(
        inspect(model_of(family), path)["flops"]
    )


@pytest.mark.parametrize("command", ["encode", "bench"])
def test_the_outputs_extension_chooses_its_format(command, tmp_path):
    words = (command, "-m", MODEL, PHOTO, "--precision", "f32", "-o")
    succeed(*words, tmp_path / "rows.safetensors")
    assert "NumPy's format, whatever its name" in run(*words, tmp_path / "rows.bin").stderr
    (rows,) = load_file(tmp_path / "rows.safetensors").values()
    assert np.array_equal(rows, encode(MODEL, PHOTO))
    assert np.array_equal(rows, np.load(tmp_path / "rows.bin"))


def test_a_bad_input_does_not_stop_the_others(tmp_path):
    (tmp_path / "bad.jpg").write_text("words")
    (tmp_path / "other").mkdir()
    namesake = shutil.copy(INPUTS / "tall.png", tmp_path / "other/photo.jpg")
    result = run(
        "encode",
        "-m",
        MODEL,
        PHOTO,
        tmp_path / "bad.jpg",
        namesake,
        "-o",
        tmp_path / "out",
        "--precision",
        "f32",
        "--json",
    )
    assert result.returncode == 1 and "bad.jpg" in result.stderr
    outputs = {
        line["input"]: line["output"] for line in map(json.loads, result.stdout.splitlines())
    }
    for path in (PHOTO, namesake):
        assert error(np.load(outputs[str(path)]), encode(MODEL, path)) < 1e-5


def test_names_stay_text(tmp_path):
    path = shutil.copy(PHOTO, tmp_path / 'a "b"\n{c}\\.jpg')
    assert inspect(MODEL, path)["input"] == str(path)
    assert inspect(MODEL, shutil.copy(PHOTO, tmp_path / os.fsdecode(b"caf\xe9.jpg")))[
        "input"
    ].endswith("caf\ufffd.jpg")
    assert "{0}?x" in refusal("inspect", MODEL, tmp_path / "{0}\nx")


def test_a_failed_write_keeps_the_old_file(tmp_path):
    output = tmp_path / "rows.npy"
    output.write_text("old")
    line = refusal(
        "encode",
        "-m",
        MODEL,
        PHOTO,
        "-o",
        output,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000)),
    )
    assert "rows.npy: cannot write it" in line
    assert list(tmp_path.iterdir()) == [output] and output.read_text() == "old"


def test_other_names_for_the_output(tmp_path):
    words = ["encode", "-m", MODEL, PHOTO, "--precision", "f32", "-o"]
    result = run(*words, tmp_path / "rows.parquet")
    assert result.returncode == 0 and "is written in NumPy's format" in result.stderr
    piped = subprocess.check_output([PERCEPTA, *words, "-"], cwd=tmp_path)
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [piped]


def test_places_that_cannot_be_written(tmp_path):
    assert "No space left" in refusal("encode", "-m", MODEL, PHOTO, "-o", "/dev/full")
    assert "absent/rows.npy" in refusal(
        "encode", "-m", MODEL, PHOTO, "-o", tmp_path / "absent/rows.npy"
    )


def test_an_input_is_never_overwritten(tmp_path):
    photo = shutil.copy(PHOTO, tmp_path)
    for command in ("encode", "bench"):
        for option in ("-o", "--picture"):
            assert "destroy an input" in refusal(
                command, "-m", MODEL, photo, option, photo, status=2
            )


def test_inputs_that_are_no_files(tmp_path):
    assert "No such file" in refusal("encode", "-m", MODEL, tmp_path / "absent.jpg")
    (tmp_path / "empty").touch()
    assert "is empty" in refusal("encode", "-m", MODEL, tmp_path / "empty")


@pytest.mark.parametrize(
    "words",
    [
        [],
        ["encode", PHOTO],
        ["encode", "-m", MODEL],
        ["inspect", MODEL, PHOTO, PHOTO],
        ["encode", "-m", MODEL, PHOTO, PHOTO, "-o", "a.npy"],
        *[
            ["inspect", MODEL, *option]
            for option in (
                ["--precision", "f8"],
                ["-t", 0],
                ["--device", "abacus"],
                ["--background", "red!"],
                ["--min-tokens", 9, "--max-tokens", 3],
            )
        ],
    ],
)
def test_bad_usage_exits_2(words):
    result = run(*words)
    assert (result.returncode, result.stdout) == (2, "") and result.stderr


@pytest.mark.parametrize("words", [["encdoe"], ["encdoe", "-m", "a.gguf", "a.jpg"], ["--frob"]])
def test_an_unknown_command_is_named(words):
    said = refusal(*words, status=2)
    assert f"'{words[0]}' is not a command" in said and "encode, search" in said


@pytest.mark.parametrize("name", ["-", "/dev/stdout", "/dev/fd/1"])
@pytest.mark.parametrize("is_unlinked", [False, True])
def test_standard_output_is_written_to_and_never_replaced(name, is_unlinked, tmp_path):
    with (tmp_path / "log").open("ab+") as file:
        file.write(b"earlier content")
        file.flush()
        if is_unlinked:
            (tmp_path / "log").unlink()
        words = ["encode", "-m", model_of("llava"), PHOTO, "--precision", "f32", "-o", name]
        subprocess.run([PERCEPTA, *words], stdout=file, check=True)
        file.seek(0)
        assert file.read(15) == b"earlier content"
        assert np.array_equal(np.load(file), encode(model_of("llava"), PHOTO))
