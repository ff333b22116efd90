"""Groups of equal and near-equal files. People delete files on this word."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from documents import COLOURED_PAGES, box, lines, write_pdf
from libraries import clip_of, files_in, indexing, lines_of, write_photos
from PIL import Image, ImageDraw, ImageEnhance
from support import INPUTS, PHOTO, run, succeed


@pytest.fixture
def files(tmp_path):
    (tmp_path / "files").mkdir()
    return tmp_path / "files"


def groups_in(index, *words):
    groups = map(json.loads, succeed("duplicates", index, "--json", *words).splitlines())
    return [
        (group["likeness"], [Path(file["input"]).name for file in group["files"]])
        for group in groups
    ]


def indexed(folder, output="all.npy"):
    succeed(*indexing(folder, "-o", f"{folder.parent}/{output}"))
    return folder.parent / output


@pytest.mark.parametrize("output", ["all.npy", "job/"])
def test_copies_in_any_size_and_format(files, output):
    photo = Image.open(PHOTO)
    photo.save(files / "large.png")
    photo.resize((400, 267), Image.Resampling.LANCZOS).save(files / "sent.jpg", quality=70)
    photo.save(files / "web.webp", quality=90)
    for name in ("a.png", "b.png"):
        shutil.copy(INPUTS / "small.png", files / name)
    shutil.copy(INPUTS / "wide.png", files)
    index = indexed(files, output)
    before = files_in(files.parent)
    near, equal = groups_in(index)
    assert near == ("near-equal", ["large.png", "web.webp", "sent.jpg"])
    assert equal == ("equal", ["a.png", "b.png"])
    assert "2 groups" in succeed("duplicates", index)
    assert files_in(files.parent) == before


def test_what_only_looks_alike_to_the_model_is_no_duplicate(files):
    photo = Image.open(PHOTO)
    photo.save(files / "photo.png")
    ImageEnhance.Brightness(photo).enhance(1.2).save(files / "brighter.png")
    photo.crop((6, 4, *photo.size)).resize(photo.size).save(files / "next-shot.png")
    ImageDraw.Draw(photo).ellipse((100, 100, 112, 112), "white")
    photo.save(files / "with-a-bird.png")
    for name, frame in (("night.png", photo), ("another-night.png", photo.rotate(180))):
        frame.point(lambda level: level // 24).save(files / name)
    for amount in (130, 180):
        write_pdf(files / f"bill-{amount}.pdf", [lines("Invoice", f"Total: {amount}.00", size=11)])
    write_pdf(files / "three.pdf", COLOURED_PAGES)
    write_pdf(
        files / "three-signed.pdf",
        [*COLOURED_PAGES[:2], COLOURED_PAGES[2] + " " + box((0, 0, 0), 400, 50, 30, 3)],
    )
    index = indexed(files)
    assert groups_in(index) == []
    assert "no duplicates" in succeed("duplicates", index)
    similar = groups_in(index, "--similar", 0.9)
    assert {likeness for likeness, _ in similar} == {"similar"}
    assert any({"photo.png", "with-a-bird.png"} <= set(names) for _, names in similar)
    assert "between 0 and 1" in run("duplicates", index, "--similar", 95).stderr


def test_clips_and_documents_that_were_saved_again(files, tmp_path):
    frames = write_photos(tmp_path / "frames", 5)
    clip_of(frames[:4], files / "clip.mkv")
    clip_of(frames[:4], files / "clip.mp4", "-c:v", "libx264", "-crf", 10, "-pix_fmt", "yuv444p")
    clip_of(frames[:3], files / "trimmed.mkv")
    clip_of([*frames[:3], frames[4]], files / "other-end.mkv")
    write_pdf(files / "a.pdf", COLOURED_PAGES)
    write_pdf(files / "b.pdf", COLOURED_PAGES, catalog="/Lang (en)")
    groups = groups_in(indexed(files))
    assert sorted(sorted(names) for _, names in groups) == [
        ["a.pdf", "b.pdf"],
        ["clip.mkv", "clip.mp4"],
    ]


def test_a_file_is_never_its_own_duplicate(files):
    shutil.copy(PHOTO, files / "photo.jpg")
    (files / "a-link.jpg").symlink_to("photo.jpg")
    (files / "hard-link.jpg").hardlink_to(files / "photo.jpg")
    assert groups_in(indexed(files)) == []


def test_a_copy_that_has_since_changed_or_gone_is_not_listed(files):
    for name in ("a.bmp", "b.bmp", "changed.bmp", "gone.bmp"):
        Image.open(PHOTO).save(files / name)
    index = indexed(files)
    (files / "gone.bmp").unlink()
    Image.open(PHOTO).rotate(180).save(files / "changed.bmp")
    assert groups_in(index) == [("equal", ["a.bmp", "b.bmp"])]


def test_copies_are_found_among_thousands(files, tmp_path):
    """So many vectors are hashed, and no longer all compared."""
    count, pairs = 6000, 40
    random = np.random.default_rng(0)
    Image.new("RGB", (8, 8)).save(files / "0.png")
    line = lines_of(indexed(files).with_suffix(".jsonl"))[0]
    rows = random.standard_normal((count, 256), np.float32)
    rows[-pairs:] = rows[:pairs] + 0.3 * random.standard_normal((pairs, 256), np.float32)
    np.save(tmp_path / "many.npy", rows)
    with (tmp_path / "many.jsonl").open("w") as listing:
        for row in range(count):
            (files / str(row)).write_text(str(row))
            own = {"input": str(files / str(row)), "model": "m", "fingerprint": line["fingerprint"]}
            print(json.dumps(own), file=listing)
    groups = groups_in(tmp_path / "many.npy", "--similar", 0.9)
    assert sorted(sorted(map(int, names)) for _, names in groups) == [
        [row, count - pairs + row] for row in range(pairs)
    ]
