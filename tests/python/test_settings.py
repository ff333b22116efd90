"""Each number in each fixture's settings, set in turn to values at the edges."""

import contextlib
import json
import shutil

import gguf
import numpy as np
import percepta
import pytest
from support import CASES, FIXTURES, copy_checkpoint

EDGES = [0, 1, 3, 65536, 2**31 - 1]
NUMBERS = [gguf.GGUFValueType.UINT32, gguf.GGUFValueType.INT32, gguf.GGUFValueType.FLOAT32]


def plan_or_refuse(model):
    """Any other error, or a crash, fails the test."""
    with contextlib.suppress(percepta.ModelError, percepta.InputError):
        encoder = percepta.Encoder(model, threads=1)
        if encoder.sound:
            encoder.plan(np.zeros(9000, np.float32), sample_rate=16000)
        for shape in [(60, 90, 3), (900, 1400, 3), (1, 150, 3)] if encoder.picture else []:
            encoder.plan(np.zeros(shape, np.uint8))


def places_of_numbers(parent):
    for key, value in parent.items() if isinstance(parent, dict) else enumerate(parent):
        if type(value) in (int, float):
            yield parent, key
        elif isinstance(value, dict | list) and key != "text_config":
            yield from places_of_numbers(value)


def families_with(model):
    return [family for family, case in CASES.items() if model in case["models"]]


@pytest.mark.parametrize("family", families_with("mmproj.gguf"))
def test_in_a_gguf(family, tmp_path):
    path = shutil.copy(FIXTURES / family / "mmproj.gguf", tmp_path)
    for field in gguf.GGUFReader(path, "r+").fields.values():
        if field.types[-1] in NUMBERS:
            stored = field.parts[field.data[0]]
            for value in [*EDGES, stored[0]]:
                stored[0] = value
                plan_or_refuse(path)


@pytest.mark.parametrize("family", families_with("hf"))
def test_in_a_checkpoint(family, tmp_path):
    folder = copy_checkpoint(family, tmp_path)
    for path in sorted(folder.glob("*config.json")):
        settings = json.loads(path.read_text())
        for parent, key in places_of_numbers(settings):
            for value in [*EDGES, parent[key]]:
                parent[key] = value
                path.unlink()  # Truncating would make the file system flush it.
                path.write_text(json.dumps(settings))
                plan_or_refuse(folder)
