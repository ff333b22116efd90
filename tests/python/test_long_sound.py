"""A long recording is planned from its packets, and decoded only when it is encoded."""

import numpy as np
import percepta
import pytest
from support import ffmpeg, inspect, model_of, probe, speech, write_wav

MODEL = model_of("voxtral")


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """At 44.1 kHz in stereo, planning decodes a little over half of it."""
    return write_wav(tmp_path_factory.mktemp("long") / "a.wav", speech(40 * 16000 + 123))


@pytest.mark.parametrize(
    ("name", "rate", "codec"),
    [
        ("a.wav", 44100, "pcm_s24le"),
        ("a.wav", 44101, "pcm_s16le"),
        ("a.wav", 48000, "adpcm_ms"),
        ("a.aiff", 44100, "pcm_s16be"),
        ("a.flac", 96000, "flac"),
        ("a.mka", 44100, "flac"),
        ("a.mp3", 44100, "libmp3lame"),
        ("a.m4a", 44100, "aac"),
        ("a.m4a", 44100, "alac"),
        ("a.aac", 48000, "aac"),
        ("a.mka", 44100, "aac"),
        ("a.ogg", 44100, "libvorbis"),
        ("a.webm", 44100, "libvorbis"),
        ("a.opus", 48000, "libopus"),
        ("a.webm", 48000, "libopus"),
    ],
)
def test_the_planned_length_is_the_decoded_one(name, rate, codec, source, tmp_path):
    fast = ["-compression_level", 0] * (codec in ("flac", "libopus", "alac"))
    fast += ["-aac_coder", "fast"] * (codec == "aac")
    path = ffmpeg("-i", source, "-ac", 2, "-ar", rate, "-c:a", codec, *fast, tmp_path / name)
    planned, decoded, is_deferred = map(int, probe("sound", path).split())
    assert planned == decoded == round(inspect(MODEL, path)["seconds"] * 16000)
    assert is_deferred


@pytest.fixture(scope="module")
def long_flac(source):
    return ffmpeg("-i", source, "-ac", 2, "-ar", 44100, source.with_suffix(".flac"))


@pytest.mark.parametrize("model", [MODEL, model_of("nemotron-transcribe")], ids=["", "first stage"])
def test_its_rows_are_those_of_its_samples(model, long_flac, tmp_path):
    mix = "pan=mono|c0=0.5*c0+0.5*c1"
    raw = ffmpeg(
        "-i", long_flac, "-af", f"aformat=flt,{mix}", "-ar", 16000, "-f", "f32le", tmp_path / "raw"
    )
    encoder = percepta.Encoder(model, precision="f32")
    wanted = encoder.encode(np.fromfile(raw, "<f4"), sample_rate=16000)
    for rows in encoder.encode([long_flac, long_flac.read_bytes(), long_flac]):
        assert np.allclose(rows, wanted, atol=1e-3) and rows.layout.seconds == wanted.layout.seconds
    assert encoder.plan(long_flac).preparing_flops > 5 * wanted.layout.preparing_flops


def test_damage_in_the_counted_part_is_told_also_from_the_cache(long_flac):
    data = bytearray(long_flac.read_bytes())
    data[len(data) * 9 // 10 : len(data) * 9 // 10 + 50] = b"\xff" * 50
    encoder = percepta.Encoder(MODEL, cache_bytes=1 << 24)
    for _ in range(2):
        with pytest.warns(percepta.PerceptaWarning, match="was skipped at"):
            assert encoder.encode(bytes(data)).shape == encoder.plan(long_flac).shape
