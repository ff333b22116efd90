"""What was written against, or stored by, an earlier release still works."""

import json
import os
import shutil
import subprocess

import numpy as np
import pytest
from support import (
    BUILD,
    CASES,
    CMAKE_CACHE,
    FIXTURES,
    INPUTS,
    IS_SANITIZED,
    PHOTO,
    encode,
    error,
    first_release,
    model_of,
    refusal,
    succeed,
    two_towers,
)
from test_jobs import job, manifest_of


@pytest.mark.skipif(IS_SANITIZED, reason="only a sanitized program can load this library")
def test_the_first_releases_examples_and_headers_run_on_this_library(tmp_path):
    first_release(tmp_path)
    libraries = f"{BUILD}:{CMAKE_CACHE.get('CMAKE_BUILD_RPATH', BUILD)}"
    flags = ["-Iinclude", f"-L{BUILD}", f"-Wl,-rpath,{libraries}", "-lpercepta"]
    for language, source in [("C", "encode.c"), ("CXX", "prompt.cpp")]:
        compiler, program = CMAKE_CACHE[f"CMAKE_{language}_COMPILER"], source.split(".")[0]
        subprocess.run(
            [compiler, f"examples/{source}", *flags, "-o", program], cwd=tmp_path, check=True
        )
    subprocess.run([tmp_path / "encode", model_of("llava"), PHOTO, tmp_path / "a.npy"], check=True)
    assert np.array_equal(
        np.load(tmp_path / "a.npy"), encode(model_of("llava"), PHOTO, precision="auto")
    )
    prompt = subprocess.check_output([tmp_path / "prompt", model_of("qwen2-vl"), PHOTO], text=True)
    assert prompt.startswith("<|vision_start|>[345 rows")


@pytest.mark.exhaustive
@pytest.mark.parametrize("family", CASES)
def test_fingerprints_never_move(family, tmp_path):
    """A case has one for each model, and for each that pools another."""
    pinned = CASES[family]["fingerprints"]
    found = {}
    for number, words in enumerate({*CASES[family]["models"], *pinned}):
        model, *options = words.split()
        out = tmp_path / str(number)
        path = INPUTS / CASES[family]["inputs"][-1]["input"]
        succeed(*job(path, "-o", f"{out}/", *options, model=FIXTURES / family / model))
        found[words] = json.loads((out / "job.json").read_text())["fingerprint"]
    assert found == pinned, f"a new family's case.json needs the fingerprints {json.dumps(found)}"


def test_a_job_of_the_first_format_resumes(tmp_path):
    out = shutil.copytree(FIXTURES / "job-v1", tmp_path / "out")
    before = manifest_of(out)
    succeed(*job(PHOTO, "-o", out))
    gone, new = manifest_of(out)
    assert gone["stale"] | {"input": gone["input"]} == before[0]
    assert new["output"] == "photo.jpg.2.npy"


def test_a_stored_job_of_two_towers_resumes(tmp_path):
    out = shutil.copytree(FIXTURES / "job-v1-two-towers", tmp_path / "out")
    library = tmp_path / "library"
    library.mkdir()
    manifest = out / "manifest.jsonl"
    manifest.write_text(manifest.read_text().replace('"/library', json.dumps(str(library))[:-1]))
    for entry in manifest_of(out):
        nanoseconds = int(entry["stamp"].split()[1])
        copy = shutil.copy(INPUTS / entry["input"].split("/")[-1], entry["input"])
        os.utime(copy, ns=(nanoseconds, nanoseconds))
    stored = {path: path.read_bytes() for path in out.iterdir()}
    for name in ("small.png", "speech.wav"):
        shutil.copy(INPUTS / name, library / f"new-{name}")

    said = succeed(*job(library, "-o", out, model=two_towers(tmp_path)))
    assert "2 encoded" in said and "2 finished before" in said
    assert all(path.read_bytes().startswith(before) for path, before in stored.items())
    for name in ("small.png", "speech.wav"):
        assert error(np.load(out / f"new-{name}.npy"), np.load(out / f"{name}.npy")) < 1e-5

    retrained = two_towers(tmp_path, lambda tensors: tensors["a.post_ln.bias"].fill(1))
    assert "another model" in refusal(*job(library, "-o", out, model=retrained))


def test_a_job_also_knows_each_tower_apart(tmp_path):
    """So that a tower which the model's fingerprint leaves out cannot change unnoticed."""
    words = job(PHOTO, "-o", f"{tmp_path}/out/", model=two_towers(tmp_path))
    succeed(*words)
    path = tmp_path / "out/job.json"
    settings = json.loads(path.read_text())
    picture, sound = settings["towers"]["picture"], settings["towers"]["sound"]
    path.write_text(json.dumps(settings | {"towers": {"sound": sound}}))
    assert "1 finished before" in succeed(*words)
    path.write_text(json.dumps(settings | {"towers": {"sound": picture}}))
    assert "another model" in refusal(*words)
