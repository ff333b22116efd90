"""SmolVLM's trained weights on pictures of several tiles, which take minutes on an old CPU."""

from PIL import Image
from reference import Reference
from support import PHOTO, encode, error, example, require

MODEL = "HuggingFaceTB/SmolVLM-256M-Instruct"


def test_the_rows_equal_those_of_transformers(tmp_path):
    require(MODEL)
    path = tmp_path / "strip.jpg"
    Image.open(PHOTO).crop((0, 200, 640, 340)).save(path)
    assert error(encode(MODEL, path), Reference(MODEL).rows(path)) <= 2e-4


def test_the_example_that_describes(strip):
    require(MODEL)
    assert "cat" in example("describe.py", strip).lower()
