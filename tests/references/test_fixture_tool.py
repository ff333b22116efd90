"""A recipe gives a fixture that Percepta passes, and the same one every time."""

import json
import subprocess
import sys

import pytest
from support import ROOT, check_case, run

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
