import os

import pytest
from llama_programs import LIBRARIES, NEWEST, OLDEST, SMOLVLM, smolvlm_files
from PIL import Image
from support import INPUTS, require

BUILDS = [LIBRARIES] if os.environ.get("LLAMA_LIBRARIES_ONLY") else [NEWEST, OLDEST]


@pytest.fixture(scope="session", params=BUILDS, ids=lambda build: build.version)
def llama(request):
    return request.param


@pytest.fixture
def newest(llama):
    if llama.version != NEWEST.version:
        pytest.skip("only llama.cpp 1.0 has this")
    return llama


@pytest.fixture(scope="session")
def smolvlm():
    require(SMOLVLM)
    return smolvlm_files()


@pytest.fixture(scope="module")
def strip(tmp_path_factory):
    """The cat in a picture of only four tiles."""
    path = tmp_path_factory.mktemp("strip") / "strip.png"
    image = Image.new("RGB", (1200, 290), "white")
    image.paste(Image.open(INPUTS / "wide.png").resize((435, 290)), (380, 0))
    image.save(path)
    return path
