"""The CUDA back end through the package, which needs no decoders, on a GPU or in emulation."""

import argparse
import multiprocessing
import wave

import numpy as np
import percepta
import pytest
from PIL import Image
from support import CASES, CMAKE_CACHE, FIXTURES, INPUTS, LOOSEST, VISION, absent, error, model_of

IS_EMULATED = CMAKE_CACHE["PERCEPTA_CUDA_EMULATED"].upper() in ("ON", "TRUE")
# Emulation is slow. Between them these have each kind of attention and convolution.
FEW = ["qwen2.5-vl", "mobilevlm", "mllama", "lfm2-audio", "pixtral"]
NEWEST = "cuda:1" if IS_EMULATED else "cuda"  # The second emulated GPU has wgmma.
FILES_RATE = 16000


@pytest.fixture(autouse=True)
def _device():
    if "cuda" not in percepta.devices():
        absent("cuda")


def entries_of(family):
    entries = [e for e in CASES[family]["inputs"] if not e["input"].endswith(".flac")]
    assert entries
    return entries


def options_of(entry):
    parser = argparse.ArgumentParser(argument_default=argparse.SUPPRESS)
    parser.add_argument("--max-tokens", type=int)
    parser.add_argument("--pool", action="store_true")
    return vars(parser.parse_args(entry.get("args", [])))


def check_rows(family, entry, encoder):
    options = options_of(entry)
    if entry["input"].endswith(".wav"):
        with wave.open(str(INPUTS / entry["input"])) as file:
            source = np.frombuffer(file.readframes(-1), "<i2")
        options["sample_rate"] = encoder.sound.sample_rate
    else:
        source = np.asarray(Image.open(INPUTS / entry["input"]).convert("RGB"))
    rows = encoder.encode(source, **options)
    if options.get("sample_rate", FILES_RATE) == FILES_RATE:
        assert len(rows) == entry["rows"]
        rows, wanted = rows[:: entry["step"]], np.load(FIXTURES / family / entry["expected"])
    else:
        # Resampling needs FFmpeg, so the samples were given at the tower's own rate.
        wanted = percepta.Encoder(model_of(family), device="reference").encode(source, **options)
    assert error(rows, wanted) <= max(entry["tolerance"], LOOSEST[encoder.precision])


@pytest.mark.parametrize("kernels", ["default", "cublas", "fused"])
@pytest.mark.parametrize("family", FEW if IS_EMULATED else CASES)
def test_rows_in_bf16(family, kernels, monkeypatch):
    if kernels != "default":
        monkeypatch.setenv("PERCEPTA_CUDA_WGMMA", "off")
        monkeypatch.setenv("PERCEPTA_CUDA_FUSION", "on" if kernels == "fused" else "off")
    encoder = percepta.Encoder(model_of(family), device=NEWEST)
    assert encoder.precision == "bf16"
    if kernels != "default":
        assert "wgmma" not in encoder.kernels
        assert encoder.kernels.endswith("fused products") == (kernels == "fused")
    for entry in entries_of(family)[-1 if IS_EMULATED else 0 :]:
        check_rows(family, entry, encoder)


@pytest.mark.parametrize("family", FEW if IS_EMULATED else CASES)
def test_rows_in_f32(family):
    encoder = percepta.Encoder(model_of(family), device="cuda", precision="f32")
    for entry in entries_of(family)[-1 if IS_EMULATED else 0 :]:
        check_rows(family, entry, encoder)


@pytest.mark.parametrize("precision", ["f32", "bf16"])
@pytest.mark.parametrize("family", ["qwen2.5-vl"] if IS_EMULATED else VISION)
def test_batch_mates_and_cuda_graphs_change_no_bit(family, precision):
    encoder = percepta.Encoder(model_of(family), device=NEWEST, precision=precision)
    random = np.random.default_rng(0)
    pictures = [random.integers(0, 256, (60, 50 + 40 * n, 3), np.uint8) for n in range(4)]
    alone = [encoder.encode(picture) for picture in pictures]
    for _ in range(3):
        for rows, wanted in zip(encoder.encode(pictures), alone, strict=True):
            assert np.array_equal(rows, wanted)


@pytest.mark.skipif(not IS_EMULATED, reason="every case runs on the GPU itself")
@pytest.mark.parametrize("family", CASES)
def test_only_a_gpu_could_fail_a_case(family):
    encoder = percepta.Encoder(model_of(family), device="reference")
    for entry in entries_of(family):
        check_rows(family, entry, encoder)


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


def automatic_device():
    return percepta.Encoder(model_of("llava")).device


def test_a_forked_child_does_not_choose_its_parents_gpu():
    assert automatic_device() == "cuda"
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply(automatic_device) in ("cpu", "reference")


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
