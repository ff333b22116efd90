"""Inputs are known by their content, wherever they and their index are moved or copied."""

import os
import shutil

import pytest
from libraries import assert_holds, files_in, hits_of, indexing, write_photos
from PIL import Image
from support import BUILD, IS_SANITIZED, PHOTO, succeed

pytestmark = pytest.mark.parametrize("name", ["all.npy", "rows"])


@pytest.fixture
def disk(name, tmp_path):
    """A library with its index beside it."""
    (tmp_path / "disk").mkdir()
    write_photos(tmp_path / "disk/photos")
    succeed(*indexing("photos", "-o", name), cwd=tmp_path / "disk")
    return tmp_path / "disk"


def photos_in(folder):
    return sorted(path for path in folder.rglob("*") if path.is_file())


def found_in(index):
    return sorted(hit["input"] for hit in hits_of(index, "a cat", "-k", 99))


@pytest.mark.parametrize("way", ["copied", "moved"])
def test_a_library_that_goes_with_its_index(way, name, disk, tmp_path):
    other = tmp_path / "other"
    if way == "copied":
        shutil.copytree(disk, other, copy_function=shutil.copyfile)
    else:
        disk.rename(other)
    before = files_in(tmp_path)
    assert found_in(other / name) == [*map(str, photos_in(other / "photos"))]
    assert files_in(tmp_path) == before
    (other / "photos/0000.png").unlink()
    assert "0 encoded in" in succeed(*indexing(other / "photos", "-o", other / name))
    assert_holds(other / name, photos_in(other / "photos"))


def test_an_index_that_moves_alone_keeps_its_library(name, disk, tmp_path):
    """Another library with the same names lies beside its new place."""
    other = tmp_path / "other"
    shutil.copytree(disk, other)
    for path in photos_in(other / "photos"):
        Image.open(path).rotate(180).save(path)
    wanted = photos_in(disk / "photos")
    assert "0 encoded in" in succeed(*indexing(wanted[0], "-o", other / name))
    assert_holds(other / name, wanted)


def test_a_copy_of_the_library_takes_the_originals_place(name, disk, tmp_path):
    copy = shutil.copytree(disk / "photos", tmp_path / "copy")
    (copy / "0000.png").unlink()
    assert "0 encoded in" in succeed(*indexing(copy, "-o", disk / name))
    assert_holds(disk / name, [disk / "photos/0000.png", *photos_in(copy)])


def test_copies_have_rows_of_their_own_and_are_found_once(name, disk):
    folder = disk / "photos"
    shutil.copytree(folder, disk / "album")
    for number in range(2):
        shutil.copy(PHOTO, disk / f"album/new-{number}.jpg")
    said = succeed(*indexing(folder, disk / "album", "-o", disk / name))
    assert "1 encoded in" in said and "6 copied" in said
    assert_holds(disk / name, [*photos_in(folder), *photos_in(disk / "album")])
    assert len(found_in(disk / name)) == 6


def test_files_that_are_renamed_in_a_ring(name, disk):
    paths = photos_in(disk / "photos")
    spare = paths[0].with_name("renamed.png")
    for path, following in zip(paths[::-1], [spare, *paths[:0:-1]], strict=True):
        path.rename(following)
    spare.rename(paths[0])
    paths[2] = paths[2].rename(spare)
    assert "0 encoded in" in succeed(*indexing(disk / "photos", "-o", disk / name, "--prune"))
    assert_holds(disk / name, paths)
    if name == "rows":
        assert {path.name for path in (disk / name).glob("*.npy")} == {
            f"{p.name}.npy" for p in paths
        }


@pytest.mark.parametrize("is_named", [True, False])
def test_a_swap_and_an_edit_that_keep_size_and_time(is_named, name, tmp_path):
    folder, output = tmp_path / "photos", tmp_path / name
    folder.mkdir()
    paths = [folder / f"{colour}.bmp" for colour in ("red", "green", "blue", "white")]

    def paint(path, colour):
        Image.new("RGB", (30, 30), colour).save(path)
        os.utime(path, (0, 0))

    for path in paths:
        paint(path, path.stem)
    succeed(*indexing(folder, "-o", output))
    paths[0].rename(tmp_path / "spare")
    paths[1].rename(paths[0])
    (tmp_path / "spare").rename(paths[1])
    paint(paths[2], "yellow")
    said = succeed(*indexing(folder if is_named else paths[3], "-o", output))
    assert f"{int(is_named)} encoded in" in said
    assert_holds(output, paths if is_named else paths[3:])


@pytest.mark.skipif(IS_SANITIZED, reason="a sanitizer's library must be the first to be loaded")
def test_a_new_file_is_opened_once_and_a_finished_one_not_at_all(name, disk, tmp_path):
    trace = {"LD_PRELOAD": BUILD / "libfailing_writes.so", "TRACE_OPENS": tmp_path / "opens"}
    succeed(*indexing(disk / "photos", "-o", disk / name))  # The stamps are sure by now.
    new = shutil.copy(PHOTO, disk / "photos")
    succeed(*indexing(disk / "photos", "-o", disk / name), env=trace)
    opened = (tmp_path / "opens").read_text().splitlines()
    assert [path for path in opened if path.startswith(f"{disk}/photos/")] == [str(new)]
