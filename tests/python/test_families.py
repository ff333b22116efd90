"""Every family against the rows of its reference."""

import itertools
import json

import numpy as np
import pytest
from support import (
    CASES,
    FIXTURES,
    INPUTS,
    PHOTO,
    encode,
    error,
    inspect,
    model_of,
    refusal,
    run,
    succeed,
)

# Random weights only screen the lower precisions for gross errors.
LOOSEST = {"f32": 0, "bf16": 0.04, "int8": 0.12}


def check(family, model, entry, precision, *words, **options):
    rows = encode(
        FIXTURES / family / model,
        INPUTS / entry["input"],
        *entry.get("args", []),
        *words,
        precision=precision,
        **options,
    )
    assert len(rows) == entry["rows"]
    wanted = np.load(FIXTURES / family / entry["expected"])
    assert error(rows[:: entry["step"]], wanted) <= max(entry["tolerance"], LOOSEST[precision])


def test_every_family_has_a_case():
    assert sorted(entry["family"] for entry in json.loads(succeed("families", "--json"))) == sorted(
        CASES
    )


@pytest.mark.parametrize("precision", LOOSEST)
@pytest.mark.parametrize("family", CASES)
def test_rows(family, precision):
    for model in CASES[family]["models"]:
        assert inspect(FIXTURES / family / model)["family"] == family
        for entry in CASES[family]["inputs"]:
            check(family, model, entry, precision)


@pytest.mark.parametrize("isa", ["generic", "avx2", "avx512", "neon"])
def test_rows_on_other_instruction_sets(isa):
    if "this CPU has only" in run("inspect", model_of("llava"), env={"PERCEPTA_ISA": isa}).stderr:
        pytest.skip(f"this CPU lacks {isa}")
    assert inspect(model_of("llava"), env={"PERCEPTA_ISA": isa})["kernels"].startswith(isa + ",")
    for family in ("idefics3", "qwen2.5-vl", "mobilevlm", "lfm2-audio"):
        check(family, "mmproj.gguf", CASES[family]["inputs"][0], "f32", env={"PERCEPTA_ISA": isa})


@pytest.mark.parametrize("device", ["cuda", "ggml-cpu", "vulkan", "metal", "cann"])
def test_rows_on_other_devices(device):
    if device not in {entry["device"] for entry in json.loads(succeed("devices", "--json"))}:
        pytest.skip(f"there is no device {device} here")
    precisions = {"cuda": ["f32", "bf16"], "ggml-cpu": ["f32"]}.get(device, ["bf16"])
    for family, precision in itertools.product(CASES, precisions):
        model, entry = CASES[family]["models"][0], CASES[family]["inputs"][0]
        check(family, model, entry, precision, "--device", device)


def test_a_device_that_is_not_there():
    message = refusal("inspect", model_of("llava"), "--device", "cuda:99", status=2)
    assert "no device 'cuda:99'" in message and "auto, cpu, reference" in message


@pytest.mark.parametrize("family", ["llava-next", "qwen3-vl", "mobilevlm", "lfm2-audio"])
def test_rows_on_the_reference_device(family):
    check(family, "mmproj.gguf", CASES[family]["inputs"][0], "f32", "--device", "reference")


@pytest.mark.parametrize(
    ("family", "prompt"),
    [
        ("llava", "*"),
        ("gemma3", "\n\n<start_of_image>*<end_of_image>\n\n"),
        ("gemma3n", "\n\n<start_of_image>*<end_of_image>\n\n"),
        ("qwen3-vl", "<|vision_start|>*<|vision_end|>"),
        ("glm4v", "<|begin_of_image|>*<|end_of_image|>"),
        ("onyx", "<|image_start|>*<|image_end|>"),
        ("pixtral", "*[IMG_END]"),
        ("internvl", "<img>*</img>"),
        (
            "idefics3",
            "@<row_1_col_1>*@<row_1_col_2>*@<row_1_col_3>*\n@<row_2_col_1>*@<row_2_col_2>*@<row_2_col_3>*\n\n@<global-img>*@",
        ),
    ],
)
def test_prompts(family, prompt):
    assert prompt_of(model_of(family)) == prompt.replace("@", "<fake_token_around_image>")


def prompt_of(model, *words):
    return "".join(
        part["text"] + "*" * (part["rows"] > 0) for part in inspect(model, PHOTO, *words)["prompt"]
    )


def test_prompts_of_slices_and_tiles():
    line = "<slice>*</slice>" * 2
    assert (
        prompt_of(model_of("minicpm-v"), "--max-tokens", 40)
        == f"<image_id>0</image_id><image>*</image>{line}\n{line}"
    )
    tiles = "".join(f"<|img_row_{row}_col_{column}|>*" for row in (1, 2) for column in (1, 2, 3))
    assert (
        prompt_of(model_of("lfm2-vl"), "--max-tokens", 96)
        == f"<|image_start|>{tiles}<|img_thumbnail|>*<|image_end|>"
    )
