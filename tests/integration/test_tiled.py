"""SmolVLM's trained weights on pictures of several tiles, which take minutes on an old CPU."""

from PIL import Image
from reference import Reference
from support import PHOTO, encode, error, example, require

SMOLVLM = "HuggingFaceTB/SmolVLM-256M-Instruct"


def test_the_rows_equal_those_of_transformers(tmp_path):
    require(SMOLVLM)
    path = tmp_path / "strip.jpg"
    Image.open(PHOTO).crop((0, 200, 640, 340)).save(path)
    assert error(encode(SMOLVLM, path), Reference(SMOLVLM).rows(path)) <= 2e-4


def test_the_example_that_describes(strip):
    require(SMOLVLM)
    assert "cat" in example("describe.py", strip).lower()
