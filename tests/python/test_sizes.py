"""Pictures of every shape: the planned rows or a clear refusal."""

import random

import numpy as np
import pytest
from PIL import Image
from support import PHOTO, VISION, model_of, plans_of, refusal, run

SEEDED = random.Random(0)
EXTREMES = [(1, 1), (1, 300), (2, 1), (27, 29), (8000, 30), (30, 3000), (1400, 1000)]
SWEEP = EXTREMES + [(SEEDED.randint(1, 900), SEEDED.randint(1, 900)) for _ in range(3)]


@pytest.fixture(scope="module")
def pictures(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sizes")
    for width, height in SWEEP:
        Image.open(PHOTO).resize((width, height)).save(folder / f"{width}x{height}.jpg")
    return sorted(folder.iterdir())


def check_rows_or_refusals(family, pictures, tmp_path):
    """Returns how many were refused."""
    result = run("encode", "-m", model_of(family), *pictures, "-o", tmp_path)
    plans = plans_of(model_of(family), [path.stem.split("x") for path in pictures])
    refusals = result.stderr.splitlines()
    for path, plan in zip(pictures, plans, strict=True):
        if plan is None:
            line = refusals.pop(0)
            assert path.name in line and "crop it" in line
        else:
            rows = np.load(tmp_path / f"{path.name}.npy")
            assert len(rows) == plan["rows"] and np.isfinite(rows).all()
    assert (refusals, result.returncode) == ([], None in plans)
    return plans.count(None)


@pytest.mark.exhaustive
@pytest.mark.parametrize("family", VISION)
def test_the_planned_rows_or_a_refusal(family, pictures, tmp_path):
    assert check_rows_or_refusals(family, pictures, tmp_path) <= 2


def test_an_option_that_a_model_lacks_is_refused():
    assert "no pooled output" in refusal("inspect", model_of("llava"), "--pool", status=2)
    assert "at least 9 rows" in refusal(
        "inspect", model_of("internvl"), "--max-tokens", 5, status=2
    )
