"""A recipe gives a fixture that Percepta passes, and the same one every time."""

import json
import subprocess
import sys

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
    command = [sys.executable, ROOT / "tools/make_fixture.py", recipe, folder]
    return subprocess.run(command, capture_output=True, text=True)


def contents_of(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*.*")}


@pytest.mark.parametrize("recipe", RECIPES, ids=lambda path: path.stem)
def test_a_recipe(recipe, tmp_path):
    folder = tmp_path / "first"
    made = make(recipe, folder)
    assert made.returncode == 0, made.stderr
    case = json.loads((folder / "case.json").read_text())
    for model in case["models"]:
        assert run("inspect", folder / model).stderr == ""
        check_case(folder, model, case["inputs"], "f32")
    if recipe == RECIPES[0]:
        assert sum(map(len, contents_of(folder).values())) < 600_000
        assert make(recipe, tmp_path / "second").returncode == 0
        assert contents_of(tmp_path / "second") == contents_of(folder)
        assert "exists; remove it" in make(recipe, folder).stderr


def test_a_committed_fixture_is_made_again(tmp_path):
    name, folder = "inkling2", tmp_path / "again"
    made = make(ROOT / f"tests/recipes/{name}.py", folder)
    assert made.returncode == 0, made.stderr
    again, committed = (load_file(f / "hf/model.safetensors") for f in (folder, FIXTURES / name))
    assert again.keys() == committed.keys()
    assert all(np.array_equal(again[key], committed[key]) for key in again)
    assert json.loads((folder / "case.json").read_text())["inputs"] == CASES[name]["inputs"]
    for entry in CASES[name]["inputs"]:
        assert error(*(np.load(f / entry["expected"]) for f in (folder, FIXTURES / name))) < 1e-5
