"""A run is killed, or finds the disk full, at each of its writes in turn."""

import itertools
import shutil
import signal

import pytest
from libraries import assert_holds, hits_of, indexing, write_photos
from releases import restore
from support import BUILD, IS_SANITIZED, PHOTO, run, succeed
from test_releases import STORED, rows_in

pytestmark = [
    pytest.mark.skipif(IS_SANITIZED, reason="a sanitizer's library must be the first to be loaded"),
    pytest.mark.parametrize("fault", ["KILL_AT", "FULL_AT"]),
]


def stops(fault, words, folder):
    """Yields after each way in which the run can stop, with the folder restored before each."""
    pristine = shutil.copytree(folder, folder.with_name("pristine"))
    for number in itertools.count(1):
        result = run(*words, env={"LD_PRELOAD": BUILD / "libfailing_writes.so", fault: number})
        if result.returncode == 0:
            assert number > 4, "the run's writes are not intercepted"
            return
        if fault == "KILL_AT":
            assert result.returncode == -signal.SIGKILL, result.stderr
        else:
            assert result.returncode == 1 and "No space left" in result.stderr.splitlines()[-1]
        yield
        shutil.rmtree(folder)
        shutil.copytree(pristine, folder)


@pytest.mark.parametrize("name", [*STORED, "all.npy without its job"])
def test_a_migration_loses_nothing(name, fault, tmp_path):
    output, library, words = restore(name.split()[0], tmp_path)
    words += ["--precision", "f32"]
    if "without" in name:
        shutil.rmtree(output.with_suffix(".npy.job"))
    right = rows_in(output)
    if name == "rows":
        del right[str(library / "clip.mkv")]
    for _ in stops(fault, words, output if name.startswith("job") else output.parent):
        if output.suffix == ".npy":
            assert len(hits_of(output, "a cat")) == 3
        said = succeed(*words)
        assert " 0 encoded in" in said or (name == "rows" and " 1 encoded in" in said)
        assert right.items() <= rows_in(output).items()
        assert not list(tmp_path.rglob(".percepta-*"))


@pytest.mark.parametrize("name", ["all.npy", "rows"])
def test_a_run_that_renames_encodes_and_prunes_can_be_searched_and_resumed(name, fault, tmp_path):
    photos = write_photos(tmp_path / "photos")
    (tmp_path / "index").mkdir()
    output = tmp_path / "index" / name
    words = indexing(tmp_path / "photos", "-o", output, "--prune")
    succeed(*words)
    photos.pop(0).unlink()
    photos[0] = photos[0].rename(photos[0].with_name("renamed.png"))
    shutil.copy(PHOTO, photos[1])
    for _ in stops(fault, words, output.parent):
        assert hits_of(output, "--like", photos[3])[0]["input"] == str(photos[3])
        said = succeed(*words)
        assert " 0 encoded in" in said or " 1 encoded in" in said
        assert_holds(output, photos)


def test_a_first_run_can_be_searched_from_its_first_vector_on(fault, tmp_path):
    photos = write_photos(tmp_path / "photos", 3)
    (tmp_path / "index").mkdir()
    array, counts = tmp_path / "index/all.npy", []
    words = indexing(tmp_path / "photos", "-o", array)
    for _ in stops(fault, words, array.parent):
        counts.append(len(run("search", array, "a cat").stdout.splitlines()))
        assert f" {3 - counts[-1]} encoded in" in succeed(*words)
        assert_holds(array, photos)
    assert counts == sorted(counts) and set(counts) == {0, 1, 2, 3}
