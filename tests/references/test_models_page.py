"""The list of models is what the command says today."""

import os
from pathlib import Path

from models_page import page
from support import PERCEPTA, ROOT


def test_the_page_is_up_to_date():
    written = page(PERCEPTA, Path(os.environ["LLAMA_SOURCE"]))
    assert (ROOT / "docs/models.md").read_text() == written + "\n", "run `make models-page`"
