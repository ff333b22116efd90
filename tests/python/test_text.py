"""The towers for text, and their tokenizers' files."""

import json
import shutil

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file
from support import (
    LOOSEST,
    PHOTO,
    TEXT,
    TEXT_CASES,
    check_case,
    edit_json,
    encode,
    encode_texts,
    error,
    inspect,
    model_of,
    refusal,
    run,
    succeed,
    unit,
    with_text,
)


def texts_of(name):
    return [entry["text"] for entry in TEXT_CASES[name]["texts"]]


def said_of(model, texts, *words):
    given = [word for text in texts for word in ("--text", text)]
    lines = succeed("encode", "-m", model, *given, "--json", "--precision", "f32", *words)
    return [json.loads(line) for line in lines.split("\n")[:-1]]


def copy_of(name, folder):
    return shutil.copytree(with_text(name), folder / name)


def assert_tokens(model, name):
    said = [
        {"text": line["text"], "tokens": line["tokens"]} for line in said_of(model, texts_of(name))
    ]
    assert said == TEXT_CASES[name]["texts"]


@pytest.mark.parametrize("name", TEXT_CASES)
def test_tokens_rows_and_logits_are_the_references(name):
    model, case, texts = with_text(name), TEXT_CASES[name], texts_of(name)
    assert_tokens(model, name)
    assert error(encode_texts(model, texts[:1]), np.load(TEXT / name / "first-text.npy")) < 2e-4
    check_case(TEXT / name, "hf", case["inputs"], "f32")
    tower = inspect(model)["text"]
    assert (tower["family"], tower["context_length"]) == (case["family"], 24)
    picture = encode(model, PHOTO, "--pool", "--normalize")[0]
    cosines = encode_texts(model, texts, "--pool", "--normalize") @ picture
    logits = tower["logit_scale"] * cosines + tower["logit_bias"]
    assert logits == pytest.approx(case["logits"], abs=1e-5)


@pytest.mark.parametrize("precision", LOOSEST)
@pytest.mark.parametrize("name", TEXT_CASES)
def test_pooled_vectors_whatever_their_mates(name, precision):
    model, texts = with_text(name), texts_of(name)
    vectors = encode_texts(model, texts, "--pool", precision=precision)
    for vector, wanted in zip(vectors, np.load(TEXT / name / "texts.npy"), strict=True):
        assert error(vector, wanted) <= max(2e-4, LOOSEST[precision])
    for index in (1, 3):
        alone = encode_texts(model, [texts[index]], "--pool", precision=precision)
        assert np.array_equal(alone[0], vectors[index])


def test_a_text_is_taken_as_it_is_typed():
    texts = ["[a,b]", "{}", "%%", "", "-5 degrees", '"a" \\ b\n', "a,b", "--pool"]
    assert [line["text"] for line in said_of(with_text(), texts)] == texts
    assert inspect(with_text("clip"), "--text", "[a,b]")["input"] == "[a,b]"


def test_json_can_have_the_numbers():
    (said,) = said_of(with_text(), ["a cat"], "--pool", "--values")
    assert np.array_equal(said["values"], encode_texts(with_text(), ["a cat"], "--pool"))
    assert said["logit_scale"] == inspect(with_text())["text"]["logit_scale"]
    words = ["encode", "-m", with_text(), PHOTO, "--precision", "f32", "--json"]
    assert np.array_equal(
        json.loads(succeed(*words, "--values"))["values"], encode(with_text(), PHOTO)
    )
    assert "values" not in json.loads(succeed(*words))


@pytest.mark.parametrize("family", ["clip", "dinov2", "siglip2-naflex"])
def test_normalizing_only_scales(family):
    vector = encode(model_of(family), PHOTO, "--pool")
    assert error(encode(model_of(family), PHOTO, "--pool", "--normalize"), unit(vector)) < 1e-6
    assert "pool option too" in refusal("inspect", model_of(family), "--normalize", status=2)


def test_only_a_text_that_is_cut_short_gets_a_warning():
    def warning(count):
        return run("encode", "-m", with_text("clip"), "--text", "a " * count).stderr

    assert warning(22) == "" and "reads only 24 tokens, and so discards the last 1;" in warning(23)


def test_what_is_refused(tmp_path):
    words = ["encode", "-m", with_text(), "--text"]
    assert "not UTF-8" in refusal(*words, "caf\udce9")
    assert "--pool" in refusal(*words, "a", "--text", "b", "-o", tmp_path / "t.npy", status=2)
    assert "a file" in refusal(*words, "a", "-o", tmp_path, status=2)
    assert run(*words, "a", PHOTO).returncode == 2
    message = refusal("encode", "-m", model_of("llava"), "--text", "a")
    assert "this is text" in message and "encodes images" in message
    assert not list(tmp_path.iterdir())


def test_clips_vocabulary_in_its_older_files(tmp_path):
    model = copy_of("clip", tmp_path)
    bpe = json.loads((model / "tokenizer.json").read_text())["model"]
    merges = [" ".join(pair) for pair in bpe["merges"]]
    edit_json(model / "tokenizer.json", {"model.merges": merges})
    assert_tokens(model, "clip")
    for name in ("tokenizer.json", "tokenizer_config.json"):
        (model / name).unlink()
    (model / "vocab.json").write_text(json.dumps(bpe["vocab"]))
    (model / "merges.txt").write_bytes("\r\n".join(["\ufeff#version: 0.2", *merges, ""]).encode())
    assert_tokens(model, "clip")


def test_siglip2_of_a_fixed_size_lowers_capitals_as_in_training(tmp_path):
    model = copy_of("siglip", tmp_path)
    for name in ("tokenizer.json", "tokenizer_config.json"):
        shutil.copy(with_text("siglip2") / name, model)
    edit_json(model / "tokenizer_config.json", {"tokenizer_class": "GemmaTokenizer"})
    lower, upper = (inspect(model, "--text", text)["tokens"] for text in ("a cat", "A Cat"))
    assert lower == upper
    edit_json(model / "tokenizer_config.json", {"do_lower_case": False})
    assert inspect(model, "--text", "A Cat")["tokens"] != lower


def drop_tensor(model):
    tensors = load_file(model / "model.safetensors")
    del tensors["text_model.head.bias"]
    save_file(tensors, model / "model.safetensors")


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda model: (model / "spiece.model").unlink(), "there is no spiece.model"),
        (lambda model: (model / "spiece.model").write_text("junk"), "not a SentencePiece model"),
        (lambda model: (model / "tokenizer_config.json").write_text("{"), "not valid JSON"),
        (
            lambda model: edit_json(model / "tokenizer_config.json", {"tokenizer_class": "Bert"}),
            "tokenizer_class",
        ),
        (
            lambda model: edit_json(model / "config.json", {"text_config.num_hidden_layers": 1}),
            "does not use its tensors text_model.encoder.layers.1",
        ),
        (drop_tensor, "lacks text_model.head.bias"),
    ],
)
def test_a_fault_on_the_side_of_text_leaves_pictures_alone(spoil, cause, tmp_path):
    model = copy_of("siglip", tmp_path)
    spoil(model)
    result = run("encode", "-m", model, PHOTO, "--pool", "-o", f"{tmp_path}/job/")
    assert (result.returncode, result.stderr) == (0, "")
    assert cause in refusal("encode", "-m", model, "--text", "a cat")


def test_a_job_on_pictures_knows_nothing_of_the_text_tower(tmp_path):
    model = copy_of("siglip2", tmp_path)
    words = ["encode", "-m", model, PHOTO, "--pool", "-o", f"{tmp_path}/job/"]
    succeed(*words)
    (model / "tokenizer.json").unlink()
    assert "1 finished before" in succeed(*words)


def test_check_covers_text():
    lines = succeed("check", "-m", with_text(), "--precision", "bf16", "--json").splitlines()
    assert [json.loads(line)["family"] for line in lines] == ["siglip", "siglip-text"]
