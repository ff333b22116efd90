"""A run is killed, or finds the disk full, at each of its writes in turn.

The command makes the run that stops. The Python module, which starts far sooner, resumes it.
"""

import itertools
import shutil
import signal

import percepta
import pytest
from libraries import MODEL, assert_holds, indexing, write_photos
from releases import options_of, restore
from support import BUILD, PHOTO, run, succeed
from test_releases import STORED, rows_in

pytestmark = [
    pytest.mark.filterwarnings("ignore::percepta.PerceptaWarning"),
    pytest.mark.parametrize("fault", ["KILL_AT", "FULL_AT"]),
]


@pytest.fixture(scope="module")
def indexer():
    return percepta.Encoder(MODEL, precision="f32", pool=True)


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
    encoder = percepta.Encoder(words[2], precision="f32", **options_of(name.split()[0]))
    for _ in stops(fault, words, output if name.startswith("job") else output.parent):
        if output.suffix == ".npy":
            assert len(percepta.Index(output, encoder).search("a cat")) == 3
        summary = encoder.encode_files(library, output)
        assert not summary.failed and summary.encoded <= (name == "rows")
        assert right.items() <= rows_in(output).items()
        assert not list(tmp_path.rglob(".percepta-*"))


@pytest.mark.parametrize("name", ["all.npy", "rows"])
def test_a_run_that_renames_encodes_and_prunes_can_be_searched_and_resumed(
    name, fault, indexer, tmp_path
):
    photos = write_photos(tmp_path / "photos")
    (tmp_path / "index").mkdir()
    output = tmp_path / "index" / name
    words = indexing(tmp_path / "photos", "-o", output, "--prune")
    succeed(*words)
    photos.pop(0).unlink()
    photos[0] = photos[0].rename(photos[0].with_name("renamed.png"))
    shutil.copy(PHOTO, photos[1])
    for _ in stops(fault, words, output.parent):
        assert percepta.Index(output, indexer).search(like=photos[3])[0].input == str(photos[3])
        summary = indexer.encode_files(tmp_path / "photos", output, prune=True)
        assert not summary.failed and summary.encoded <= 1
        assert_holds(output, photos)


def test_a_first_run_can_be_searched_from_its_first_vector_on(fault, indexer, tmp_path):
    photos = write_photos(tmp_path / "photos", 3)
    (tmp_path / "index").mkdir()
    array, counts = tmp_path / "index/all.npy", []
    words = indexing(tmp_path / "photos", "-o", array)
    for _ in stops(fault, words, array.parent):
        counts.append(len(run("search", array, "a cat").stdout.splitlines()))
        assert indexer.encode_files(tmp_path / "photos", array).encoded == 3 - counts[-1]
        assert_holds(array, photos)
    assert counts == sorted(counts) and set(counts) == {0, 1, 2, 3}
