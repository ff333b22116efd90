import sys

import pytest
from support import BUILD, encode, model_of

sys.path.insert(0, str(BUILD / "python"))


@pytest.fixture
def rows_of(tmp_path):
    """Saves a picture, and gives its rows at its own size."""

    def saved_and_encoded(image, name="clean.png", *words, **options):
        image.save(tmp_path / name, **options)
        return encode(model_of("qwen2-vl"), tmp_path / name, *words)

    return saved_and_encoded
