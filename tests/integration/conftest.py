import pytest
from llama_programs import smolvlm_files
from support import require


@pytest.fixture(scope="session")
def smolvlm():
    require("HuggingFaceTB/SmolVLM-256M-Instruct")
    return smolvlm_files()
