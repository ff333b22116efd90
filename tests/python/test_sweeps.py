"""Sweeps over every family, through the Python module.

Starting the command takes ten times as long as a tiny model does, so these tests stay in process.
"""

import json
import re
import warnings

import numpy as np
import percepta
import pytest
from PIL import Image
from releases import write_format_1_job
from support import (
    CASES,
    FIXTURES,
    INPUTS,
    LOOSEST,
    PHOTO,
    SOUND,
    SPEECH,
    copy_checkpoint,
    error,
    family_of,
    gemma3n_checkpoint,
    model_of,
    read_gguf,
    succeed,
    write_gguf,
)
from test_convert import shapes_of
from test_unused_parts import EXTRA

BOTH_FORMS = [name for name, case in CASES.items() if {"hf", "mmproj.gguf"} <= {*case["models"]}]

pytestmark = [
    pytest.mark.exhaustive,
    pytest.mark.filterwarnings("ignore::percepta.PerceptaWarning"),
]


def rows_of_entry(encoder, entry):
    """Encodes an input of a case.json, whose `args` are one flag, or one option with its number."""
    options = {}
    if words := entry.get("args"):
        flag, number = words if len(words) > 1 else (*words, 1)
        options[flag.removeprefix("--").replace("-", "_")] = int(number)
    return encoder.encode(INPUTS / entry["input"], **options)


@pytest.mark.parametrize("precision", ["int16", "bf16", "int8"])
@pytest.mark.parametrize("family", CASES)
def test_rows_and_prompts_in_the_lower_precisions(family, precision):
    case, folder = CASES[family], FIXTURES / family
    for model in case["models"]:
        encoder = percepta.Encoder(folder / model, precision=precision)
        results = [rows_of_entry(encoder, entry) for entry in case["inputs"]]
        for entry, rows in zip(case["inputs"], results, strict=True):
            wanted = np.load(folder / entry["expected"])
            assert len(rows) == entry["rows"]
            assert error(rows[:: entry["step"]], wanted) <= LOOSEST[precision]
        layout = results[0].layout
        prompt = "".join(part.text + "*" * (part.rows > 0) for part in layout.parts)
        assert (layout.tower.family, prompt) == (family_of(family), case["prompt"])


@pytest.mark.parametrize("family", CASES)
def test_rows_through_the_integer_kernels(family, monkeypatch):
    """Most fixtures are so narrow that their linears would otherwise stay in floats."""
    monkeypatch.setenv("PERCEPTA_QUANTIZE_SHORT_ROWS", "1")
    entry, errors = CASES[family]["inputs"][0], {}
    wanted = np.load(FIXTURES / family / entry["expected"])
    for precision in ("int16", "int8"):
        rows = rows_of_entry(percepta.Encoder(model_of(family), precision=precision), entry)
        errors[precision] = error(rows[:: entry["step"]], wanted)
    assert errors["int16"] < LOOSEST["int16"] and errors["int8"] < LOOSEST["int8"]
    # Only integers can be this far from floats, and int8 so much further than int16.
    assert errors["int8"] > max(1e-3, 3 * errors["int16"])


@pytest.mark.parametrize("family", CASES)
def test_the_limits_on_tokens(family, tmp_path):
    """A case has a limit of each kind to try, or null if that kind is refused."""
    encoder, limits = percepta.Encoder(model_of(family)), CASES[family]["limits"]
    path = SPEECH if family in SOUND else PHOTO
    if "size" in limits:
        Image.open(PHOTO).resize(limits["size"]).save(path := tmp_path / "large.jpg")

    def tokens(**options):
        layout = encoder.plan(path, **options)
        if family == "hunyuan-vl":  # Its authors count no learned rows.
            return np.prod(layout.pieces[0].grid)
        return layout.shape[0]

    def assert_refused(option, message):
        try:
            limited = tokens(**{option: 5})
        except ValueError as refusal:
            assert type(refusal) is ValueError and message in str(refusal)
        else:  # The limit is then the other tower's.
            assert encoder.picture and encoder.sound and limited == tokens()

    if most := limits["max_tokens"]:
        assert most / 4 <= tokens(max_tokens=most) <= most < tokens()
    else:
        assert_refused("max_tokens", "no adjustable upper limit")
    if least := limits["min_tokens"]:
        assert least <= tokens(min_tokens=least) < 1.1 * least
    else:
        assert_refused("min_tokens", "no adjustable lower limit")


def add_beside_the_tower(path, hears):
    """Appends a tensor, and returns its name. NumPy cannot load those in bfloat16."""
    data = path.read_bytes()
    end = 8 + int.from_bytes(data[:8], "little")
    header, size = json.loads(data[8:end]), len(data) - end
    others = re.compile(r"text|language|decoder|^model\.layers|^__")
    own = sorted(key for key in header if not others.search(key))
    own = [key for key in own if ("audio" in key) == hears] or own
    layer = next((key for key in own if ".0." in key), None)
    name = (layer.split(".0.")[0] + ".0" if layer else own[-1].rsplit(".", 2)[0]) + ".novel.weight"
    header[name] = {"dtype": "F32", "shape": [4], "data_offsets": [size, size + EXTRA.nbytes]}
    text = json.dumps(header).encode()
    path.write_bytes(len(text).to_bytes(8, "little") + text + data[end:] + EXTRA.tobytes())
    return name


@pytest.mark.parametrize("family", CASES)
def test_a_further_tensor_is_named_and_nothing_else(family, tmp_path):
    for name in CASES[family]["models"]:
        with warnings.catch_warnings(action="error"):
            percepta.Encoder(FIXTURES / family / name)
        if name == "hf":
            model = copy_checkpoint(family, tmp_path)
            extra = add_beside_the_tower(model / "model.safetensors", family in SOUND)
        else:
            keys, tensors = read_gguf(FIXTURES / family / name)
            extra = "a.blk.0.novel.weight" if family in SOUND else "v.blk.0.novel.weight"
            model = write_gguf(tmp_path / name, keys, tensors | {extra: EXTRA})
        cause = re.escape(f"a {family_of(family)} model does not use its tensor {extra}, so")
        with pytest.raises(percepta.ModelError, match=cause):
            percepta.Encoder(model)
        with pytest.warns(percepta.PerceptaWarning, match=cause):
            percepta.Encoder(model, allow_unused=True)


@pytest.mark.parametrize("family", [*BOTH_FORMS, "gemma3n"])
def test_a_converted_checkpoint_gives_its_rows(family, tmp_path):
    checkpoint = gemma3n_checkpoint(tmp_path) if family == "gemma3n" else FIXTURES / family / "hf"
    converted, entry = tmp_path / "mmproj.gguf", CASES[family]["inputs"][0]
    succeed("convert", checkpoint, converted, "f32")
    rows, wanted = (
        rows_of_entry(percepta.Encoder(model, precision="f32"), entry)
        for model in (converted, checkpoint)
    )
    assert rows.layout.tower.family == family_of(family) and error(rows, wanted) < 2e-5
    published = shapes_of(model_of(family))
    for name, shape in shapes_of(converted).items():
        # Older converters exchanged these two, and onyx's first layout had both frames.
        if not any(word in name for word in ("ffn_up", "ffn_down", "v.patch_embd")):
            assert shape == published[name], name


@pytest.mark.parametrize("family", [name for name in CASES if "fingerprints" in CASES[name]])
def test_each_model_is_known_by_its_fingerprint_of_format_1(family, tmp_path):
    """A case has one fingerprint for each model, and another for each model that pools."""
    for number, (words, fingerprint) in enumerate(CASES[family]["fingerprints"].items()):
        (model, *flags), out = words.split(), tmp_path / str(number)
        out.mkdir()
        encoder = percepta.Encoder(FIXTURES / family / model, precision="f32", pool=bool(flags))
        for given in (f"{int(fingerprint, 16) ^ 1:016x}", fingerprint):
            write_format_1_job(out, given, model, [], pool=bool(flags))
            (out / "manifest.jsonl").write_text('{"input": "/gone", "error": "it failed"}\n')
            if given != fingerprint:
                with pytest.raises(OSError, match="another model"):
                    encoder.encode_files(tmp_path / "none", out)
        encoder.encode_files(tmp_path / "none", out)
        assert json.loads((out / "job.json").read_text())["format_version"] == 2
