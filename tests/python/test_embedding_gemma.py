"""What EmbeddingGemma 2 adds: prompts, shorter vectors, and vectors of sound and of clips."""

import json
import shutil

import numpy as np
import percepta
import pytest
from support import (
    INPUTS,
    PHOTO,
    SPEECH,
    VECTORS,
    encode,
    encode_texts,
    error,
    ffmpeg,
    inspect,
    refusal,
    succeed,
    unit,
    with_text,
)

MODEL = VECTORS / "embedding-gemma2/model"
CLIP, LONG = INPUTS / "clip-480x336.mkv", INPUTS / "long.flac"
QUERY = "task: search result | query: "


def test_a_prompt_by_its_name_goes_before_the_text():
    for name, prompt in (("query", QUERY), ("document", "title: none | text: ")):
        named = encode_texts(MODEL, ["a kite"], "--pool", "--prompt", name)
        assert np.array_equal(named, encode_texts(MODEL, [prompt + "a kite"], "--pool"))
    words = ["encode", "--text", "a kite", "--prompt", "poem", "-m"]
    assert "its prompts are document, query" in refusal(*words, MODEL, status=2)
    assert "has no prompts" in refusal(*words, with_text(), status=2)


def test_shorter_vectors_are_the_start_of_whole_ones():
    for given in ([PHOTO], [SPEECH], ["--text", "a kite"]):
        start = encode(MODEL, *given, "--pool")[:, :128]
        assert np.array_equal(encode(MODEL, *given, "--pool", "--dimensions", 128), start)
        scaled = encode(MODEL, *given, "--pool", "--dimensions", 128, "--normalize")
        assert error(scaled, unit(start)) < 1e-6
    words = ["encode", "-m", MODEL, PHOTO, "--dimensions"]
    assert "128 or 144 dimensions" in refusal(*words, 100, "--pool", status=2)
    assert "set the pool option" in refusal(*words, 128, status=2)


def test_a_limit_on_tokens_takes_no_frames_from_a_clip():
    frames = len(percepta.Encoder(MODEL).plan(CLIP).times)
    limited = percepta.Encoder(MODEL, max_tokens=20).plan(CLIP)
    assert len(limited.times) == frames > 2 and 20 < limited.shape[0] <= 20 * frames


def test_more_frames_than_a_vector_takes_are_cut_into_runs(tmp_path):
    clip = ffmpeg(
        "-f",
        "lavfi",
        "-i",
        "testsrc=s=96x96:r=4",
        "-frames",
        11,
        "-c:v",
        "ffv1",
        tmp_path / "a.mkv",
    )
    assert len(encode(MODEL, clip, "--pool")) == 1
    vectors = encode(MODEL, clip, "--pool", "--fps", 4)
    assert len(vectors) == 3
    for index, vector in enumerate(vectors):
        part = f"trim=start_frame={4 * index}:end_frame={4 * index + 4},setpts=PTS-STARTPTS"
        alone = ffmpeg("-i", clip, "-vf", part, "-c:v", "ffv1", tmp_path / "part.mkv")
        assert np.array_equal(encode(MODEL, alone, "--pool")[0], vector)
    succeed("encode", "-m", MODEL, clip, PHOTO, "--pool", "--fps", 4, "-o", tmp_path / "all.npy")
    assert percepta.load(tmp_path / "all.npy").times == [0, 1, 2, None]


@pytest.mark.parametrize("shorter", [[], ["--dimensions", 128]])
def test_one_index_holds_pictures_clips_and_sound(shorter, tmp_path):
    index = tmp_path / "all.npy"
    words = ["encode", "-m", MODEL, PHOTO, CLIP, LONG, "--pool", "--precision", "f32", *shorter]
    succeed(*words, "-o", index)
    stored = percepta.load(index)
    assert dict(zip(stored.inputs, stored.times, strict=True)) == {
        str(PHOTO): None,
        str(CLIP): 0,
        str(LONG): 30,
    }
    query = encode_texts(MODEL, [QUERY + "a kite"], "--pool", "--normalize", *shorter)[0]
    best = (unit(stored.rows) @ query).max()
    said = succeed("search", index, "a kite", "--json", "--precision", "f32").splitlines()
    assert json.loads(said[0])["score"] == pytest.approx(best, abs=1e-5)
    assert percepta.Index(index).search("a kite")[0].score == pytest.approx(best, abs=2e-2)
    # The array alone is enough to go on from, and gives each input its kind again.
    before = index.with_suffix(".jsonl").read_text().splitlines()[1:]
    shutil.rmtree(f"{index}.job")
    assert "0 encoded" in succeed(*words, "-o", index)
    assert index.with_suffix(".jsonl").read_text().splitlines()[1:] == before


def test_a_text_loads_no_tower(tmp_path):
    model = shutil.copytree(MODEL, tmp_path / "model")
    succeed("encode", "-m", model, PHOTO, SPEECH, "--pool", "-o", tmp_path / "all.npy")
    index = percepta.Index(tmp_path / "all.npy")
    assert len(index.search("a kite")) == 2
    with (model / "model.safetensors").open("ab") as weights:
        weights.write(b"Whatever has not been loaded by now no longer can be.")
    for path in (PHOTO, SPEECH):
        with pytest.raises(Exception, match=r"model\.safetensors"):
            index.search(like=path)


def test_an_index_of_sound_alone_knows_its_model(tmp_path):
    succeed("encode", "-m", MODEL, SPEECH, LONG, "--pool", "-o", tmp_path / "all.npy")
    assert "speech.wav" in succeed("search", tmp_path / "all.npy", "a kite")
    assert "another model" in refusal("search", tmp_path / "all.npy", "a", "-m", with_text())


def test_its_towers_convert_to_a_gguf_that_takes_the_same_frames(tmp_path):
    succeed("convert", MODEL, tmp_path / "m.gguf", "f32")
    assert inspect(tmp_path / "m.gguf")["text"] is None
    for path in (PHOTO, CLIP, SPEECH):
        assert error(encode(tmp_path / "m.gguf", path), encode(MODEL, path)) < 1e-5
