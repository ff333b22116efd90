import pytest
from llama_programs import SMOLVLM, smolvlm_files
from PIL import Image
from support import INPUTS, require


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
