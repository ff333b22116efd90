"""Tokenizers and trained towers for text, against transformers; and the README's search."""

import random
import re
import shlex
import shutil
import sys
from pathlib import Path

import numpy as np
import percepta
import pytest
from huggingface_hub import hf_hub_download
from reference import mean_cosine
from reference_text import TextReference
from support import (
    INPUTS,
    PHOTO,
    ROOT,
    edit_json,
    encode_texts,
    error,
    example,
    require,
    succeed,
    with_text,
)

sys.path.append(str(ROOT / "tests/recipes"))
from text_parts import clip_tokenizer

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

SIGLIP, SIGLIP2 = "google/siglip-base-patch16-224", "google/siglip2-base-patch16-224"
WORDS = re.findall(
    r"\S+",
    """a photo of the Red kite's they're DON'T I'll we've 2026 3.14 1,000 x² ½ Ⅻ well-known e.g.
    (yes) "no" ?! ... #tag a_b user@example.com C++ <b> </s> <unk> <eos> <pad> <EOS> <|endoftext|>
    <|startoftext|> &amp; café cafe\u0301 Straße İstanbul ǅ ﬁne Ｗｉｄｅ ΟΔΟΣ Σ σοφός Привет ЁЖ
    猫の写真 ｶﾀｶﾅ 一只猫。 고양이 \u1100\u1161 قطة، חתול बिल्ली แมว Ꭰ 𝐁old 🐈 👩‍👩‍👧 👍🏽 🇯🇵 ❤️ ▁ ▁▁a
    ’ — « \ufffd""",
)
GAPS = [" "] * 12 + ["", "", "  ", " " * 40, "\t", "\t\t", "\n", "\n\n", "\r\n", "\0"]
GAPS += [*"\x0b\x1c\x7f\x85\xa0\xad\u180e\u2003\u200b\u2028\u202f\u3000\ufeff"]


def varied_strings():
    chance = random.Random(0)

    def word():
        # Or any character of the scripts that every version of Unicode here knows.
        return chance.choice(WORDS) if chance.random() < 0.9 else chr(chance.randrange(0x21, 0x530))

    lengths = [chance.choice([1, 2, 3, 5, 8, 13, 30, 200]) for _ in range(1000)]
    mixed = ["".join(chance.choice(GAPS) + word() for _ in range(count)) for count in lengths]
    return ["", *WORDS, *GAPS, *mixed, *(text.lstrip() + " " for text in mixed[:100]), "a" * 9999]


def assert_same_tokens(model, reference):
    encoder = percepta.Encoder(model)
    for text in varied_strings():
        assert list(encoder.plan(percepta.Text(text)).tokens) == reference.tokens(text), ascii(text)


def test_clips_tokens_on_a_vocabulary_of_many_scripts(tmp_path):
    model = shutil.copytree(with_text("clip"), tmp_path / "clip")
    clip_tokenizer(varied_strings()[::3], 1500).save_pretrained(model)
    assert_same_tokens(model, TextReference(str(model)))


@pytest.mark.parametrize("name", ["siglip", "siglip2"])
def test_the_fixtures_tokens(name):
    assert_same_tokens(with_text(name), TextReference(str(with_text(name))))


@pytest.mark.parametrize("model", [SIGLIP, SIGLIP2])
def test_trained_tokens_and_vectors(model, tmp_path):
    require(model)
    reference = TextReference(model)
    texts = ["a rocket at dusk", "", "Two CATS, asleep!", "一只猫 🐈", "the sea and the sky " * 30]
    wanted = np.concatenate([reference.rows(text, True) for text in texts])
    for vector, right in zip(encode_texts(model, texts, "--pool"), wanted, strict=True):
        assert error(vector, right) <= 2e-4
    assert error(encode_texts(model, texts, "--pool", precision="int16"), wanted) <= 5e-3
    assert mean_cosine(encode_texts(model, texts, "--pool", precision="bf16"), wanted) >= 0.999
    encoder = percepta.Encoder(model, precision="f32", pool=True, normalize=True)
    text, picture = encoder.encode([percepta.Text(texts[0]), PHOTO])
    logit = encoder.text.logit_scale * (text @ picture.T).item() + encoder.text.logit_bias
    assert logit == pytest.approx(reference.logits(texts[:1], PHOTO)[0], abs=2e-3)
    assert_same_tokens(model, reference)


@pytest.mark.parametrize("kind", ["GemmaTokenizer", "Siglip2Tokenizer"])
def test_gemmas_tokens_from_the_file_that_transformers_saves(kind, tmp_path):
    require(SIGLIP2)
    for name in ("config.json", "model.safetensors", "preprocessor_config.json", "tokenizer.json"):
        (tmp_path / name).symlink_to(hf_hub_download(SIGLIP2, name))
    settings = shutil.copy(hf_hub_download(SIGLIP2, "tokenizer_config.json"), tmp_path)
    edit_json(Path(settings), {"tokenizer_class": kind})
    assert_same_tokens(tmp_path, TextReference(str(tmp_path)))


def test_the_readmes_search_and_the_recipe_for_faiss(tmp_path):
    require(SIGLIP)
    (tmp_path / "photos").mkdir()
    subjects = {
        "photo.jpg": "a rocket at dusk",
        "tall.png": "an astronaut",
        "wide.png": "a cat",
        "small.png": "a cup of coffee",
    }
    for name in subjects:
        shutil.copy(INPUTS / name, tmp_path / "photos")
    readme = (ROOT / "README.md").read_text()
    commands = re.findall(r"(?m)^percepta ((?:encode|search) .*all\.npy.*)", readme)
    indexing, searching = (shlex.split(command, comments=True) for command in commands)
    succeed(*indexing, cwd=tmp_path)
    assert searching[-1] in subjects.values()
    for name, text in subjects.items():
        found = succeed(*searching[:-1], text, cwd=tmp_path)
        assert found.splitlines()[0].endswith(name)
    through_faiss = example("faiss_index.py", SIGLIP, tmp_path / "all.npy", text)
    assert through_faiss.split()[1::2] == found.split()[1::2]
