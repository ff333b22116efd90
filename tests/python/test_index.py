"""percepta.Index gives what the command does."""

import datetime
import shutil

import numpy as np
import percepta
import pytest
from documents import COLOURED_PAGES, write_pdf
from libraries import MODEL, clip_of, hits_of, indexing, write_photos
from PIL import Image
from support import INPUTS, PHOTO, encode, succeed


@pytest.fixture
def array(tmp_path):
    photos = write_photos(tmp_path / "files", 4)
    (tmp_path / "files/trip").mkdir()
    for name in ("a.jpg", "b.jpg"):
        shutil.copy(PHOTO, tmp_path / "files/trip" / name)
    write_pdf(tmp_path / "files/trip/letter.pdf", COLOURED_PAGES)
    clip_of(photos, tmp_path / "files/clip.mkv")
    succeed(*indexing(tmp_path / "files", "-o", tmp_path / "all.npy", "--fps", 1))
    return tmp_path / "all.npy"


def test_queries(array):
    index, wide = percepta.Index(array, precision="f32"), INPUTS / "wide.png"
    for keywords, words in [
        ({"like": wide}, ["--like", wide]),
        ({"not_": "a dog"}, ["--not", "a dog"]),
        ({"not_": ["b", "c"], "under": "trip"}, ["--not", "b", "--not", "c", "--under", "trip"]),
        ({"kind": "video", "since": datetime.date(2001, 2, 3)}, ["--kind", "video"]),
        ({"until": 2001}, ["--until", 2001]),
    ]:
        hits = index.search("a cat", **keywords)
        assert [(hit.input, hit.time, hit.page, hit.kind, hit.date) for hit in hits] == [
            tuple(map(hit.get, ("input", "time", "page", "kind", "date")))
            for hit in hits_of(array, "a cat", *words)
        ]
    with pytest.raises(ValueError, match="2019-06-30"):
        index.search("a cat", since="June")


def test_more_like_a_hit_until_the_index_changes(array, tmp_path):
    index = percepta.Index(array)
    (page,) = index.search("a cat", kind="document")
    again = index.search(like=page)[0]
    assert (again.page, again.moments[0].row, again.score) == (
        page.page,
        page.row,
        pytest.approx(1),
    )
    index.draw([page, again], tmp_path / "sheet.png")
    assert Image.open(tmp_path / "sheet.png").format == "PNG"
    (tmp_path / "files/0000.png").unlink()
    succeed(*indexing(tmp_path / "files", "-o", array, "--fps", 1))
    with pytest.raises(percepta.InputError, match="search again"):
        index.search(like=page)


def test_duplicates(array, tmp_path):
    shares = []
    group = percepta.Index(array).duplicates(progress=shares.append)[0]
    assert group.likeness == "equal" and shares == sorted(shares) != []
    assert [file.input for file in group.files] == [f"{tmp_path}/files/trip/{n}.jpg" for n in "ab"]


def test_pages(array, tmp_path):
    pdf = tmp_path / "files/trip/letter.pdf"
    rows = percepta.Encoder(MODEL, precision="f32").encode(pdf, pages="2-")
    assert np.array_equal(rows, encode(MODEL, pdf, "--pages", "2-3"))
    assert [(page.number, page.first_row) for page in rows.layout.pages] == [
        (2, 0),
        (3, len(rows) // 2),
    ]
    stored = percepta.load(array)
    pages = [
        page for name, page in zip(stored.inputs, stored.pages, strict=True) if name == str(pdf)
    ]
    assert pages == [1, 2, 3] and stored.pages.count(None) == len(stored.pages) - 3
