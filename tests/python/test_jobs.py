"""Folders and lists of inputs, into a folder with a manifest."""

import json
import os
import shutil
import signal
import subprocess
import time

import numpy as np
import pytest
from safetensors.numpy import load_file
from support import (
    INPUTS,
    PERCEPTA,
    PHOTO,
    encode,
    error,
    model_of,
    read_gguf,
    refusal,
    run,
    succeed,
    write_gguf,
)

MODEL = model_of("llava")


def job(*words, model=MODEL):
    return ["encode", "-m", model, "--precision", "f32", *words]


def manifest_of(folder):
    return [json.loads(line) for line in (folder / "manifest.jsonl").read_bytes().splitlines()]


@pytest.fixture
def photos(tmp_path):
    folder = tmp_path / "photos"
    (folder / "trip").mkdir(parents=True)
    for source, name in [
        ("photo.jpg", "a.jpg"),
        ("tall.png", "a.png"),
        ("small.png", "trip/a.jpg"),
    ]:
        shutil.copy(INPUTS / source, folder / name)
    return folder


@pytest.mark.parametrize("kind", ["npy", "safetensors"])
def test_a_folder_with_a_bad_file(kind, photos):
    (photos / "cut.jpg").write_bytes(PHOTO.read_bytes()[:9000])
    (photos / ".DS_Store").write_text("hidden")
    (photos / "trip/loop").symlink_to(photos)
    out = photos / "rows"
    for summary in ("3 encoded", "0 encoded"):
        result = run(*job(photos, "-o", out, "--format", kind))
        assert result.returncode == 1 and "cut.jpg" in result.stderr
        assert summary in result.stdout and "1 failed" in result.stdout
    entries = {entry["input"]: entry for entry in manifest_of(out)}
    assert "error" in entries.pop(str(photos / "cut.jpg")) and len(entries) == 3
    for path, entry in entries.items():
        assert entry["output"] == f"{os.path.relpath(path, photos)}.{kind}"
        rows = (
            np.load(out / entry["output"])
            if kind == "npy"
            else load_file(out / entry["output"])["rows"]
        )
        assert rows.shape == (entry["rows"], entry["width"])
        assert error(rows, encode(MODEL, path)) < 1e-5


@pytest.mark.parametrize("form", ["{}\n{}\n", "\ufeff{}\r\n\r\n{}", "{} \r\t{}\r \r"])
def test_a_list(form, photos, tmp_path):
    (tmp_path / "list").write_bytes(form.format("photos/a.jpg", photos / "trip/a.jpg").encode())
    succeed(*job("--list", "list", "-o", "out"), cwd=tmp_path)
    assert [entry["output"] for entry in manifest_of(tmp_path / "out")] == [
        "a.jpg.npy",
        "a.jpg.2.npy",
    ]


def test_lists_that_cannot_be_read(tmp_path):
    (tmp_path / "list").write_text(f"{PHOTO}\n", "utf-16")
    assert "UTF-8" in refusal(*job("--list", tmp_path / "list"))
    assert "No such file" in refusal(*job("--list", tmp_path / "none"))
    assert "no files" in refusal(*job("--list", "-"), input="\n")


def test_namesakes_keep_their_files_from_run_to_run(photos, tmp_path):
    names = [b"\xff.jpg", b"\xfe.jpg", b"A.JPG", ("é" * 125 + ".jpg").encode(), b'"\n.jpg']
    others = [shutil.copy(PHOTO, photos / os.fsdecode(name)) for name in names]
    succeed(*job(photos / "trip/a.jpg", "-o", f"{tmp_path}/out/"))
    for summary in ("6 encoded", "7 finished before"):
        assert summary in succeed(
            *job(photos / "a.jpg", *others, photos / "trip/a.jpg", "-o", tmp_path / "out")
        )
    assert len({entry["output"].lower() for entry in manifest_of(tmp_path / "out")}) == 7
    assert error(np.load(tmp_path / "out/a.jpg.npy"), encode(MODEL, photos / "trip/a.jpg")) < 1e-5


def test_a_changed_input_or_a_lost_output_is_encoded_again(photos, tmp_path):
    out = tmp_path / "out"
    succeed(*job(photos, "-o", out))
    shutil.copy(INPUTS / "wide.png", photos / "a.jpg")
    (out / "a.png.npy").unlink()
    assert "1 finished before" in succeed(*job(photos, "-o", out))
    assert error(np.load(out / "a.jpg.npy"), encode(MODEL, photos / "a.jpg")) < 1e-5
    assert (out / "a.png.npy").exists()


def test_a_killed_run_resumes(tmp_path):
    (tmp_path / "in").mkdir()
    for index in range(300):
        (tmp_path / f"in/{index}.jpg").symlink_to(PHOTO)
    out, words = tmp_path / "out", job(tmp_path / "in", "-o", tmp_path / "out")
    with subprocess.Popen([PERCEPTA, *words], stdout=subprocess.DEVNULL) as process:
        while len(list(out.glob("*.npy"))) < 10:
            assert process.poll() is None
            time.sleep(0.002)
        process.send_signal(signal.SIGSTOP)
        try:
            assert "another run" in refusal(*words)
        finally:
            process.kill()
    finished = {
        entry["output"]: (out / entry["output"]).stat().st_ino for entry in manifest_of(out)
    }
    assert 0 < len(finished) < 300
    with (out / "manifest.jsonl").open("a") as manifest:
        manifest.write('{"input":"/cut sho')
    (out / ".percepta-0.tmp").write_text("half")
    assert f"{len(finished)} finished before" in succeed(*words)
    assert len(manifest_of(out)) == 300 and len(list(out.iterdir())) == 302
    assert all((out / name).stat().st_ino == inode for name, inode in finished.items())
    wanted = encode(MODEL, PHOTO)
    assert all(error(np.load(path), wanted) < 1e-5 for path in out.glob("*.npy"))


def test_a_resume_needs_the_same_model_and_options(photos, tmp_path):
    keys, tensors = read_gguf(MODEL)
    model = write_gguf(tmp_path / "m.gguf", keys, tensors)
    words = [photos, "-o", tmp_path / "out"]
    succeed(*job(*words, model=model))
    assert "3 finished" in succeed(*job(*words, model=shutil.copy(model, tmp_path / "moved")))
    assert "background" in refusal(*job(*words, "--background", "black", model=model))
    assert "format" in refusal(*job(*words, "--format", "safetensors", model=model))
    tensors["v.blk.1.attn_q.weight"][17, 3] += 0.01
    assert "another model" in refusal(*job(*words, model=write_gguf(model, keys, tensors)))
