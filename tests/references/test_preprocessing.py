"""Sizes, pixels and windows against transformers' processors, for every family that has one."""

import random

import numpy as np
import pytest
import torch
import torchvision.transforms.v2
import transformers as hf
from PIL import Image
from reference import Reference, image_processor, processor_options
from support import (
    CASES,
    FIXTURES,
    PHOTO,
    SOUND,
    VISION,
    copy_checkpoint,
    edit_json,
    encode,
    error,
    plans_of,
    probe,
    refusal,
    speech,
    write_wav,
)
from test_pixels import TORCHVISION
from test_sizes import SWEEP, check_rows_or_refusals

SEEDED = random.Random(1)
WINDOW = 30 * 16000
GRIDS = ("image_grid_thw", "image_grid_hw", "target_sizes")
# Halves of cells and squares are where rules tie.
TIES = [
    (a * unit, b * unit)
    for unit in (14, 16, 42, 56)
    for a, b in [(1, 1), (3, 3), (3, 5), (5, 7), (6, 4), (9, 9), (13, 7)]
]
MANY = [
    *SWEEP,
    (4000, 3000),
    *TIES,
    *[(side, side) for side in (100, 333, 725, 1000, 2000)],
    *[(SEEDED.randint(1, 1300), SEEDED.randint(1, 1300)) for _ in range(25)],
]


def with_checkpoints(families):
    return [family for family in families if "hf" in CASES[family]["models"]]


@pytest.fixture(scope="module")
def phones_photo(tmp_path_factory):
    path = tmp_path_factory.mktemp("phone") / "4000x3000.jpg"
    Image.open(PHOTO).resize((4000, 3000)).save(path)
    return path


@pytest.mark.parametrize("family", VISION)
def test_a_phones_photo_gives_the_planned_rows(family, phones_photo, tmp_path):
    """It is here for its time: some families attend over 60,000 patches."""
    assert check_rows_or_refusals(family, [phones_photo], tmp_path) == 0


def by_patches(out, processor):
    grids = next(out[key] for key in GRIDS if key in out)
    side = getattr(processor, "patch_size", None) or processor.size["width"]
    return [[int(grid[-1]) * side, int(grid[-2]) * side] for grid in grids]


def by_pixels(out, _):
    """Tiles of another size come before the whole."""
    return [
        [pixels.shape[-1], pixels.shape[-2]]
        for pixels in (out[key] for key in ("pixel_values_local", "pixel_values") if key in out)
        for _ in range(np.prod(pixels.shape[:-3]))
    ]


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


def by_positions(out, _):
    """Gemma 4's, which has a row of pixels for each position."""
    side = round((out["pixel_values"].shape[-1] / 3) ** 0.5)
    return [[side * (int(last) + 1) for last in out["image_position_ids"][0].amax(0)]]


def pieces_of(out, processor):
    readers = {
        **dict.fromkeys(GRIDS, by_patches),
        "image_position_ids": by_positions,
        "aspect_ratio_ids": by_aspect_id,
        "spatial_shapes": by_shapes,
    }
    return next((readers[key] for key in readers if key in out), by_pixels)(out, processor)


@pytest.mark.parametrize("family", with_checkpoints(VISION))
def test_sizes_equal_those_of_transformers(family):
    checkpoint = FIXTURES / family / "hf"
    processor = image_processor(str(checkpoint))
    options = processor_options(hf.AutoConfig.from_pretrained(checkpoint))
    compared = 0
    for size, plan in zip(MANY, plans_of(checkpoint, MANY), strict=True):
        try:
            out = processor(
                images=[Image.new("RGB", size)],
                return_tensors="pt",
                do_rescale=False,
                do_normalize=False,
                **options,
            )
        except (ValueError, ZeroDivisionError) as refused:
            # Where it merely trips over a side of 0, we keep 1 instead.
            assert plan is None or "aspect ratio" not in str(refused), size
            continue
        wanted = pieces_of(out, processor)
        if family == "lighton-ocr":  # A single patch would merge into no row.
            wanted = np.maximum(wanted, 28).tolist()
        assert plan["pieces"] == wanted, size
        compared += 1
    assert compared >= len(MANY) - 4


@pytest.mark.parametrize("family", ["gemma3", "idefics3", "llava"])
def test_a_jpegs_pieces_are_those_of_transformers(family):
    checkpoint = FIXTURES / family / "hf"
    pixels = image_processor(str(checkpoint))(
        Image.open(PHOTO), do_rescale=False, do_normalize=False, return_tensors="np"
    )["pixel_values"]
    assert probe("pieces", checkpoint, PHOTO) == np.moveaxis(pixels, -3, -1).astype("u1").tobytes()


@pytest.mark.parametrize(("number", "mode"), [(0, "bilinear"), (1, "bicubic")])
def test_resizing_equals_torchvisions_bit_for_bit(number, mode):
    seeded = random.Random(number)
    for _ in range(40):
        width, height, across, down = (
            seeded.choice([2, 16, 64, seeded.randint(1, 40), seeded.randint(1, 700)])
            for _ in range(4)
        )
        pixels = np.frombuffer(seeded.randbytes(width * height * 3), "u1").reshape(height, width, 3)
        wanted = torchvision.transforms.v2.functional.resize(
            torch.from_numpy(pixels.transpose(2, 0, 1).copy()),
            [down, across],
            torchvision.transforms.InterpolationMode(mode),
        )
        found = probe(
            "resize", width, height, across, down, number, TORCHVISION, data=pixels.tobytes()
        )
        assert found == wanted.permute(1, 2, 0).numpy().tobytes(), (width, height, across, down)


# Else transformers would make up the missing parts at their published sizes, which takes a minute.
SMALL_STAND_INS = {
    "gemma3n-audio": {
        "vision_config": {"architecture": "test_resnet"},
        "text_config.vocab_size_per_layer_input": 8,
        "text_config.hidden_size_per_layer_input": 2,
        "text_config.intermediate_size": 8,
    },
    "parakeet": {"vision_config": {"num_hidden_layers": 0, "video_temporal_patch_size": 2}},
    "qwen2.5-omni-audio": {"thinker_config.vision_config": {"depth": 0, "hidden_size": 16}},
}


@pytest.mark.parametrize("family", with_checkpoints(SOUND))
def test_rows_around_the_windows_equal_those_of_transformers(family, tmp_path):
    checkpoint = FIXTURES / family / "hf"
    copy = copy_checkpoint(family, tmp_path)
    edit_json(copy / "config.json", SMALL_STAND_INS.get(family, {}))
    reference = Reference(str(copy))
    for count in (700, 12800, WINDOW - 160, WINDOW, WINDOW + 160, WINDOW + 1000):
        path = write_wav(tmp_path / "a.wav", speech(count))
        if len(wanted := reference.rows(path)) == 0:
            assert "too short" in refusal("inspect", checkpoint, path)
        else:
            assert error(encode(checkpoint, path), wanted) < 2e-4, count
