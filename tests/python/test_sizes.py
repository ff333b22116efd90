"""Pictures of every shape: the planned rows or a clear refusal, and transformers' sizes."""

import json
import random

import numpy as np
import pytest
from PIL import Image
from reference import image_processor
from support import FIXTURES, IS_SANITIZED, PHOTO, VISION, inspect, model_of, probe, refusal, run

SEEDED = random.Random(0)
LARGEST = (1400, 1000) if IS_SANITIZED else (4000, 3000)  # Attention is 20 times slower then.
EXTREMES = [(1, 1), (1, 300), (2, 1), (27, 29), (8000, 30), (30, 3000), LARGEST]
SWEEP = EXTREMES + [(SEEDED.randint(1, 900), SEEDED.randint(1, 900)) for _ in range(3)]
# Halves of cells and squares are where rules tie.
TIES = [
    (a * unit, b * unit)
    for unit in (14, 16, 42, 56)
    for a, b in [(1, 1), (3, 3), (3, 5), (5, 7), (6, 4), (9, 9), (13, 7)]
]
MANY = [
    *SWEEP,
    *TIES,
    *[(side, side) for side in (100, 333, 725, 1000, 2000)],
    *[(SEEDED.randint(1, 1300), SEEDED.randint(1, 1300)) for _ in range(25)],
]


@pytest.fixture(scope="module")
def pictures(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sizes")
    for width, height in SWEEP:
        Image.open(PHOTO).resize((width, height)).save(folder / f"{width}x{height}.jpg")
    return sorted(folder.iterdir())


def plans_of(model, sizes):
    lines = probe(
        "plan", model, data="".join(f"{width} {height}\n" for width, height in sizes).encode()
    )
    return [json.loads(line) for line in lines.splitlines()]


@pytest.mark.parametrize("family", VISION)
def test_the_planned_rows_or_a_refusal(family, pictures, tmp_path):
    result = run("encode", "-m", model_of(family), *pictures, "-o", tmp_path)
    plans = plans_of(model_of(family), [path.stem.split("x") for path in pictures])
    refusals = [line for line in result.stderr.splitlines() if not line.endswith(" a second")]
    for path, plan in zip(pictures, plans, strict=True):
        if plan is None:
            line = refusals.pop(0)
            assert path.name in line and "crop it" in line
        else:
            rows = np.load(tmp_path / f"{path.name}.npy")
            assert len(rows) == plan["rows"] and np.isfinite(rows).all()
    assert (refusals, result.returncode) == ([], None in plans)
    assert plans.count(None) <= 2


def by_patches(out, processor):
    return [[int(side) * processor.patch_size for side in out["image_grid_thw"][0][[2, 1]]]]


def by_pixels(out, _):
    pixels = out["pixel_values"]
    return [[pixels.shape[-1], pixels.shape[-2]]] * int(np.prod(pixels.shape[:-3]))


def by_aspect_id(out, processor):
    grids = [
        (rows, columns) for rows in range(1, 5) for columns in range(1, 5) if rows * columns <= 4
    ]
    return [
        [
            side * processor.size["width"]
            for side in reversed(grids[int(out["aspect_ratio_ids"][0][0]) - 1])
        ]
    ]


def by_shapes(out, _):
    return [[16 * int(width), 16 * int(height)] for height, width in out["spatial_shapes"]]


PIECES = {
    **dict.fromkeys(["qwen2-vl", "qwen2.5-vl", "qwen3-vl", "glm4v", "onyx"], by_patches),
    **dict.fromkeys(
        [
            "llava",
            "llava-next",
            "granite-vision",
            "idefics3",
            "internvl",
            "pixtral",
            "mistral3",
            "dinov2",
            "clip",
            "gemma3",
        ],
        by_pixels,
    ),
    "mllama": by_aspect_id,
    "lfm2-vl": by_shapes,
}
OPTIONS = {"internvl": {"crop_to_patches": True}, "mistral3": {"patch_size": 28}}


@pytest.mark.parametrize("family", PIECES)
def test_sizes_equal_those_of_transformers(family):
    checkpoint = FIXTURES / family / "hf"
    processor = image_processor(str(checkpoint))
    compared = 0
    for size, plan in zip(MANY, plans_of(checkpoint, MANY), strict=True):
        try:
            out = processor(
                images=[Image.new("RGB", size)],
                return_tensors="pt",
                do_rescale=False,
                do_normalize=False,
                **OPTIONS.get(family, {}),
            )
        except ValueError as refused:  # Where it merely trips over a side of 0, we keep 1 instead.
            assert plan is None or "aspect ratio" not in str(refused), size
            continue
        assert plan["pieces"] == PIECES[family](out, processor), size
        compared += 1
    assert compared >= len(MANY) - 4


@pytest.mark.parametrize(
    ("family", "limit"),
    [
        *[
            (family, 50)
            for family in (
                "qwen2-vl",
                "qwen2.5-vl",
                "qwen3-vl",
                "glm4v",
                "onyx",
                "youtu-vl",
                "pixtral",
                "mistral3",
                "minicpm-v",
                "internvl",
                "nemotron-v2-vl",
            )
        ],
        ("idefics3", 50),
        ("llava-next", 120),
        ("granite-vision", 150),
        ("deepseek-ocr", 200),
    ],
)
def test_the_upper_limit_on_tokens(family, limit):
    assert (
        limit / 4
        <= inspect(model_of(family), PHOTO, "--max-tokens", limit)["rows"]
        <= limit
        < inspect(model_of(family), PHOTO)["rows"]
    )


@pytest.mark.parametrize("family", ["qwen2-vl", "qwen3-vl", "glm4v", "lfm2-vl"])
def test_the_lower_limit_on_tokens(family):
    assert 1000 <= inspect(model_of(family), PHOTO, "--min-tokens", 1000)["rows"] < 1100


def test_an_option_that_a_model_lacks_is_refused():
    assert "no upper limit" in refusal("inspect", model_of("llava"), "--max-tokens", 5, status=2)
    assert "no pooled output" in refusal("inspect", model_of("llava"), "--pool", status=2)
    assert "at least 9 rows" in refusal(
        "inspect", model_of("internvl"), "--max-tokens", 5, status=2
    )
