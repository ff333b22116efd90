"""Many inputs into one array, with its list."""

import os
import shutil
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest
from libraries import MODEL, assert_holds, files_in, hits_of, indexing, lines_of, write_photos
from support import PERCEPTA, PHOTO, refusal, run, succeed, with_text


@pytest.fixture
def photos(tmp_path):
    return write_photos(tmp_path / "photos")


def test_line_i_names_row_i_whatever_else_the_folder_holds(photos):
    folder, array = photos[0].parent, photos[0].parent / "all.npy"
    (folder / "0001.xmp").write_text("a sidecar")
    (folder / "0002.jpg").write_bytes(PHOTO.read_bytes()[:9000])
    for status, summary in [(1, "5 encoded"), (0, "0 encoded")]:
        result = run(*indexing(folder, "-o", array))
        assert (
            result.returncode == status and summary in result.stdout and "1 failed" in result.stdout
        )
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
    array.unlink()
    assert "3 encoded" in succeed(*words)
    assert_holds(array, photos)


@pytest.mark.parametrize(
    "loss", ["zeroed", "cut", "no rows", "no job", "cut job.json", "older job"]
)
def test_the_array_restores_what_its_job_has_lost(loss, photos, tmp_path):
    array, job = tmp_path / "all.npy", tmp_path / "all.npy.job"
    succeed(*indexing(*photos[:2], "-o", array))
    older = shutil.copytree(job, tmp_path / "older")
    succeed(*indexing(photos[0].parent, "-o", array))
    (store,) = job.glob("*.f32")
    if loss == "zeroed":
        store.write_bytes(bytes(store.stat().st_size))
    elif loss == "cut":
        os.truncate(store, 200)
    elif loss == "no rows":
        store.unlink()
    elif loss == "cut job.json":
        os.truncate(job / "job.json", 50)
    else:
        shutil.rmtree(job)
    if loss == "older job":
        older.rename(job)
    (tmp_path / "more").mkdir()
    other = shutil.copy(PHOTO, tmp_path / "more")
    assert "1 encoded" in succeed(*indexing(tmp_path / "more", "-o", array))
    assert_holds(array, [*photos, other])
    assert "0 encoded" in succeed(*indexing(photos[0].parent, "-o", array))


def test_rows_that_are_damaged_in_both_places_are_encoded_again(photos, tmp_path):
    array = tmp_path / "all.npy"
    succeed(*indexing(photos[0].parent, "-o", array))
    for path in (array, *(tmp_path / "all.npy.job").glob("*.f32")):
        path.write_bytes(path.read_bytes()[:-8] + bytes(8))
    assert "1 encoded" in succeed(*indexing(photos[0], "-o", array))
    assert_holds(array, photos)


@pytest.mark.parametrize("change", ["swapped", "renamed"])
def test_an_older_list_of_the_same_length_is_noticed(change, photos, tmp_path):
    array, listing = tmp_path / "all.npy", tmp_path / "all.jsonl"
    words = indexing(photos[0].parent, "-o", array)
    succeed(*words)
    older, query = listing.read_bytes(), shutil.copy(photos[4], tmp_path / "query.png")
    moved = photos[4].rename(photos[4].with_name("last.png"))
    if change == "swapped":
        photos[0].rename(photos[4])
        moved = moved.rename(photos[0])
    succeed(*words)
    listing.write_bytes(older)
    result = run("search", array, "--like", query, "-k", 1)
    assert result.stdout.split()[1] == str(moved) and "the job is read instead" in result.stderr
    if change == "swapped":
        away = (tmp_path / "all.npy.job").rename(tmp_path / "away")
        assert "not those that" in refusal("search", array, "--like", query)
        away.rename(tmp_path / "all.npy.job")
    assert "0 encoded" in succeed(*words)
    assert_holds(array, sorted(photos[0].parent.iterdir()))


def test_an_array_without_its_job_is_not_replaced_by_another_models(photos, tmp_path):
    folder, array = photos[0].parent, tmp_path / "all.npy"
    succeed(*indexing(folder, "-o", array))
    shutil.rmtree(tmp_path / "all.npy.job")
    before = files_in(tmp_path)
    assert "another model" in refusal(*indexing(folder, "-o", array, model=with_text("clip")))
    assert "normalize" in refusal(*indexing(folder, "-o", array, "--normalize"))
    assert files_in(tmp_path) == before and not (tmp_path / "all.npy.job").exists()
    np.save(array, np.load(array)[::-1].copy())
    assert "not those that" in refusal(*indexing(folder, "-o", array))
    np.save(array, np.load(array)[1:])
    assert "cannot be imported" in refusal(*indexing(folder, "-o", array))


@pytest.mark.parametrize("has_own_job", [True, False])
def test_a_run_keeps_the_arrays_mode_and_a_link_to_it(has_own_job, photos, tmp_path):
    (tmp_path / "disk").mkdir()
    link, real = tmp_path / "all.npy", tmp_path / "disk/real.npy"
    link.symlink_to(real)
    succeed(*indexing(*photos[:2], "-o", link if has_own_job else real))
    listing = (link if has_own_job else real).with_suffix(".jsonl")
    for path in (real, listing):
        path.chmod(0o600)
    assert "3 encoded" in succeed(*indexing(photos[0].parent, "-o", link))
    assert link.is_symlink() and len(np.load(real)) == len(hits_of(link, "a cat")) == 5
    assert [path.stat().st_mode & 0o777 for path in (real, listing)] == [0o600] * 2


def test_a_run_with_nothing_new_writes_nothing(photos, tmp_path):
    words = indexing(photos[0].parent, "-o", tmp_path / "all.npy")
    time.sleep(0.03)  # A file that has only just been written is read again.
    succeed(*words)
    before = files_in(tmp_path)
    assert "5 finished before" in succeed(*words)
    assert files_in(tmp_path) == before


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
    assert "refuses to overwrite an index" in refusal(
        *indexing("--text", "a", "-o", array), status=2
    )
    for command in ("encode", "bench"):
        assert "an index" in refusal(command, "-m", MODEL, photos[3], "-o", array, status=2)
    succeed(*indexing(photos[3], "-o", array))
    assert_holds(array, photos[:4])


def test_when_no_input_is_left(tmp_path):
    (photo,), array = write_photos(tmp_path / "photos", 1), tmp_path / "all.npy"
    succeed(*indexing(photo.parent, "-o", array))
    photo.write_text("damaged")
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


@pytest.mark.parametrize("way", ["empty folder", "dangling link", "listed", "marker file"])
def test_pruning_loses_nothing_of_a_disk_within_the_library(way, photos, tmp_path):
    folder, array, disk = photos[0].parent, tmp_path / "all.npy", tmp_path / "disk"
    place = {"empty folder": folder / "disk", "dangling link": folder / "disk"}.get(way, disk)
    (place if way == "empty folder" else disk).mkdir()
    if way == "dangling link":
        place.symlink_to(disk)
    held = Path(shutil.copy(PHOTO, place))
    (tmp_path / "list").write_text(f"{held}\n")
    given = {"listed": ["--list", tmp_path / "list"], "marker file": [disk]}.get(way, [])
    words = indexing(folder, *given, "-o", array, "--prune")
    succeed(*words)
    real = place.resolve()
    real.rename(tmp_path / "unmounted")
    if way in ("empty folder", "marker file"):
        real.mkdir()
    if way == "marker file":
        (real / "NOT_MOUNTED.txt").write_text("The disk is not there.")
    assert "1 input in folders that are missing or empty are kept" in run(*words).stderr
    shutil.rmtree(real, ignore_errors=True)
    (tmp_path / "unmounted").rename(real)
    assert "0 encoded" in succeed(*words)
    assert_holds(array, [*photos, held])
