"""Every family through Percepta's libmtmd."""

import numpy as np
import pytest
from llama_programs import NEWEST
from mtmd_support import OURS, question, result_of
from PIL import Image
from support import CASES, PHOTO, SOUND, SPEECH, encode, error, model_of


@pytest.mark.parametrize(
    "family",
    [f for f in CASES if f not in ("mllama", "voxtral-realtime") and model_of(f).is_file()],
)
def test_it_gives_its_rows(family, tmp_path):
    model, source = model_of(family), SPEECH if family in SOUND else PHOTO
    result = result_of(NEWEST, "evaluate", **question(model, tmp_path, source))
    wanted = encode(model, source, *["--max-tokens", 576] * (family == "minimax-m3"))
    if family == "qwen3-omni-audio":  # Its pictures have two more vectors, and its sound adds none.
        wanted = np.pad(wanted, [(0, 0), (0, 2 * wanted.shape[1])])
    assert OURS in result["log"] and error(result["rows"], wanted) < 1e-6


@pytest.mark.parametrize(
    "family",
    [
        "glm4v",
        "inkling2",
        "lfm3-vl",
        "minimax-m3",
        "muse-spark",
        "qwen2-vl",
        "qwen2.5-vl",
        "qwen3.5",
    ],
)
def test_a_phones_photo_has_as_many_rows_as_in_llama_cpp(family, tmp_path):
    Image.new("RGB", (4032, 3024)).save(tmp_path / "photo.jpg")
    asked = question(model_of(family), tmp_path, tmp_path / "photo.jpg")
    asked |= {"wants": [], "placeholder": True}
    ours, theirs = (result_of(NEWEST, "evaluate", ours=ours, **asked) for ours in (True, False))
    assert OURS in ours["log"] and sum(ours["chunks"]) == sum(theirs["chunks"])
