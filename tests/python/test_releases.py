"""What was written against, or stored by, an earlier release still works."""

import shutil
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest
from libraries import files_in, hits_of, lines_of
from releases import restore
from support import (
    BUILD,
    CMAKE_CACHE,
    FIXTURES,
    INPUTS,
    IS_SANITIZED,
    PHOTO,
    encode,
    first_release,
    model_of,
    refusal,
    succeed,
    two_towers,
    with_text,
)
from test_jobs import job, manifest_of


@pytest.mark.skipif(IS_SANITIZED, reason="only a sanitized program can load this library")
def test_the_first_releases_examples_and_headers_run_on_this_library(tmp_path):
    first_release(tmp_path)
    libraries = f"{BUILD}:{CMAKE_CACHE.get('CMAKE_BUILD_RPATH', BUILD)}"
    if pdfium := CMAKE_CACHE["PERCEPTA_PDFIUM"]:
        libraries += f":{Path(pdfium).parent}"
    flags = ["-Iinclude", f"-L{BUILD}", f"-Wl,-rpath,{libraries},-rpath-link,{libraries}"]
    for language, source in [("C", "encode.c"), ("CXX", "prompt.cpp")]:
        compiler, program = CMAKE_CACHE[f"CMAKE_{language}_COMPILER"], source.split(".")[0]
        subprocess.run(
            [compiler, f"examples/{source}", *flags, "-lpercepta", "-o", program],
            cwd=tmp_path,
            check=True,
        )
    subprocess.run([tmp_path / "encode", model_of("llava"), PHOTO, tmp_path / "a.npy"], check=True)
    assert np.array_equal(
        np.load(tmp_path / "a.npy"), encode(model_of("llava"), PHOTO, precision="auto")
    )
    prompt = subprocess.check_output([tmp_path / "prompt", model_of("qwen2-vl"), PHOTO], text=True)
    assert prompt.startswith("<|vision_start|>[345 rows")


STORED = ["job-v1", "job-v1-two-towers", "all.npy", "rows"]


def rows_in(output):
    """Each current input's rows, read as the manual says and without Percepta."""
    if output.is_dir():
        lines = {line["input"]: line for line in manifest_of(output)}.values()
        return {
            x["input"]: np.load(output / x["output"]).tobytes() for x in lines if "error" not in x
        }
    inputs = np.array([line["input"] for line in lines_of(output.with_suffix(".jsonl"))])
    return {name: np.load(output)[inputs == name].tobytes() for name in inputs}


@pytest.mark.parametrize("name", STORED)
def test_a_stored_job_resumes_with_no_right_row_encoded_again(name, tmp_path):
    output, library, words = restore(name, tmp_path)
    before = rows_in(output)
    wrong = [str(library / "clip.mkv")] * (name == "rows")  # An erratum has Qwen2-VL's clips.
    assert f" {len(wrong)} encoded in" in succeed(*words)
    after = rows_in(output)
    assert after.keys() == before.keys()
    assert all(after[path] == rows for path, rows in before.items() if path not in wrong)

    shutil.copy(INPUTS / "wide.png", library)
    said = succeed(*words)
    assert " 1 encoded in" in said and f" {len(before)} finished before" in said


@pytest.mark.parametrize("name", STORED)
@pytest.mark.parametrize("way", ["copied", "renamed"])
def test_a_stored_job_resumes_in_a_copy_of_its_library(name, way, tmp_path):
    output, library, words = restore(name, tmp_path)
    count, other = len(rows_in(output)), tmp_path / "other"
    if way == "copied":
        shutil.copytree(library, other, copy_function=shutil.copyfile)
    else:
        library.rename(other)
    said = succeed(*(other if word == library else word for word in words))
    assert f" {int(name == 'rows')} encoded in" in said
    assert [path.startswith(f"{other}/") for path in rows_in(output)] == [True] * count


@pytest.mark.parametrize(
    ("name", "words", "wrong"),
    [
        ("glimmer", [], {"wide.png"}),
        ("colours.npy", [], {"adobe.jpg", "hlg.mov"}),
        ("colours.npy", ["--icc", "ignore"], {"hlg.mov"}),
        ("inkling", [], {"rgba.png"}),
        ("inkling", ["--background", "white"], set()),
    ],
)
def test_resuming_puts_the_wrong_rows_right_and_encodes_no_others(name, words, wrong, tmp_path):
    output, library, (*command, _, _, _) = restore(name, tmp_path)
    command += [*words, "--precision", "f32"]
    before = rows_in(output)
    assert f" {len(wrong)} encoded in" in succeed(*command, library, "-o", output)
    after = rows_in(output)
    assert {Path(path).name for path in before if before[path] != after[path]} == wrong
    succeed(*command, library, "-o", fresh := tmp_path / name)
    assert all(after[str(library / file)] == rows_in(fresh)[str(library / file)] for file in wrong)
    assert " 0 encoded in" in succeed(*command, library, "-o", output)


def test_a_stored_job_whose_files_are_gone_keeps_its_rows(tmp_path):
    out = shutil.copytree(FIXTURES / "job-v1", tmp_path / "out")
    (before,) = manifest_of(out)
    succeed(*job(PHOTO, "-o", out, "--prune"))
    gone, new = manifest_of(out)
    assert before.items() <= (gone["stale"] | {"input": gone["input"]}).items()
    assert new["output"] == "photo.jpg.2.npy" and (out / before["output"]).exists()


def test_a_stored_job_refuses_a_model_with_another_tower(tmp_path):
    output, _, words = restore("job-v1-two-towers", tmp_path)
    before = files_in(output)
    two_towers(tmp_path, lambda tensors: tensors["a.post_ln.bias"].fill(1))
    assert "another model" in refusal(*words) and files_in(output) == before


@pytest.mark.parametrize("part", ["all.npy", "all.npy.job"])
def test_a_stored_array_is_searched_and_stays_as_it_is(part, tmp_path):
    output, library, _ = restore("all.npy", tmp_path)
    before = files_in(tmp_path)
    hits = hits_of(output.with_name(part), "--like", library / "small.png")
    assert hits[0]["input"] == str(library / "small.png") and hits[0]["score"] > 0.99999
    assert sorted("time" in hit for hit in hits) == [False, False, True]
    assert "another model" in refusal("search", "-m", with_text("clip"), output, "a cat")
    assert files_in(tmp_path) == before


@pytest.mark.parametrize("loss", ["job", "rows"])
def test_a_stored_array_restores_its_job(loss, tmp_path):
    output, library, words = restore("all.npy", tmp_path)
    before, store = rows_in(output), output.with_suffix(".npy.job") / "rows-a.f32"
    time.sleep(0.03)
    output.touch()
    if loss == "job":
        shutil.rmtree(store.parent)
        assert "normalize" in refusal(*words, "--normalize")
        # The list has no digests, so only its time can show that a file has changed since.
        shutil.copy(PHOTO, library / "small.png")
        del before[str(library / "small.png")]
    else:
        store.write_bytes(bytes(store.stat().st_size))
    assert f" {int(loss == 'job')} encoded in" in succeed(*words, "--precision", "f32")
    assert before.items() <= rows_in(output).items()
