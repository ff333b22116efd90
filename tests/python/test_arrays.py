"""Many inputs into one array, with its list."""

import os
import shutil
import subprocess
import time

import numpy as np
import pytest
from libraries import MODEL, indexing, lines_of, write_photos
from support import PERCEPTA, PHOTO, encode, refusal, run, succeed, with_text


@pytest.fixture
def photos(tmp_path):
    return write_photos(tmp_path / "photos")


def assert_holds(array, paths):
    assert [line["input"] for line in lines_of(array.with_suffix(".jsonl"))] == [*map(str, paths)]
    wanted = np.concatenate([encode(MODEL, path, "--pool") for path in paths])
    assert np.array_equal(np.load(array), wanted)


def test_line_i_names_row_i_whatever_else_the_folder_holds(photos):
    folder, array = photos[0].parent, photos[0].parent / "all.npy"
    (folder / "0001.xmp").write_text("a sidecar")
    (folder / "0002.jpg").write_bytes(PHOTO.read_bytes()[:9000])
    for summary in ("5 encoded", "0 encoded"):
        result = run(*indexing(folder, "-o", array))
        assert result.returncode == 1 and summary in result.stdout and "1 failed" in result.stdout
        assert_holds(array, photos)
    assert len(list((folder / "all.npy.job").iterdir())) == 3


def test_changes_to_the_library(photos, tmp_path):
    folder, array = photos[0].parent, tmp_path / "all.npy"
    words = indexing(folder, "-o", array)
    succeed(*words)
    shutil.copy(PHOTO, photos[1])
    away = photos[2].rename(tmp_path / "away.png")
    (folder / "moved").mkdir()
    moved = photos[3].rename(folder / "moved" / photos[3].name)
    assert "1 encoded" in succeed(*words)
    assert_holds(array, [photos[0], photos[1], photos[4], moved])

    away.rename(photos[2])
    assert "0 encoded" in succeed(*words)
    assert_holds(array, [*photos[:3], photos[4], moved])

    photos[0].unlink()
    succeed(*words, "--prune")
    assert_holds(array, [*photos[1:3], photos[4], moved])
    (store,) = (tmp_path / "all.npy.job").glob("*.f32")
    assert store.stat().st_size == np.load(array).nbytes


def test_lost_files_are_made_again(photos, tmp_path):
    array = tmp_path / "all.npy"
    words = indexing(photos[0].parent, "-o", array)
    succeed(*words)
    array.unlink()
    assert "0 encoded" in succeed(*words)
    (store,) = (tmp_path / "all.npy.job").glob("*.f32")
    os.truncate(store, store.stat().st_size // 2)
    assert "3 encoded" in succeed(*words)
    assert_holds(array, photos)
    shutil.rmtree(tmp_path / "all.npy.job")
    assert "5 encoded" in succeed(*words)
    assert_holds(array, photos)


def test_a_run_that_is_killed_again_and_again(tmp_path):
    folder = write_photos(tmp_path / "photos", 300)[0].parent
    succeed(*indexing(folder, "-o", tmp_path / "whole.npy"))
    words = indexing(folder, "-o", tmp_path / "all.npy")
    manifest = tmp_path / "all.npy.job/manifest.jsonl"
    for lines in (1, 80, 200):
        with subprocess.Popen([PERCEPTA, *map(str, words)], stdout=subprocess.DEVNULL) as process:
            while process.poll() is None and not (
                manifest.exists() and manifest.read_bytes().count(b"\n") >= lines
            ):
                time.sleep(0.001)
            process.kill()
    assert " 0 finished before" not in succeed(*words)
    for ending in (".npy", ".jsonl"):
        whole, resumed = (tmp_path / (name + ending) for name in ("whole", "all"))
        assert resumed.read_bytes() == whole.read_bytes()


def test_one_more_input_joins_the_array_and_nothing_else_replaces_it(photos, tmp_path):
    array = tmp_path / "all.npy"
    succeed(*indexing(*photos[:2], "-o", array))
    succeed(*indexing(photos[2], "-o", array))
    shutil.rmtree(tmp_path / "all.npy.job")
    for words in (["--text", "a cat"], [photos[3]]):
        assert "remove both" in refusal(*indexing(*words, "-o", array), status=2)
    assert_holds(array, photos[:3])


def test_when_no_input_is_left(tmp_path):
    (photo,), array = write_photos(tmp_path / "photos", 1), tmp_path / "all.npy"
    succeed(*indexing(photo.parent, "-o", array))
    photo.write_text("spoilt")
    assert "left as it was" in run(*indexing(photo.parent, "-o", array)).stderr and array.exists()
    run(*indexing(photo.parent, "-o", array, "--prune"))
    assert not array.exists() and not array.with_suffix(".jsonl").exists()


def test_what_is_refused_loses_nothing(photos, tmp_path):
    folder, array = photos[0].parent, tmp_path / "all.npy"
    succeed(*indexing(folder, "-o", array))
    assert "another model" in refusal(*indexing(folder, "-o", array, model=with_text("clip")))
    assert "normalize" in refusal(*indexing(folder, "-o", array, "--normalize"))
    assert "format" in refusal(*indexing(folder, "-o", tmp_path / "all.npy.job"))
    assert "--pool" in refusal("encode", "-m", MODEL, folder, "-o", array, status=2)
    assert_holds(array, photos)
    (tmp_path / "mine.jsonl").write_text('{"caption": "mine"}\n')
    assert "would replace" in refusal(*indexing(folder, "-o", tmp_path / "mine.npy"), status=2)
    assert lines_of(tmp_path / "mine.jsonl") == [{"caption": "mine"}]


@pytest.mark.parametrize("state", ["missing", "empty", "not named"])
def test_pruning_loses_nothing_of_a_folder_that_is_not_mounted(state, photos, tmp_path):
    disk, array = tmp_path / "disk", tmp_path / "all.npy"
    disk.mkdir()
    shutil.copy(PHOTO, disk)
    words = indexing(photos[0].parent, disk, "-o", array)
    succeed(*words)
    disk.rename(tmp_path / "unmounted")
    if state == "empty":
        disk.mkdir()
    run(*(word for word in words if word != disk or state != "not named"), "--prune")
    assert len(np.load(array)) == (5 if state == "not named" else 6)
    (tmp_path / "unmounted").rename(disk)
    assert "0 encoded" in succeed(*words)
    assert_holds(array, [*photos, disk / PHOTO.name])
