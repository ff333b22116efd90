"""What the tests share: the built programs, the fixtures, and ways to alter a model."""

import itertools
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import wave
from pathlib import Path

import gguf
import numpy as np
import pytest
from safetensors.numpy import save_file

ROOT = Path(__file__).parents[2]
BUILD = Path(os.environ.get("PERCEPTA_BUILD", ROOT / "build")).resolve()
PERCEPTA = Path(os.environ.get("PERCEPTA_COMMAND", BUILD / "percepta"))
CMAKE_CACHE = dict(re.findall(r"(?m)^(\w+):\w+=(.*)", (BUILD / "CMakeCache.txt").read_text()))
IS_SANITIZED = CMAKE_CACHE["PERCEPTA_SANITIZE"].startswith("address")
# The packages bundle the newest libvips and libheif, whatever the build folder has.
HAS_NEW_DECODERS = "PERCEPTA_COMMAND" in os.environ or (
    tuple(map(int, CMAKE_CACHE.get("VIPS_VERSION", "0").split("."))) >= (8, 18)
)
FIXTURES = ROOT / "tests/fixtures"
INPUTS = FIXTURES / "inputs"
AWKWARD = FIXTURES / "awkward"
PHOTO = INPUTS / "photo.jpg"
SPEECH = INPUTS / "speech.wav"
CASES = {
    path.parent.name: json.loads(path.read_text()) for path in sorted(FIXTURES.glob("*/case.json"))
}
TEXT = FIXTURES / "text"
TEXT_CASES = {
    path.parent.name: json.loads(path.read_text()) for path in sorted(TEXT.glob("*/case.json"))
}
VECTORS = FIXTURES / "vectors"
VECTOR_CASES = {
    path.parent.name: json.loads(path.read_text()) for path in sorted(VECTORS.glob("*/case.json"))
}
SOUND = [name for name, case in CASES.items() if case["inputs"][0]["input"] == "speech.wav"]
VISION = [name for name in CASES if name not in SOUND]


def family_of(case):
    """A family with several forms has a case for each."""
    return CASES[case].get("family", case)


def model_of(family):
    return FIXTURES / family / CASES[family]["models"][0]


def with_text(name="siglip"):
    """A checkpoint with towers for pictures and for text."""
    return TEXT / name / "hf"


def example(path, *words):
    environment = os.environ | {"PYTHONPATH": str(BUILD / "python")}
    return subprocess.check_output(
        [sys.executable, ROOT / "examples" / path, *words], env=environment, text=True
    )


def first_release(folder):
    """Its headers and examples, as they were released."""
    subprocess.run(["tar", "-C", folder, "-xf", FIXTURES / "release-1.tar.gz"], check=True)
    return folder


def run(*words, env=None, keeps_progress=False, **options):
    """Lines of progress are dropped, since they come only on a machine that is slow enough."""
    result = subprocess.run(
        [PERCEPTA, *map(str, words)],
        capture_output=True,
        encoding="utf-8",
        errors="replace",
        env=os.environ | {key: str(value) for key, value in (env or {}).items()},
        timeout=300,
        **options,
    )
    if not keeps_progress:
        result.stderr = re.sub(r"(?m)^percepta: \d+% done: .*\n", "", result.stderr)
    return result


def succeed(*words, **options):
    result = run(*words, **options)
    assert result.returncode == 0, result.stderr
    return result.stdout


def refusal(*words, status=1, **options):
    """The one line that a failing command prints."""
    result = run(*words, **options)
    assert (result.returncode, result.stderr.count("\n")) == (status, 1), result.stderr
    return result.stderr


def with_peak_memory(*words):
    """The command's messages, and the most bytes that it held."""
    script = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:]);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    command = [sys.executable, "-c", script, PERCEPTA, *map(str, words)]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    return result.stderr, int(result.stdout.split()[-1]) * 1024


def encode(model, path, *words, precision="f32", **options):
    with tempfile.TemporaryDirectory() as scratch:
        output = Path(scratch) / "rows.npy"
        succeed(
            "encode", "-m", model, "-o", output, "--precision", precision, path, *words, **options
        )
        return np.load(output)


def encode_texts(model, texts, *words, precision="f32"):
    given = [word for text in texts for word in ("--text", text)]
    return encode(model, *given, *words, precision=precision)


def encode_with_warnings(model, path, *words):
    """The rows, or None if it is refused, and what it says."""
    with tempfile.TemporaryDirectory() as scratch:
        output = Path(scratch) / "rows.npy"
        result = run("encode", "-m", model, path, "-o", output, "--precision", "f32", *words)
        assert result.returncode in (0, 1), result.stderr
        return np.load(output) if result.returncode == 0 else None, result.stderr


def inspect(*words, **options):
    return json.loads(succeed("inspect", *words, "--json", **options))


def require(model):
    """Skips if the hub cannot be reached."""
    result = run("inspect", model)
    if result.returncode != 0 and (
        "cannot be reached" in result.stderr or "HF_HUB_OFFLINE" in result.stderr
    ):
        pytest.skip(result.stderr)
    assert result.returncode == 0, result.stderr


def absent(device):
    """Skips the test or, if PERCEPTA_TEST_REQUIRE names the device, fails it."""
    is_required = os.environ.get("PERCEPTA_TEST_REQUIRE") == device
    (pytest.fail if is_required else pytest.skip)(f"there is no device {device} here")


def probe(*words, data=b""):
    return subprocess.run(
        [BUILD / "probe", *map(str, words)], input=data, stdout=subprocess.PIPE, check=True
    ).stdout


def plans_of(model, sizes):
    """Each size's rows and pieces, or None if it is refused."""
    data = "".join(f"{width} {height}\n" for width, height in sizes).encode()
    return [json.loads(line) for line in probe("plan", model, data=data).splitlines()]


def error(rows, wanted):
    assert rows.shape == wanted.shape
    return np.linalg.norm(rows.astype(np.float64) - wanted) / np.linalg.norm(wanted)


# Random weights only screen the lower precisions for gross errors.
LOOSEST = {"f32": 0, "int16": 0.01, "bf16": 0.04, "int8": 0.12}


def check_case(folder, model, entries, precision, *words, **options):
    """Inputs of a case.json against their reference's rows. Returns what --json says of each."""
    said = []
    for own_words, group in itertools.groupby(entries, lambda entry: entry.get("args", [])):
        group = list(group)
        paths = [INPUTS / entry["input"] for entry in group]
        with tempfile.TemporaryDirectory() as scratch:
            command = ["encode", "-m", folder / model, *paths, "-o", scratch, "--json"]
            lines = succeed(*command, "--precision", precision, *own_words, *words, **options)
            for entry, line in zip(group, lines.splitlines(), strict=True):
                said.append(json.loads(line))
                rows, wanted = np.load(said[-1]["output"]), np.load(folder / entry["expected"])
                assert len(rows) == entry["rows"]
                assert error(rows[:: entry["step"]], wanted) <= max(
                    entry["tolerance"], LOOSEST[precision]
                )
    return said


def unit(rows):
    return rows / np.linalg.norm(rows, axis=-1, keepdims=True)


def write_wav(path, samples):
    with wave.open(str(path), "wb") as file:
        file.setparams((samples.shape[1] if samples.ndim > 1 else 1, 2, 16000, 0, "NONE", ""))
        file.writeframes(samples.astype("<i2").tobytes())
    return path


def speech(count=None):
    with wave.open(str(SPEECH)) as file:
        samples = np.frombuffer(file.readframes(file.getnframes()), "<i2")
    return samples if count is None else np.resize(samples, count)


def ffmpeg(*words):
    subprocess.run(["ffmpeg", "-v", "error", "-y", *map(str, words)], check=True)
    return words[-1]


def read_gguf(path):
    """The keys, and the tensors as floats."""
    reader = gguf.GGUFReader(path)
    keys = {
        name: field.contents()
        for name, field in reader.fields.items()
        if not name.startswith("GGUF.")
    }
    return keys, {
        t.name: np.array(gguf.dequantize(t.data, t.tensor_type), np.float32) for t in reader.tensors
    }


def write_gguf(path, keys, tensors):
    """A tensor is an array, or a pair of its bytes and their type."""
    writer = gguf.GGUFWriter(path, keys.get("general.architecture", "clip"))
    for name, value in keys.items():
        if name != "general.architecture":
            is_count = type(value) is int and 0 <= value < 2**32
            kind = gguf.GGUFValueType.UINT32 if is_count else gguf.GGUFValueType.get_type(value)
            writer.add_key_value(name, value, kind)
    for name, tensor in tensors.items():
        values, kind = tensor if isinstance(tensor, tuple) else (np.ascontiguousarray(tensor), None)
        writer.add_tensor(name, values, raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def renamed(tensors, *pairs):
    """Replaces the first of the pairs that a name holds."""

    def name_of(name):
        return next((name.replace(old, new) for old, new in pairs if old in name), name)

    return {name_of(name): tensor for name, tensor in tensors.items()}


def copy_checkpoint(family, folder):
    return Path(shutil.copytree(FIXTURES / family / "hf", folder / family))


def gemma3n_checkpoint(folder, mmproj=None):
    tensors = renamed(
        read_gguf(mmproj or model_of("gemma3n"))[1],
        ("v.blk.", "model.vision_tower.timm_model.blocks."),
        ("v.conv_stem", "model.vision_tower.timm_model.conv_stem"),
        ("v.msfa", "model.vision_tower.timm_model.msfa"),
        ("mm.soft_emb_norm", "model.embed_vision.soft_embedding_norm"),
        ("mm.input_projection", "model.embed_vision.embedding_projection"),
    )
    save_file(
        {name: t.ravel() if name.endswith(("gamma", "bias")) else t for name, t in tensors.items()},
        folder / "model.safetensors",
    )
    for name in ("config.json", "preprocessor_config.json"):
        shutil.copy(FIXTURES / "gemma3n" / name, folder)
    edit_json(folder / "config.json", {"audio_config": None})
    return folder


def two_towers(folder, change=lambda tensors: None):
    """Qwen2-VL's tower and Qwen2-Audio's in one GGUF."""
    picture_keys, picture_tensors = read_gguf(model_of("qwen2-vl"))
    sound_keys, sound_tensors = read_gguf(model_of("qwen2-audio"))
    types = {"clip.vision.projector_type": "qwen2vl_merger", "clip.audio.projector_type": "qwen2a"}
    keys, tensors = picture_keys | sound_keys | types, picture_tensors | sound_tensors
    del keys["clip.projector_type"]
    change(tensors)
    return write_gguf(folder / "both.gguf", keys, tensors)


def edit_json(path, changes):
    """A key of `changes` may be a dotted path."""
    settings = json.loads(path.read_text())
    for key, value in changes.items():
        *levels, last = key.split(".")
        parent = settings
        for level in levels:
            parent = parent[level]
        parent[last] = value
    path.write_text(json.dumps(settings))
