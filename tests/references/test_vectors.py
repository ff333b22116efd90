"""Trained models for search, against OpenCLIP and transformers' EmbeddingGemma 2."""

import shutil

import numpy as np
import open_clip
import percepta
import pytest
import transformers as hf
from documents import lines, write_pdf
from make_vector_fixtures import make
from reference_vectors import EmbeddingGemmaReference, OpenClipReference
from support import (
    INPUTS,
    PHOTO,
    SPEECH,
    VECTORS,
    encode,
    encode_texts,
    error,
    example,
    ffmpeg,
    require,
    succeed,
)
from test_text_towers import WORDS, varied_strings

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

SIGLIP2, GEMMA = "timm/ViT-B-16-SigLIP2", "google/embeddinggemma-2"
TEXTS = ["a rocket at dusk", "", "Two_CATS, asleep!", "一只猫 🐈", "the sea and the sky " * 120]


def assert_same_tokens(model, tokens_of, texts):
    encoder = percepta.Encoder(model)
    for text in texts:
        assert list(encoder.plan(percepta.Text(text)).tokens) == tokens_of(text), ascii(text)


def assert_same_vectors(model, reference, paths):
    for vector, text in zip(encode_texts(model, TEXTS, "--pool"), TEXTS, strict=True):
        assert error(vector, reference.of_text(text)[0]) <= 2e-4
    for path in paths:
        assert error(encode(model, path, "--pool"), reference.of_file(path)) <= 2e-4


def test_siglip2_in_open_clips_layout():
    require(SIGLIP2)
    reference = OpenClipReference(SIGLIP2)
    assert_same_vectors(f"hf-hub:{SIGLIP2}", reference, [PHOTO, INPUTS / "tall.png"])
    assert_same_tokens(SIGLIP2, reference.tokens, [*WORDS, " ".join(WORDS)])


def test_the_first_siglips_tokens_in_open_clips_layout(tmp_path):
    name = "timm/ViT-B-16-SigLIP"
    require(name)
    model = shutil.copytree(VECTORS / "open-clip-siglip/model", tmp_path / "model")
    for file in ("tokenizer.json", "tokenizer_config.json"):
        shutil.copy(hf.utils.cached_file(name, file), model)
    tokenizer = open_clip.get_tokenizer(f"local-dir:{model}")
    assert_same_tokens(model, lambda text: tokenizer([text])[0].tolist(), [*WORDS, *TEXTS])


def test_embedding_gemma(tmp_path):
    require(GEMMA)
    reference = EmbeddingGemmaReference(GEMMA)
    clip = ffmpeg("-i", INPUTS / "clip-224x224.mkv", "-t", 2, "-c:v", "ffv1", tmp_path / "a.mkv")
    assert_same_vectors(GEMMA, reference, [PHOTO, clip, SPEECH])
    assert_same_tokens(GEMMA, reference.tokens, varied_strings()[:400])


def test_words_find_a_photo_a_clip_a_memo_and_a_page(tmp_path):
    require(GEMMA)
    for picture in (PHOTO, INPUTS / "tall.png"):
        shutil.copy(picture, tmp_path)
    memos = {
        "shopping.wav": "Remember to buy milk and bread at the shop",
        "dentist.wav": "The dentist will see me on Tuesday about my tooth",
    }
    for name, words in memos.items():
        ffmpeg("-f", "lavfi", "-i", f"flite=text='{words}':voice=slt", tmp_path / name)
    ffmpeg("-loop", 1, "-i", INPUTS / "wide.png", "-t", 1, "-c:v", "ffv1", tmp_path / "clip.mkv")
    pages = [
        lines("Apple pie", "Mix flour and butter.", "Bake for an hour.", size=48),
        lines("Car insurance", "Policy number 4471", "Covers collisions.", size=48),
    ]
    write_pdf(tmp_path / "papers.pdf", pages)
    index = tmp_path / "all.npy"
    succeed("encode", "-m", GEMMA, tmp_path, "--pool", "--max-tokens", 70, "-o", index)
    opened = percepta.Index(index)
    subjects = {
        "a rocket": ("photo.jpg", None),
        "a cat": ("clip.mkv", None),
        "groceries": ("shopping.wav", None),
        "a dental appointment": ("dentist.wav", None),
        "a recipe for dessert": ("papers.pdf", 1),
        "motor insurance": ("papers.pdf", 2),
    }
    for words, (name, page) in subjects.items():
        hit = opened.search(words, k=1)[0]
        assert (hit.input, hit.page) == (str(tmp_path / name), page), words


def test_the_recipe_for_tagging(tmp_path):
    model = "google/siglip-base-patch16-224"
    require(model)
    pictures = [PHOTO, INPUTS / "wide.png", INPUTS / "shapes-720x470.png"]
    succeed("encode", "-m", model, *pictures, "--pool", "-o", tmp_path / "all.npy")
    tags = example("tag.py", tmp_path / "all.npy", "a dog", "a cat", "a rocket", "a beach")
    assert tags.splitlines() == [f"{PHOTO}\ta rocket", f"{pictures[1]}\ta cat"]


def test_a_committed_fixture_is_made_again(tmp_path):
    make("timm-vit", tmp_path / "made")
    for path in (VECTORS / "timm-vit").glob("*.npy"):
        assert error(np.load(tmp_path / "made" / path.name), np.load(path)) < 1e-5
