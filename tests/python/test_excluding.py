"""What a job leaves out: bins, and the user's patterns."""

import shutil

import pytest
from libraries import assert_holds, indexing, lines_of, write_photos
from support import refusal, succeed

PLACES = ["a.png", "private/b.png", "trip/private/c.png", "trip/d.tmp.png", "[2020]/e.png"]


@pytest.fixture
def library(tmp_path):
    for source, place in zip(write_photos(tmp_path / "made"), PLACES, strict=True):
        (tmp_path / "photos" / place).parent.mkdir(parents=True, exist_ok=True)
        source.rename(tmp_path / "photos" / place)
    return tmp_path / "photos"


def letters_in(array):
    lines = lines_of(array.with_suffix(".jsonl"))
    return "".join(sorted(line["input"].rpartition("/")[2][0] for line in lines))


@pytest.mark.parametrize(
    ("pattern", "left"),
    [
        ("private", "ade"),
        ("private/", "ade"),
        ("./private", "acde"),
        ("trip/private", "abde"),
        ("photos/trip", "abe"),
        ("trip/*", "abe"),
        ("*.tmp.png", "abce"),
        ("[2020]", "abcd"),
        ("photos", "abcde"),
        ("ABSOLUTE", "acde"),
    ],
)
def test_a_pattern_holds_in_later_runs_and_in_another_place(pattern, left, library, tmp_path):
    pattern = library / "private" if pattern == "ABSOLUTE" else pattern
    succeed(*indexing("--exclude", pattern, "photos", "-o", "all.npy"), cwd=tmp_path)
    assert letters_in(tmp_path / "all.npy") == left
    library.rename(tmp_path / "pictures")
    assert "0 encoded" in succeed(*indexing("pictures", "-o", "all.npy"), cwd=tmp_path)
    assert letters_in(tmp_path / "all.npy") == left


def test_a_private_folder_is_taken_out_and_put_back(library, tmp_path):
    array = tmp_path / "all.npy"
    words = indexing(library, "-o", array)
    succeed(*words)
    succeed(*words, "--exclude", "private")
    succeed(*words, "--exclude", "*.tmp.png")
    assert letters_in(array) == "ae"
    assert "0 encoded" in succeed(*words, "--reset-exclude")
    assert_holds(array, [library / place for place in PLACES])

    succeed(*words, "--exclude", "private", "--prune")
    assert "b.png" not in (tmp_path / "all.npy.job/manifest.jsonl").read_text()
    shutil.rmtree(tmp_path / "all.npy.job")
    assert "0 encoded" in succeed(*words) and letters_in(array) == "ade"
    succeed(*words, "--exclude", "*")
    assert not array.exists()
    assert "not a valid pattern" in refusal(*words, "--exclude", "", status=2)


def test_listed_files_are_excluded_too(library, tmp_path):
    listed = "".join(f"{library / place}\n" for place in PLACES)
    words = indexing("--list", "-", "-o", tmp_path / "all.npy", "--exclude", "trip/private")
    assert "2 excluded" in succeed(*words, "--exclude", "[[]*", input=listed)
    assert letters_in(tmp_path / "all.npy") == "abd"


@pytest.mark.parametrize("name", ["#recycle", "@eaDir", "$RECYCLE.BIN", "@Recycle", "__MACOSX"])
def test_a_bin_is_skipped_unless_it_is_given(name, library, tmp_path):
    array = tmp_path / "all.npy"
    (library / "trip").rename(library / name)
    assert "3 encoded" in succeed(*indexing(library, "-o", array))
    assert "2 encoded" in succeed(*indexing(library / name, "-o", array))
