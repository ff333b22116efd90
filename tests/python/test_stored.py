"""Text in the Python package, and reading what the command has stored."""

import os
import shutil

import numpy as np
import percepta
import pytest
from libraries import MODEL, indexing, write_photos
from support import FIXTURES, PHOTO, TEXT, TEXT_CASES, encode, error, succeed, unit, with_text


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
    assert "0001.png.npy: it is cut short" in refused("job")
    assert "job.json" in refused("photos")
    listing = tmp_path / "all.jsonl"
    lines = listing.read_text().splitlines(keepends=True)
    listing.write_text("".join(lines[1:]))
    assert "names 4 inputs" in refused("all.npy")
    listing.write_text("".join(lines), "utf-16")
    assert "UTF-8" in refused("all.npy")
    listing.unlink()
    assert "is missing" in refused("all.npy")
