"""Ranking an array or a job's folder."""

import json
import os
import shutil

import numpy as np
import pytest
from libraries import MODEL, hits_of, indexing, lines_of, write_photos
from PIL import Image
from support import (
    PHOTO,
    encode_texts,
    ffmpeg,
    inspect,
    model_of,
    refusal,
    run,
    succeed,
    unit,
    with_text,
)


@pytest.fixture
def photos(tmp_path):
    paths = write_photos(tmp_path / "photos", 13)
    succeed(*indexing(tmp_path / "photos", "-o", tmp_path / "all.npy"))
    return paths


@pytest.mark.parametrize("name", ["clip", "siglip"])
def test_every_kind_of_index_ranks_by_the_cosine(name, tmp_path):
    model, photos = with_text(name), write_photos(tmp_path / "photos", 13)
    outputs = [["all.npy"], ["job"], ["unit.npy", "--normalize"], ["st", "--format", "safetensors"]]
    for output in outputs:
        succeed(*indexing("photos", "-o", *output, model=model), cwd=tmp_path)
    query = unit(encode_texts(model, ["a rocket"], "--pool"))[0]
    cosines = unit(np.load(tmp_path / "all.npy")) @ query
    best, tower = np.argsort(-cosines)[:10], inspect(model)["text"]
    for threads, index in enumerate(["all.npy.job", *(output[0] for output in outputs)], 1):
        hits = hits_of(tmp_path / index, "--text", "a rocket", "-t", threads, model=model)
        assert [(hit["row"], hit["input"]) for hit in hits] == [(i, str(photos[i])) for i in best]
        assert [hit["score"] for hit in hits] == pytest.approx(cosines[best], abs=1e-6)
        logit = tower["logit_scale"] * cosines[best[0]] + tower["logit_bias"]
        assert hits[0]["logit"] == pytest.approx(logit, abs=1e-5)


def test_by_a_picture(photos, tmp_path):
    words = ["search", "-m", MODEL, tmp_path / "all.npy", "--precision", "f32", "--like"]
    lines = succeed(*words, photos[7], "-k", 99).splitlines()
    assert len(lines) == 13 and lines[0].split() == ["1.0000", str(photos[7])]


def test_rows_in_many_blocks(photos, tmp_path):
    rows = np.random.default_rng(0).standard_normal((9001, 32), np.float32)
    rows[:2] = [[0], [np.nan]]
    np.save(tmp_path / "big.npy", rows)
    first = lines_of(tmp_path / "all.jsonl")[0]
    line = json.dumps({key: first[key] for key in ("input", "model", "fingerprint")}) + "\n"
    (tmp_path / "big.jsonl").write_text(line * len(rows))
    cosines = np.r_[0, 0, unit(rows[2:]) @ unit(encode_texts(MODEL, ["a cat"], "--pool"))[0]]
    hits = hits_of(tmp_path / "big.npy", "--text", "a cat", "-k", len(rows), "-t", 2)
    assert [hit["score"] for hit in hits] == pytest.approx(np.sort(cosines)[::-1], abs=1e-6)
    assert [hit["score"] for hit in hits] == pytest.approx(
        cosines[[hit["row"] for hit in hits]], abs=1e-6
    )


def test_a_clip_is_found_once_by_its_best_frame(photos, tmp_path):
    clip = tmp_path / "photos/clip.mkv"
    ffmpeg("-r", 1, "-i", tmp_path / "photos/%04d.png", "-c:v", "ffv1", "-pix_fmt", "bgr0", clip)
    succeed(*indexing(clip, photos[0], "-o", tmp_path / "mixed.npy", "--fps", 1))
    assert [line.get("time") for line in lines_of(tmp_path / "mixed.jsonl")] == [*range(13), None]
    hits = hits_of(tmp_path / "mixed.npy", "--like", photos[5])
    assert [(hit["input"], hit.get("time")) for hit in hits] == [
        (str(clip), 5),
        (str(photos[0]), None),
    ]
    assert "one image" in refusal("search", "-m", MODEL, tmp_path / "all.npy", "--like", clip)


def test_odd_names(tmp_path):
    (tmp_path / "photos").mkdir()
    name = tmp_path / "photos" / os.fsdecode(b'\xff"\n\x1b.png')
    Image.open(PHOTO).save(name, "PNG")
    succeed(*indexing(name.parent, "-o", tmp_path / "all.npy"))
    (hit,) = hits_of(tmp_path / "all.npy", "--like", PHOTO)
    assert bytes(hit["input_bytes"]) == os.fsencode(name)
    assert succeed("search", "-m", MODEL, tmp_path / "all.npy", "--text", "a").endswith('"??.png\n')


def test_the_pair_and_the_model_may_be_moved_and_the_list_saved_again(photos, tmp_path):
    wanted = hits_of(tmp_path / "all.npy", "--text", "a cat")
    shutil.copy(tmp_path / "all.npy", tmp_path / "copy.npy")
    model = shutil.copytree(MODEL, tmp_path / "model")
    text = (tmp_path / "all.jsonl").read_text()
    for saved in (
        "\ufeff" + text.replace("\n", "\r\n") + "\r\n",
        text.strip(),
        text.replace("\n", "\r"),
    ):
        (tmp_path / "copy.jsonl").write_bytes(saved.encode())
        assert hits_of(tmp_path / "copy.npy", "--text", "a cat", model=model) == wanted


def test_indexes_that_would_give_wrong_answers_are_refused(photos, tmp_path):
    def refused(index, model=MODEL):
        return refusal("search", "-m", model, tmp_path / index, "--text", "a cat")

    succeed(*indexing(photos[0], "-o", f"{tmp_path}/job/"))
    for index in ("all.npy", "job"):
        assert "another model" in refused(index, with_text("siglip2"))
    succeed("encode", "-m", MODEL, photos[0], "-o", f"{tmp_path}/unpooled/")
    assert "not pooled" in refused("unpooled")
    assert "job.json" in refused("photos")
    assert "No such file" in refused("none.npy")

    shutil.rmtree(tmp_path / "all.npy.job")
    array, listing = tmp_path / "all.npy", tmp_path / "all.jsonl"
    rows, text = np.load(array), listing.read_text()
    for other, cause in [
        (rows.astype(np.float16), "float32"),
        (np.asfortranarray(rows), "C order"),
        (rows[:-1], "12 rows"),
        (rows[:, :8].copy(), "8 numbers"),
        (rows[::-1].copy(), "not those that"),
        (np.concatenate([rows[:5], 0 * rows[5:6], rows[6:]]), "not those that"),
    ]:
        np.save(array, other)
        assert cause in refused("all.npy")
    np.save(array, rows)
    listing.write_text(text, "utf-16")
    assert "UTF-8" in refused("all.npy")
    listing.write_text(text)
    os.truncate(array, 200)
    assert "truncated" in refused("all.npy")
    np.save(array, rows)
    listing.unlink()
    assert "all.jsonl, is missing" in refused("all.npy")


def test_a_model_without_text_is_searched_by_picture_only(photos, tmp_path):
    model, index = model_of("dinov2"), tmp_path / "dino.npy"
    succeed(*indexing(photos[0].parent, "-o", index, model=model))
    assert hits_of(index, "--like", photos[3], model=model)[0]["row"] == 3
    assert "this is text" in refusal("search", "-m", model, index, "--text", "a cat")
    assert run("search", "-m", model, index).returncode == 2


def test_the_index_knows_its_model_from_any_folder(photos, tmp_path):
    shutil.copytree(MODEL, tmp_path / "model")
    succeed(*indexing("photos", "-o", "own.npy", model="model"), cwd=tmp_path)
    said = succeed("search", tmp_path / "own.npy", "[a,cat]", "--precision", "f32", "--json")
    assert [*map(json.loads, said.splitlines())] == hits_of(
        tmp_path / "all.npy", "--text", "[a,cat]"
    )


def test_a_damaged_array_is_searched_through_its_job(photos, tmp_path):
    array = tmp_path / "all.npy"
    wanted = hits_of(array, "a cat")
    np.save(array, 0 * np.load(array))
    assert hits_of(array, "a cat") == wanted
    assert "its job is read instead" in run("search", array, "a cat").stderr
