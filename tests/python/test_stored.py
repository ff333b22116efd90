"""Text in the Python package, and its jobs, stored rows and search."""

import json
import os
import pickle
import shutil

import numpy as np
import percepta
import pytest
from clips import CLIP
from libraries import MODEL, assert_holds, files_in, hits_of, indexing, write_photos
from releases import restore
from support import (
    FIXTURES,
    PHOTO,
    TEXT,
    TEXT_CASES,
    encode,
    error,
    model_of,
    succeed,
    unit,
    with_text,
)


def test_text_beside_pictures():
    encoder = percepta.Encoder(with_text("clip"), precision="f32", pool=True)
    entry = TEXT_CASES["clip"]["texts"][0]
    text, picture = encoder.encode([percepta.Text(entry["text"]), PHOTO], normalize=True)
    assert error(text[0], unit(np.load(TEXT / "clip/texts.npy")[0])) < 2e-4
    assert list(text.layout.tokens) == entry["tokens"] and picture.layout.tokens == ()
    logit = encoder.text.logit_scale * (text @ picture.T).item() + encoder.text.logit_bias
    assert logit == pytest.approx(TEXT_CASES["clip"]["logits"][0], abs=1e-5)
    assert encoder.fingerprint("text") not in (
        encoder.fingerprint(),
        encoder.fingerprint("picture"),
    )
    with pytest.warns(percepta.PerceptaWarning, match="discards"):
        good, bad = encoder.encode_each([percepta.Text("a " * 99), percepta.Text("\ud800")])
    assert good.shape == (1, 20) and isinstance(bad, percepta.InputError)
    with pytest.raises(percepta.InputError, match="shorten it"):
        encoder.plan(percepta.Text("a" * (2**20 + 1)))
    with pytest.raises(TypeError, match="one str"):
        percepta.Text(["a", "b"])


def test_each_tower_is_read_only_when_it_is_needed(tmp_path):
    model = shutil.copytree(MODEL, tmp_path / "model")
    encoder = percepta.Encoder(model)
    encoder.load()
    with (model / "model.safetensors").open("ab") as weights:
        weights.write(b"Whatever has not been read by now no longer can be.")
    encoder.encode(PHOTO)
    with pytest.raises(Exception, match=r"model\.safetensors"):
        encoder.load("text")


@pytest.mark.parametrize(
    "output", [["all.npy"], ["job"], ["job", "--format", "safetensors"], ["all.npy.job"]]
)
def test_load_gives_the_current_rows(output, tmp_path):
    photos = write_photos(tmp_path / "photos")
    photos[4] = photos[4].rename(photos[4].with_name(os.fsdecode(b"\xff\n.png")))
    words = indexing("photos", "-o", output[0].removesuffix(".job"), *output[1:])
    succeed(*words, cwd=tmp_path)
    photos.pop(1).unlink()
    succeed(*words, cwd=tmp_path)
    rows, inputs = percepta.load(tmp_path / output[0])
    assert inputs == [*map(str, photos)] and rows.dtype == np.float32
    assert np.array_equal(rows, np.concatenate([encode(MODEL, path, "--pool") for path in photos]))


def test_load_reads_the_first_releases_job_even_after_a_kill(tmp_path):
    job = shutil.copytree(FIXTURES / "job-v1", tmp_path / "job")
    with (job / "manifest.jsonl").open("a") as manifest:
        manifest.write('{"input": "/cut sh')
    rows, inputs = percepta.load(job)
    assert np.array_equal(rows, np.load(job / "photo.jpg.npy"))
    assert [name.rpartition("/")[2] for name in inputs] == ["photo.jpg"] * len(rows)


def test_what_load_refuses(tmp_path):
    write_photos(tmp_path / "photos")
    for output in ("all.npy", "job"):
        succeed(*indexing("photos", "-o", output), cwd=tmp_path)

    def refused(name):
        with pytest.raises(percepta.InputError) as raised:
            percepta.load(tmp_path / name)
        return str(raised.value)

    os.truncate(tmp_path / "job/0001.png.npy", 130)
    assert "0001.png.npy: it is truncated" in refused("job")
    assert "job.json" in refused("photos")
    shutil.rmtree(tmp_path / "all.npy.job")
    listing = tmp_path / "all.jsonl"
    lines = listing.read_text().splitlines(keepends=True)
    listing.write_text("".join(lines[1:]))
    assert "names 4 inputs" in refused("all.npy")
    listing.write_text("".join(lines), "utf-16")
    assert "UTF-8" in refused("all.npy")
    listing.unlink()
    assert "is missing" in refused("all.npy")


def test_load_opens_no_path_outside_the_job(tmp_path):
    job = shutil.copytree(FIXTURES / "job-v1", tmp_path / "job")
    shutil.move(job / "photo.jpg.npy", tmp_path)
    line = json.loads((job / "manifest.jsonl").read_text()) | {"output": "../photo.jpg.npy"}
    (job / "manifest.jsonl").write_text(json.dumps(line) + "\n")
    with pytest.raises(percepta.InputError, match="line 1 is damaged"):
        percepta.load(job)


@pytest.mark.parametrize("part", ["all.npy", "all.npy.job"])
def test_load_reads_a_stored_array_with_its_times_and_changes_nothing(part, tmp_path):
    output, _, _ = restore("all.npy", tmp_path)
    before = files_in(tmp_path)
    stored = pickle.loads(pickle.dumps(percepta.load(output.with_name(part))))
    assert np.array_equal(stored.rows, np.load(output)) and len(stored) == 2
    assert stored.times == [0, 1, 2, 3, None, None] and files_in(tmp_path) == before
    assert repr(stored) == "<percepta.Stored: 6 rows of 32, from 3 inputs>"


def test_load_gives_each_row_of_a_clip_the_time_of_its_piece(tmp_path):
    encoder = percepta.Encoder(model_of("qwen2-vl"), max_frames=4)
    encoder.encode_files(CLIP, tmp_path)
    layout = encoder.plan(CLIP)
    wanted = [piece.time for piece in layout.pieces for _ in range(np.prod(piece.grid))]
    assert percepta.load(tmp_path).times == wanted and len(set(wanted)) == 2


def test_a_job_and_a_search_equal_the_commands(tmp_path, capsys):
    photos, array = write_photos(tmp_path / "photos"), tmp_path / "all.npy"
    (tmp_path / "photos/a.xmp").write_text("a sidecar")
    (tmp_path / "photos/cut.jpg").write_bytes(PHOTO.read_bytes()[:9000])
    encoder = percepta.Encoder(MODEL, precision="f32")
    with pytest.warns(percepta.PerceptaWarning, match="cut.jpg"):
        summary = encoder.encode_files(
            [tmp_path / "photos"], array, pool=True, exclude="0004*", progress=True
        )
    assert repr(summary) == "<percepta.JobSummary: 4 encoded, 1 failed, 1 skipped, 1 excluded>"
    assert summary.skipped == [f"{tmp_path}/photos/a.xmp"] and "100%" in capsys.readouterr().err
    assert_holds(array, photos[:4])
    assert "0 encoded" in succeed(*indexing(tmp_path / "photos", "-o", array))

    index = pickle.loads(pickle.dumps(percepta.Index(array, precision="f32")))
    wanted = hits_of(array, "a red kite", "-k", 3)
    hits = index.search("a red kite", k=3)
    assert [(hit.input, hit.row) for hit in hits] == [(hit["input"], hit["row"]) for hit in wanted]
    assert [hit.score for hit in hits] == pytest.approx([hit["score"] for hit in wanted], abs=1e-6)
    # With no precision given, the job goes on in its own.
    assert percepta.Encoder(MODEL).encode_files(PHOTO, array, pool=True).encoded == 1
    assert index.search(like=PHOTO, k=1)[0].input == str(PHOTO) and len(index) == 5
    with pytest.raises(percepta.InputError, match="another model"):
        percepta.Index(array, with_text("siglip2")).search("a cat")
    with pytest.raises(TypeError, match="words, like= or both"):
        index.search()


def test_an_interrupted_job_resumes(tmp_path):
    photos = write_photos(tmp_path / "photos")
    encoder = percepta.Encoder(MODEL, precision="f32", pool=True)

    def interrupt(_):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        encoder.encode_files(photos, tmp_path / "all.npy", progress=interrupt)
    encoder.encode_files(iter(photos), tmp_path / "all.npy")
    assert_holds(tmp_path / "all.npy", photos)
