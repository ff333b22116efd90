"""Every family against the rows of its reference."""

import json

import pytest
from support import (
    CASES,
    FIXTURES,
    INPUTS,
    LOOSEST,
    PHOTO,
    check_case,
    inspect,
    model_of,
    refusal,
    run,
    succeed,
)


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
            check_case(FIXTURES / family, model, entry, precision)


@pytest.mark.parametrize("isa", ["generic", "avx2", "avx512", "neon"])
def test_rows_on_other_instruction_sets(isa):
    if "this CPU has only" in run("inspect", model_of("llava"), env={"PERCEPTA_ISA": isa}).stderr:
        pytest.skip(f"this CPU lacks {isa}")
    assert inspect(model_of("llava"), env={"PERCEPTA_ISA": isa})["kernels"].startswith(isa + ",")
    for family in ("idefics3", "qwen2.5-vl", "mobilevlm", "lfm2-audio"):
        check_case(
            FIXTURES / family,
            "mmproj.gguf",
            CASES[family]["inputs"][0],
            "f32",
            env={"PERCEPTA_ISA": isa},
        )


def test_a_device_that_is_not_there():
    message = refusal("inspect", model_of("llava"), "--device", "cuda:99", status=2)
    assert "no device 'cuda:99'" in message and "auto, cpu, reference" in message


@pytest.mark.parametrize("family", ["llava-next", "qwen3-vl", "mobilevlm", "lfm2-audio"])
def test_rows_on_the_reference_device(family):
    check_case(
        FIXTURES / family, "mmproj.gguf", CASES[family]["inputs"][0], "f32", "--device", "reference"
    )


def prompt_of(model, *words, path=PHOTO):
    return "".join(
        part["text"] + "*" * (part["rows"] > 0) for part in inspect(model, path, *words)["prompt"]
    )


@pytest.mark.parametrize("family", CASES)
def test_prompts(family):
    path = INPUTS / CASES[family]["inputs"][0]["input"]
    for model in CASES[family]["models"]:
        assert prompt_of(FIXTURES / family / model, path=path) == CASES[family]["prompt"]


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
