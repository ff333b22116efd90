import os

import pytest
from llama_programs import CONDA, LIBRARIES, NEWEST, OLDER, SMOLVLM, smolvlm_files
from PIL import Image
from support import INPUTS, require

IS_BRIEF = bool(os.environ.get("LLAMA_LIBRARIES_ONLY"))
WITH_BINDINGS = [LIBRARIES] if IS_BRIEF else [*OLDER, LIBRARIES]


@pytest.fixture(scope="session")
def llama():
    """The build that Percepta's libmtmd is for."""
    return LIBRARIES if IS_BRIEF else NEWEST


@pytest.fixture(scope="session", params=[CONDA, *WITH_BINDINGS], ids=lambda build: build.name)
def any_llama(request):
    return request.param


@pytest.fixture(scope="session", params=WITH_BINDINGS, ids=lambda build: build.name)
def any_bindings(request):
    return request.param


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
