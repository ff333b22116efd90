"""The CUDA back end through the package, which needs no decoders, on a GPU or in emulation."""

import wave

import numpy as np
import percepta
import pytest
from PIL import Image
from support import CASES, CMAKE_CACHE, FIXTURES, INPUTS, LOOSEST, absent, error, model_of

IS_EMULATED = CMAKE_CACHE["PERCEPTA_CUDA_EMULATED"].upper() in ("ON", "TRUE")
# Emulation is slow. Between them these have each kind of attention and convolution.
FEW = ["qwen2.5-vl", "mobilevlm", "mllama", "lfm2-audio", "pixtral"]


@pytest.fixture(autouse=True)
def _device():
    if "cuda" not in percepta.devices():
        absent("cuda")


def source_of(name):
    if name.endswith(".wav"):
        with wave.open(str(INPUTS / name)) as file:
            return np.frombuffer(file.readframes(-1), "<i2"), {"sample_rate": 16000}
    return Image.open(INPUTS / name), {}


@pytest.mark.parametrize(("precision", "fusion"), [("f32", "off"), ("bf16", "off"), ("bf16", "on")])
@pytest.mark.parametrize("family", FEW if IS_EMULATED else CASES)
def test_rows(family, precision, fusion, monkeypatch):
    monkeypatch.setenv("PERCEPTA_CUDA_FUSION", fusion)
    encoder = percepta.Encoder(model_of(family), device="cuda", precision=precision)
    assert encoder.kernels.endswith("fused products") == (fusion == "on")
    entries = [e for e in CASES[family]["inputs"] if not e["input"].endswith(".flac")]
    assert entries
    for entry in entries[-1:] if IS_EMULATED else entries:
        source, options = source_of(entry["input"])
        words = entry.get("args", [])
        for option, value in zip(words[::2], words[1::2], strict=True):
            options[option.removeprefix("--").replace("-", "_")] = int(value)
        rows = encoder.encode(source, **options)
        assert len(rows) == entry["rows"]
        wanted = np.load(FIXTURES / family / entry["expected"])
        assert error(rows[:: entry["step"]], wanted) <= max(entry["tolerance"], LOOSEST[precision])


PIXELS = np.random.default_rng(0).integers(0, 256, (40, 50, 3), np.uint8)


def test_rows_stay_on_the_gpu():
    encoder = percepta.Encoder(model_of("llava"), device="cuda")
    rows = encoder.encode_on_device(PIXELS)
    assert (rows.__dlpack_device__(), rows.shape) == ((2, 0), (36, 48))
    encoder.encode_into(PIXELS, rows)
    with pytest.raises(ValueError, match="the device reference cannot write to out's memory"):
        percepta.Encoder(model_of("llava"), device="reference").encode_into(PIXELS, rows)


def test_a_clip_with_repeats_into_the_hosts_memory_and_the_gpus():
    clip = percepta.Frames([PIXELS, 255 - PIXELS] * 2 + [PIXELS[::-1]], range(5))
    encoder = percepta.Encoder(model_of("qwen2-vl"), device="cuda", precision="f32")
    wanted = percepta.Encoder(model_of("qwen2-vl"), device="reference").encode(clip)
    assert error(encoder.encode(clip), wanted) < 1e-5
    assert encoder.encode_on_device(clip).shape == wanted.shape


def test_a_switch_is_on_or_off(monkeypatch):
    monkeypatch.setenv("PERCEPTA_CUDA_GRAPHS", "0")
    with pytest.raises(ValueError, match="PERCEPTA_CUDA_GRAPHS is '0', but must be on or off"):
        percepta.Encoder(model_of("llava"), device="cuda")


@pytest.mark.skipif(IS_EMULATED, reason="PyTorch cannot reach an emulated GPU")
def test_pytorch_shares_the_rows():
    torch = pytest.importorskip("torch")
    encoder = percepta.Encoder(model_of("llava"), device="cuda")
    wanted = torch.from_numpy(encoder.encode(PIXELS)).cuda()
    assert torch.equal(torch.from_dlpack(encoder.encode_on_device(PIXELS)), wanted)
    with torch.cuda.stream(torch.cuda.Stream()):
        out = torch.empty_like(wanted)
        torch.cuda._sleep(200_000_000)
        out.zero_()
        encoder.encode_into(PIXELS, out)
        assert torch.equal(out, wanted)
