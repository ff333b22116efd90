"""Runs the manual's recipes for other libraries, in the Python environment that has those."""

import os
import re
import subprocess

import pytest
from libraries import MODEL, write_photos
from PIL import Image
from servers import Server
from support import ROOT, encode, encode_texts

PAGE = (ROOT / "docs/clients.md").read_text()
UNIT = ("--pool", "--normalize")


def code_under(heading):
    return re.search(rf"(?sm)^#+ {heading}$.*?```python\n(.*?)```", PAGE)[1]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("library")
    for path in write_photos(folder / "photos", 6):
        Image.open(path).resize((400, 300)).save(path.with_suffix(".jpg"))
    return folder


def run_recipe(code, folder):
    with Server(MODEL, "--api-key", "KEY") as server:
        whole = code_under("LangChain, LlamaIndex and LiteLLM") + code
        return subprocess.run(
            [ROOT / "build/venv-clients/bin/python", "-"],
            input=whole.replace("http://127.0.0.1:8080", server.url),
            cwd=folder,
            # LiteLLM would otherwise download its list of prices.
            env=os.environ | {"LITELLM_LOCAL_MODEL_COST_MAP": "True", "no_proxy": "127.0.0.1"},
            capture_output=True,
            text=True,
        )


@pytest.mark.parametrize("library", ["LangChain", "LlamaIndex", "LiteLLM"])
def test_a_recipe_ranks_the_photos_as_the_command_does(library, folder):
    (query,) = encode_texts(MODEL, ["a red kite"], *UNIT)
    cosines = {
        f"photos/{path.name}": float(encode(MODEL, path, *UNIT)[0] @ query)
        for path in folder.glob("photos/*.jpg")
    }
    result = run_recipe(code_under(library), folder)
    assert result.returncode == 0, result.stderr
    found = {path: float(cosine) for cosine, path in map(str.split, result.stdout.splitlines())}
    best = sorted(cosines, key=cosines.get, reverse=True)[:3]
    assert list(found) == best
    assert found == pytest.approx({path: cosines[path] for path in best}, abs=1e-6)


def test_llamaindex_with_its_metadata_is_told_the_cure(folder):
    code = code_under("LlamaIndex").replace('keys=["path"]', "keys=[]")
    assert "list all of a node" in run_recipe(code, folder).stderr
