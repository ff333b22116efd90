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
SILENCE = np.zeros(9000, np.float32)
NUMBERS = [gguf.GGUFValueType.UINT32, gguf.GGUFValueType.INT32, gguf.GGUFValueType.FLOAT32]


pytestmark = [
    pytest.mark.exhaustive,
    pytest.mark.filterwarnings("ignore::percepta.PerceptaWarning"),
]


def outcome_of(model):
    """The shapes of some inputs' rows, up to a refusal. Any other error, or a crash, fails."""
    shapes = []
    with contextlib.suppress(percepta.ModelError, percepta.InputError):
        encoder = percepta.Encoder(model, threads=1, precision="f32")
        if encoder.sound:
            shapes.append(encoder.plan(SILENCE, sample_rate=16000).shape)
        for shape in [(60, 90, 3), (900, 1400, 3), (1, 150, 3)] if encoder.picture else []:
            shapes.append(encoder.plan(np.zeros(shape, np.uint8)).shape)
    return shapes


def encode_if_quick(model):
    """Returns whether it encoded. A refusal is fine, but rows must be finite and as planned."""
    with contextlib.suppress(percepta.ModelError, percepta.InputError):
        encoder = percepta.Encoder(model, threads=1, precision="f32")
        source = np.full((60, 90, 3), 90, np.uint8) if encoder.picture else SILENCE
        options = {} if encoder.picture else {"sample_rate": 16000}
        layout = encoder.plan(source, **options)
        if layout.flops < 2e10 and layout.working_bytes < 3e8:
            rows = encoder.encode(source, **options)
            assert rows.shape == layout.shape and np.isfinite(rows).all()
            return True
    return False


def try_edges(model, setters):
    """Each setter is given an edge, or None to restore its number."""
    usual, refused = outcome_of(model), 0
    assert usual and encode_if_quick(model)
    encoded = [usual]
    for set_number in setters:
        for value in EDGES:
            set_number(value)
            outcome = outcome_of(model)
            refused += not outcome
            # Each number is encoded at 3, and at any edge that gives rows of a new shape.
            if outcome and (value == 3 or outcome not in encoded):
                encoded.append(outcome)
                encode_if_quick(model)
        set_number(None)
        assert outcome_of(model) == usual
    assert refused >= len(EDGES)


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

    def setter_of(stored, original):
        return lambda value: stored.put(0, original if value is None else value)

    fields = gguf.GGUFReader(path, "r+").fields.values()
    numbers = [field.parts[field.data[0]] for field in fields if field.types[-1] in NUMBERS]
    try_edges(path, [setter_of(stored, stored[0]) for stored in numbers])


@pytest.mark.parametrize("family", families_with("hf"))
def test_in_a_checkpoint(family, tmp_path):
    folder = copy_checkpoint(family, tmp_path)

    def setter_of(path, settings, parent, key, original):
        def set_number(value):
            parent[key] = original if value is None else value
            path.unlink()  # Truncating would make the file system flush it.
            path.write_text(json.dumps(settings))

        return set_number

    files = {path: json.loads(path.read_text()) for path in sorted(folder.glob("*config.json"))}
    try_edges(
        folder,
        [
            setter_of(path, settings, parent, key, parent[key])
            for path, settings in files.items()
            for parent, key in places_of_numbers(settings)
        ],
    )
