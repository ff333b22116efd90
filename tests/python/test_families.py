"""Every family against the rows of its reference."""

import json
import re

import pytest
from support import (
    CASES,
    FIXTURES,
    IS_SANITIZED,
    PHOTO,
    SOUND,
    TEXT_CASES,
    VECTORS,
    check_case,
    family_of,
    inspect,
    model_of,
    refusal,
    run,
    succeed,
)


def starred(parts):
    return "".join(part["text"] + "*" * (part["rows"] > 0) for part in parts)


def test_every_family_has_a_case():
    listed = [entry["family"] for entry in json.loads(succeed("families", "--json"))]
    of_text = {case["family"] for case in TEXT_CASES.values()}
    of_text.add(inspect(VECTORS / "embedding-gemma2/model")["text"]["family"])
    assert sorted(listed) == sorted({*map(family_of, CASES), *of_text})


def test_the_list_has_each_cases_formats():
    listed = {entry["family"]: entry for entry in json.loads(succeed("families", "--json"))}
    for name, case in CASES.items():
        entry = listed[family_of(name)]
        assert entry["models"] and entry["modality"] == ("sound" if name in SOUND else "picture")
        assert entry["reads_checkpoints"] or "hf" not in case["models"]
        if "mmproj.gguf" in case["models"]:
            data = model_of(name).read_bytes()[:8192]
            assert any(kind.encode() in data for kind in entry["projectors"]), name
    assert re.search("(?m)^qwen3-vl +images +GGUF, checkpoint +.*Qwen3.5", succeed("families"))


@pytest.mark.parametrize("family", CASES)
def test_rows_and_prompts(family):
    case = CASES[family]
    for model in case["models"]:
        first = check_case(FIXTURES / family, model, case["inputs"], "f32")[0]
        assert (first["family"], starred(first["prompt"])) == (family_of(family), case["prompt"])


@pytest.mark.parametrize("isa", ["generic", "avx2", "avx512", "neon"])
def test_rows_on_other_instruction_sets(isa):
    if "this CPU has only" in run("inspect", model_of("llava"), env={"PERCEPTA_ISA": isa}).stderr:
        pytest.skip(f"this CPU lacks {isa}")
    assert inspect(model_of("llava"), env={"PERCEPTA_ISA": isa})["kernels"].startswith(isa + ",")
    for family in ("idefics3", "qwen2.5-vl", "mobilevlm", "lfm2-audio"):
        check_case(
            FIXTURES / family,
            "mmproj.gguf",
            CASES[family]["inputs"][:1],
            "f32",
            env={"PERCEPTA_ISA": isa},
        )


@pytest.mark.parametrize(
    ("isa", "precision"),
    [
        ("generic", "f32"),
        ("avx2", "int16"),
        ("avx2-vnni", "int16"),
        ("avx512", "int16"),
        ("avx512-vnni", "int16"),
        ("avx512-bf16", "int16"),
        ("avx512-zen", "int16"),
        ("amx", "bf16"),
    ],
)
def test_what_auto_chooses(isa, precision):
    result = run(
        "inspect", model_of("llava"), "--device", "cpu", "--json", env={"PERCEPTA_ISA": isa}
    )
    if "this CPU has only" in result.stderr:
        pytest.skip(f"this CPU lacks {isa}")
    assert json.loads(result.stdout)["precision"] == precision


def test_a_device_that_is_not_there():
    message = refusal("inspect", model_of("llava"), "--device", "cuda:99", status=2)
    assert "no device 'cuda:99'" in message and "auto, cpu, reference" in message


@pytest.mark.parametrize("family", ["llava-next", "qwen3-vl", "mobilevlm", "lfm2-audio"])
def test_rows_on_the_reference_device(family):
    check_case(
        FIXTURES / family,
        "mmproj.gguf",
        CASES[family]["inputs"][:1],
        "f32",
        "--device",
        "reference",
    )


def prompt_of(model, *words):
    return starred(inspect(model, PHOTO, *words)["prompt"])


def test_the_prompt_follows_the_limit_on_tokens():
    line = "<slice>*</slice>" * 2
    assert (
        prompt_of(model_of("minicpm-v"), "--max-tokens", 40)
        == f"<image_id>0</image_id><image>*</image>{line}\n{line}"
    )


@pytest.mark.skipif(not IS_SANITIZED, reason="test_sweeps.py does this through the Python module")
@pytest.mark.parametrize("family", CASES)
def test_the_integer_kernels_under_the_sanitizers(family):
    model, first = CASES[family]["models"][0], CASES[family]["inputs"][:1]
    for precision in ("int16", "int8"):
        check_case(
            FIXTURES / family, model, first, precision, env={"PERCEPTA_QUANTIZE_SHORT_ROWS": 1}
        )
