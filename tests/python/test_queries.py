"""What a search can ask for, and how its results are shown."""

import os
import re
import shutil
import subprocess
import time
from datetime import datetime
from pathlib import Path

import numpy as np
import pytest
from documents import COLOURED_PAGES, write_pdf
from libraries import MODEL, clip_of, hits_of, indexing, write_photos
from PIL import ExifTags, Image
from support import PERCEPTA, encode, encode_texts, run, succeed, unit


def names_of(hits):
    return sorted(Path(hit["input"]).name for hit in hits)


def save_as_taken(source, path, moment):
    exif = Image.Exif()
    exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal] = moment
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.open(source).save(path, exif=exif)


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    """Its files were all copied in 2024, which is the date of those that record none."""
    root = tmp_path_factory.mktemp("library")
    photos, files = write_photos(root / "sources", 8), root / "files"
    save_as_taken(photos[0], files / "2019/june.jpg", "2019:06:30 23:59:59")
    save_as_taken(photos[1], files / "2019/trip/july.jpg", "2019:07:01 00:00:00")
    save_as_taken(photos[2], files / "2019b/no-clock.jpg", "0000:00:00 00:00:00")
    write_pdf(files / "letter.pdf", COLOURED_PAGES)
    clip_of(photos[3:6], files / "clip.mkv", "-metadata", "creation_time=2021-03-04T12:00:00Z")
    for path in files.rglob("*"):
        os.utime(path, (datetime(2024, 5, 6, 12).timestamp(),) * 2)
    for output in ("all.npy", "job/"):
        succeed(*indexing(files, "-o", f"{root}/{output}", "--fps", 1))
    return root


@pytest.mark.parametrize("index", ["all.npy", "job"])
def test_filters(library, index):
    def found(*words):
        return names_of(hits_of(library / index, "a cat", *words))

    assert found("--under", "2019") == ["july.jpg", "june.jpg"]
    assert (
        found("--under", library / "files/2019/trip/")
        == found("--under", "2019/trip")
        == ["july.jpg"]
    )
    assert found("--kind", "video") == ["clip.mkv"] and found("--kind", "document") == [
        "letter.pdf"
    ]
    assert found("--kind", "picture") == ["july.jpg", "june.jpg", "no-clock.jpg"]
    assert found("--until", "2019-06") == found("--until", "2019-06-30") == ["june.jpg"]
    assert found("--since", "2019-07", "--until", "2021") == ["clip.mkv", "july.jpg"]
    assert found("--since", "2024-05-06") == ["letter.pdf", "no-clock.jpg"]
    assert found("--since", "2019", "--under", "2019", "-k", 1) in (["july.jpg"], ["june.jpg"])
    assert found("--kind", "sound") == []


def test_filters_that_make_no_sense_are_refused(library):
    for words, cause in [
        (["--under", "2018"], "has no file in that folder"),
        (["--kind", "photo"], "picture or"),
        (["--since", "30/06/2019"], "2019-06-30"),
        (["--until", "2019-13"], "2019-06-30"),
        (["--since", "2020", "--until", "2019"], "later than"),
    ]:
        result = run("search", library / "all.npy", "a cat", *words)
        assert result.returncode != 0 and cause in result.stderr and not result.stdout


def test_each_term_counts_by_how_much_it_tells_the_files_apart(tmp_path):
    photos = write_photos(tmp_path / "photos", 20)
    succeed(*indexing(tmp_path / "photos", "-o", tmp_path / "all.npy"))
    rows = unit(np.load(tmp_path / "all.npy"))
    cat, dog = unit(encode_texts(MODEL, ["a cat", "a dog"], "--pool"))
    like = unit(encode(MODEL, photos[4], "--pool"))[0]

    def standing(vector):
        return rows @ vector / np.std(rows @ vector)

    for words, scores in [
        (["--like", photos[4]], standing(cat) + standing(like)),
        (["--not", "a dog"], standing(cat) - standing(dog) / 2),
    ]:
        hits = hits_of(tmp_path / "all.npy", "a cat", *words)
        assert [hit["row"] for hit in hits] == list(np.argsort(-scores)[:10])
        assert "logit" not in hits[0]


def test_several_moments_of_a_clip_and_unchanged_frames_once(tmp_path):
    wanted = write_photos(tmp_path / "photos", 1)[0]
    Image.new("RGB", (32, 32), "blue").save(other := tmp_path / "other.png")
    frames = [other, wanted, wanted, wanted, other, other, wanted, other]
    (tmp_path / "clips").mkdir()
    clip = clip_of(frames, tmp_path / "clips/clip.mkv", seconds_each=151)
    succeed(*indexing(clip.parent, "-o", tmp_path / "all.npy", "--fps", 1 / 151))
    (hit,) = hits_of(tmp_path / "all.npy", "--like", wanted)
    assert [moment["time"] for moment in hit["moments"]] == [151, 906]
    assert succeed("search", tmp_path / "all.npy", "--like", wanted).endswith("at 2:31, 15:06\n")


def test_copies_and_live_photos_take_one_place(tmp_path):
    photos = write_photos(tmp_path / "photos", 3)
    shutil.copy(photos[0], tmp_path / "photos/copy.png")
    clip_of([photos[1]] * 3, photos[1].with_suffix(".mkv"))
    clip_of([photos[2]] * 20, photos[2].with_suffix(".mkv"))  # This one is too long to be live.
    succeed(*indexing(tmp_path / "photos", "-o", tmp_path / "all.npy"))
    names = names_of(hits_of(tmp_path / "all.npy", "a cat"))
    assert [name.split(".")[0].replace("copy", "0000") for name in names] in (
        ["0000", "0001", "0002", "0002"],
        ["0001", "0002", "0002", "0000"],
    )
    assert len(hits_of(tmp_path / "all.npy", "a cat", "--kind", "video")) == 2


def test_paths_suit_xargs(tmp_path):
    names = ["a b.png", "it's.png", "-n.png", "two\nlines.png", os.fsdecode(b"\xff.png")]
    for photo, name in zip(write_photos(tmp_path / "photos", 5), names, strict=True):
        photo.rename(photo.with_name(name))
    succeed(*indexing(tmp_path / "photos", "-o", tmp_path / "all.npy"))
    search = [PERCEPTA, "search", tmp_path / "all.npy", "a cat"]
    paths = subprocess.check_output([*search, "--paths", "-0"]).split(b"\0")
    assert sorted(paths) == [b"", *sorted(map(os.fsencode, (tmp_path / "photos").iterdir()))]
    result = subprocess.run([*search, "--paths"], capture_output=True)
    assert result.stdout.split(b"\n") == [path for path in paths if b"\n" not in path]
    assert result.returncode == 1 and b"pass -0" in result.stderr


def test_the_contact_sheet_shows_each_hit_at_its_moment(tmp_path):
    (files := tmp_path / "files").mkdir()
    for name in ("red", "lime", "blue", "yellow"):
        Image.new("RGB", (64, 64), name).save(tmp_path / f"{name}.png")
    shutil.copy(tmp_path / "red.png", files)
    shutil.copy(tmp_path / "yellow.png", files / "gone.png")
    clip_of([tmp_path / "lime.png", tmp_path / "blue.png"], files / "clip.mkv", seconds_each=5)
    succeed(*indexing(files, "-o", tmp_path / "all.npy", "--fps", 0.2))
    (files / "gone.png").unlink()
    search = ["search", tmp_path / "all.npy", "--like", tmp_path / "blue.png", "--picture"]
    result = run(*search, tmp_path / "sheet.png")
    assert result.returncode == 0 and "gone.png" in result.stderr
    pixels = np.asarray(Image.open(tmp_path / "sheet.png").convert("RGB")).reshape(-1, 3)
    shown = {
        colour
        for colour in [(255, 0, 0), (0, 255, 0), (0, 0, 255), (255, 255, 0)]
        if (pixels == colour).all(1).sum() > 1000
    }
    assert shown == {(255, 0, 0), (0, 0, 255)}
    assert "would destroy" in run(*search, files / "red.png").stderr
    assert (files / "red.png").read_bytes() == (tmp_path / "red.png").read_bytes()


@pytest.mark.exhaustive
def test_a_long_job_shows_the_time_that_is_left(tmp_path):
    """The job is held up for as long as its reports are not read."""
    write_photos(tmp_path / "photos", 600)
    command = [PERCEPTA, *indexing(tmp_path / "photos", "-o", tmp_path / "all.npy", "--json")]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as job:
        job.stdout.readline()
        time.sleep(10)
        progress = job.communicate()[1].decode()
    assert re.search(r"\d+ of 600, [\d.]+ a second, \d+:\d\d left", progress), progress
