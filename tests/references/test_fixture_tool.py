"""A recipe gives a fixture that Percepta passes, and the same one every time."""

import json
import subprocess
import sys

import make_fixture
import numpy as np
import pytest
from safetensors.numpy import load_file
from support import CASES, FIXTURES, ROOT, check_case, error, run

# What the others make is among the fixtures.
RECIPES = [
    path
    for path in sorted((ROOT / "tests/recipes").glob("*.py"), reverse=True)
    if path.stem in ("qwen2_vl", "qwen2_audio", "granite4_vision")
]


def make(recipe, folder):
    """Returns the tool's exit status. A process of its own would first import transformers."""
    return make_fixture.main([str(recipe), str(folder)])


def contents_of(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*.*")}


@pytest.mark.parametrize("recipe", RECIPES, ids=lambda path: path.stem)
def test_a_recipe(recipe, tmp_path, capsys):
    folder = tmp_path / "first"
    assert make(recipe, folder) == 0
    case = json.loads((folder / "case.json").read_text())
    for model in case["models"]:
        assert run("inspect", folder / model).stderr == ""
        check_case(folder, model, case["inputs"], "f32")
    if recipe == RECIPES[0]:
        assert sum(map(len, contents_of(folder).values())) < 600_000
        tool = [sys.executable, make_fixture.__file__]
        subprocess.run([*tool, recipe, tmp_path / "second"], check=True)
        assert contents_of(tmp_path / "second") == contents_of(folder)
        assert make(recipe, folder) == 1 and "exists; remove it" in capsys.readouterr().err


def test_a_committed_fixture_is_made_again(tmp_path):
    name, folder = "inkling2", tmp_path / "again"
    assert make(ROOT / f"tests/recipes/{name}.py", folder) == 0
    again, committed = (load_file(f / "hf/model.safetensors") for f in (folder, FIXTURES / name))
    assert again.keys() == committed.keys()
    assert all(np.array_equal(again[key], committed[key]) for key in again)
    assert json.loads((folder / "case.json").read_text())["inputs"] == CASES[name]["inputs"]
    for entry in CASES[name]["inputs"]:
        assert error(*(np.load(f / entry["expected"]) for f in (folder, FIXTURES / name))) < 1e-5
