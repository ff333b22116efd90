"""PDFs, and TIFFs of several pages."""

import json
import socket

import numpy as np
import pytest
from documents import COLOURED_PAGES, box, lines, write_pdf
from libraries import MODEL, hits_of, indexing, lines_of, write_photos
from PIL import Image
from PIL.TiffImagePlugin import AppendingTiffWriter
from servers import Server, data_url
from support import encode, error, inspect, model_of, refusal, run, succeed

QWEN = model_of("qwen2-vl")


def described(model, path, *words):
    return json.loads(succeed("encode", "-m", model, path, "--json", *words))


@pytest.fixture
def scans(tmp_path):
    """A TIFF of three pages of different sizes, and each of them as a PNG."""
    paths = write_photos(tmp_path / "pages", 3)
    images = [Image.open(path).resize((56 * (i + 1), 84)) for i, path in enumerate(paths)]
    for image, path in zip(images, paths, strict=True):
        image.copy().save(path)
    images[0].save(tmp_path / "scan.tif", save_all=True, append_images=images[1:])
    return tmp_path / "scan.tif", paths


@pytest.mark.parametrize("family", ["qwen2-vl", "idefics3", "llava", "gemma4"])
def test_each_page_has_the_rows_of_its_picture(scans, family):
    tiff, pages = scans
    alone = [encode(model_of(family), page) for page in pages]
    assert np.array_equal(encode(model_of(family), tiff), np.concatenate(alone))
    said = described(model_of(family), tiff)
    assert [(page["number"], page["rows"]) for page in said["pages"]] == [
        (number, len(rows)) for number, rows in enumerate(alone, 1)
    ]


@pytest.mark.parametrize(
    ("choice", "wanted"), [("2", [1]), ("3,1", [0, 2]), ("2-", [1, 2]), ("1-2, 2-99", [0, 1, 2])]
)
def test_chosen_pages(scans, choice, wanted):
    tiff, pages = scans
    alone = np.concatenate([encode(QWEN, pages[index]) for index in wanted])
    assert np.array_equal(encode(QWEN, tiff, "--pages", choice), alone)


def test_a_choice_of_no_page_is_refused(scans):
    assert "ends with page 3" in refusal("encode", "-m", QWEN, scans[0], "--pages", "4-")
    for choice in ("0", "3-2", "one", "1,,2", "-1", "1-99999999999"):
        result = run("encode", "-m", QWEN, scans[0], f"--pages={choice}")
        assert result.returncode != 0 and "pages" in result.stderr, choice


def test_a_tiffs_thumbnail_is_no_page(scans, tmp_path):
    photo = Image.open(scans[1][2])
    with AppendingTiffWriter(tmp_path / "photo.tif", new=True) as file:
        for image, subfile_type in ((photo, 0), (photo.reduce(4), 1)):
            image.save(file, "TIFF", tiffinfo={254: subfile_type})
            file.newFrame()
    assert np.array_equal(encode(QWEN, tmp_path / "photo.tif"), encode(QWEN, scans[1][2]))


@pytest.mark.parametrize("turn", [0, 90])
def test_a_pdf_is_drawn_on_white_as_a_viewer_turns_it(turn, tmp_path):
    pdf = write_pdf(tmp_path / "a.pdf", [box((1, 0, 0))], page_keys=f"/Rotate {turn}")
    page = Image.new("RGB", (1700, 2200), "white")
    page.paste("red", (0, 1100, 850, 2200))
    page.rotate(-turn, expand=True).save(tmp_path / "page.png")
    assert np.array_equal(encode(MODEL, pdf), encode(MODEL, tmp_path / "page.png"))


@pytest.mark.parametrize(
    ("points", "pixels"),
    [((612, 792), [1700, 2200]), ((72, 36), [2048, 1024]), ((14400, 7200), [4096, 2048])],
)
def test_a_pages_pixels_are_bounded(points, pixels, tmp_path):
    pdf = write_pdf(tmp_path / "a.pdf", [box((0, 0, 0))], points)
    assert described(MODEL, pdf)["pages"][0]["size"] == pixels


def test_a_pdf_from_standard_input_and_under_any_name(tmp_path):
    pdf = write_pdf(tmp_path / "scan.jpg", COLOURED_PAGES)
    rows = encode(MODEL, pdf, "--pool")
    assert len(np.unique(rows, axis=0)) == 3
    with pdf.open("rb") as file:
        assert np.array_equal(encode(MODEL, "-", "--pool", stdin=file), rows)


def test_a_pdfs_text_is_drawn(tmp_path):
    pdf = write_pdf(tmp_path / "a.pdf", ["", lines("Some words", size=90), ""])
    blank, written, blank_again = encode(MODEL, pdf, "--pool")
    assert np.array_equal(blank, blank_again) and error(written, blank) > 1e-3


def test_limits(tmp_path):
    pdf = write_pdf(tmp_path / "long.pdf", [""] * 4097)
    assert "4097 pages; choose at most 4096" in refusal("encode", "-m", MODEL, pdf, "--pool")
    assert len(encode(MODEL, pdf, "--pool", "--pages", "4096-")) == 2
    assert "pixels" in refusal("encode", "-m", MODEL, pdf, "--pages", 1, "--max-pixels", 10**6)


def test_locked_and_damaged_pdfs_are_refused_and_the_job_goes_on(tmp_path):
    write_photos(tmp_path / "files", 1)
    lock = f"/Filter /Standard /V 1 /R 2 /P -4 /O <{'ab' * 32}> /U <{'cd' * 32}>"
    write_pdf(tmp_path / "files/locked.pdf", [""], trailer=f"/Encrypt << {lock} >> /ID [<00> <00>]")
    write_pdf(tmp_path / "files/no-pages.pdf", [])
    (tmp_path / "files/cut.pdf").write_bytes(b"%PDF-1.7\n1 0 obj\n<<")
    (tmp_path / "files/empty.pdf").touch()
    result = run(*indexing(tmp_path / "files", "-o", tmp_path / "all.npy"))
    said = {
        name: line
        for line in result.stderr.splitlines()
        for name in ("locked", "no-pages", "cut", "empty")
        if f"{name}.pdf" in line
    }
    assert result.returncode == 1 and len(said) == 4 and "password" in said["locked"]
    assert all(line.startswith("percepta: ") for line in result.stderr.splitlines())
    assert len(np.load(tmp_path / "all.npy")) == 1


def test_nothing_in_a_pdf_is_run_or_fetched(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/"
        script = (
            f"<< /S /JavaScript /JS (app.launchURL('{url}')) /Next << /S /URI /URI ({url}) >> >>"
        )
        active = write_pdf(
            tmp_path / "active.pdf",
            COLOURED_PAGES,
            catalog=f"/OpenAction {script}",
            page_keys=f"/AA << /O {script} >>",
        )
        remote = write_pdf(
            tmp_path / "remote.pdf", [""], stream_keys=f"/F << /FS /URL /F ({url}) >>"
        )
        plain = write_pdf(tmp_path / "plain.pdf", COLOURED_PAGES)
        assert np.array_equal(encode(MODEL, active), encode(MODEL, plain))
        assert np.array_equal(encode(MODEL, remote), encode(MODEL, write_pdf(plain, [""])))
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()


@pytest.mark.parametrize("output", ["all.npy", "job/"])
def test_an_index_has_a_vector_for_each_page(scans, output, tmp_path):
    tiff, pages = scans
    index = f"{tmp_path}/{output}"
    succeed(*indexing(tiff, write_pdf(tmp_path / "a.pdf", COLOURED_PAGES), "-o", index))
    first, second = hits_of(index, "--like", pages[1])
    assert (first["input"], first["page"], first["kind"]) == (str(tiff), 2, "document")
    assert first["score"] == pytest.approx(1) and second["input"].endswith("a.pdf")
    assert hits_of(index, "--like", tiff, "--pages", 3)[0]["page"] == 3
    assert "choose one with --pages" in refusal("search", index, "--like", tiff)
    assert "scan.tif  page 2" in succeed("search", index, "--like", pages[1], "-k", 1)
    if output == "all.npy":
        assert [line["page"] for line in lines_of(tmp_path / "all.jsonl")] == [1, 2, 3] * 2


def test_inspect_counts_the_pages(scans):
    assert '"document_pages": 3' in json.dumps(inspect(QWEN, scans[0], "--pages", 2))


def test_the_server_gives_no_single_vector_for_several_pages(scans):
    with Server(MODEL) as server:
        request = {"input": data_url(scans[0].read_bytes())}
        assert "each of its pages" in server.refusal("/v1/embeddings", request)
