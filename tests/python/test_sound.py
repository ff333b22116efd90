"""Recordings in any form and of any length."""

import math
import re

import numpy as np
import pytest
from support import (
    PHOTO,
    SOUND,
    SPEECH,
    encode,
    encode_with_warnings,
    error,
    ffmpeg,
    inspect,
    model_of,
    read_gguf,
    refusal,
    run,
    speech,
    write_wav,
)

RATE = 16000
WINDOW = 30 * RATE
MODEL = model_of("qwen2-audio")


def frames_of_windows(count):
    return [math.ceil(min(WINDOW, count - first) / 160) for first in range(0, count, WINDOW)]


ROWS = {
    "whisper": lambda count: 1500 * math.ceil(count / WINDOW),
    "voxtral": lambda count: 375 * math.ceil(count / WINDOW),
    "qwen2-audio": lambda count: (frames_of_windows(count)[0] + 1) // 4,
    "music-flamingo": lambda count: sum(
        (frames + 1) // 4 for frames in frames_of_windows(count)[:20]
    ),
    "ultravox": lambda count: sum(math.ceil(frames / 16) for frames in frames_of_windows(count)),
    "lfm2-audio": lambda count: math.ceil((count // 160 + 1) / 8),
    "gemma4-audio": lambda count: math.ceil((min(count, WINDOW) - 1) // 160 / 4),
    "gemma4-unified-audio": lambda count: math.ceil(count / 640),
    "gemma3n-audio": lambda count: 188 * (count > 512),
    "glm-asr": lambda count: sum((frames + 1) // 8 for frames in frames_of_windows(count)),
    "granite-speech": lambda count: 3 * math.ceil((count // 160 + 1) // 2 / 15),
    "parakeet": lambda count: math.ceil((count // 160 + 1) / 8),
    "voxtral-realtime": lambda count: math.ceil(count / 1280) + 49,
    "qwen2.5-omni-audio": lambda count: math.ceil(count / 320) // 2,
    "qwen3-asr": lambda count: (
        max(count, 8000) // 16000 * 13 + math.ceil(max(count, 8000) % 16000 // 160 / 8)
    ),
    "qwen3-omni-audio": lambda count: count // 16000 * 13 + math.ceil(count % 16000 // 160 / 8),
    "dots3-note-audio": lambda count: math.ceil(count / 1280),
    "muse-spark-audio": lambda count: math.ceil(count / 1280),
    "vibevoice-asr": lambda count: math.ceil(1.5 * count / 1280),
    "nemotron-transcribe": lambda count: math.ceil(count // 160 / 8),
}
LENGTHS = [
    321,
    480,
    2560,
    2561,
    *(edge + step for edge in (WINDOW, 2 * WINDOW) for step in (-160, -1, 0, 1, 160, 321)),
]


@pytest.mark.exhaustive
@pytest.mark.parametrize("family", SOUND)
def test_row_counts_around_the_windows(family, tmp_path):
    paths = [write_wav(tmp_path / f"{count}.wav", speech(count)) for count in LENGTHS]
    said = run("encode", "-m", model_of(family), *paths, "-o", tmp_path).stderr
    for path, count in zip(paths, LENGTHS, strict=True):
        if rows := ROWS[family](count):
            assert len(np.load(f"{path}.npy")) == rows
        else:
            assert re.search(f"{path}: .* (too short|40 seconds at most)", said)


def test_a_long_recording_of_a_causal_model_has_the_rows_of_the_whole(tmp_path):
    """Its second window starts at row 7500. A later start moves that, and changes no row there."""
    model, samples = model_of("voxtral-realtime"), speech(610 * RATE)
    whole = write_wav(tmp_path / "whole.wav", samples)
    assert len(inspect(model, whole)["pieces"]) == 2
    end = write_wav(tmp_path / "end.wav", samples[6500 * 1280 :])
    assert error(encode(model, whole)[7400:], encode(model, end)[900:]) < 2e-5


def test_gemma3ns_places_are_filled_with_one_row():
    model = model_of("gemma3n-audio")
    filled, heard = encode(model, SPEECH), inspect(model, SPEECH)["pieces"][0]["grid"][0]
    assert len(filled) == 188 and np.array_equal(filled, encode(model, SPEECH, "--min-tokens", 188))
    tensors = read_gguf(model)[1]

    def normed(row):
        return row / np.sqrt(np.mean(row**2) + 1e-6)

    last = normed(tensors["mm.a.embedding.weight"][-1]) * tensors["mm.a.hard_emb_norm.weight"]
    filler = normed(tensors["mm.a.input_projection.weight"] @ last)
    assert error(filled[heard:], np.tile(filler, (188 - heard, 1))) < 1e-5
    assert "188 token positions" in refusal("inspect", model, SPEECH, "--min-tokens", 189, status=2)


def test_what_is_discarded_is_reported(tmp_path):
    assert (
        "the last 5.00 s are discarded"
        in run("inspect", MODEL, write_wav(tmp_path / "a.wav", speech(35 * RATE))).stderr
    )
    result = run(
        "inspect", model_of("music-flamingo"), write_wav(tmp_path / "b.wav", speech(601 * RATE))
    )
    assert "first 600 s" in result.stderr and "15000 x" in result.stdout


@pytest.mark.parametrize("family", ["qwen2-audio", "gemma4-audio", "gemma3n-audio"])
def test_a_long_recording_can_be_split_into_what_the_model_hears(family, tmp_path):
    model, samples = model_of(family), speech(33 * RATE)
    rows, said = encode_with_warnings(
        model, write_wav(tmp_path / "a.wav", samples), "--split-sound"
    )
    parts = [
        encode(model, write_wav(tmp_path / "b.wav", p)) for p in np.split(samples, [30 * RATE])
    ]
    assert np.array_equal(rows, np.concatenate(parts)) and "discarded" not in said


@pytest.mark.parametrize("family", [pytest.param(f, marks=pytest.mark.exhaustive) for f in SOUND])
def test_splitting_changes_no_recording_that_is_heard_whole(family, tmp_path):
    for count in (RATE + 1, 3 * RATE + 777, 11 * RATE - 1):
        path = write_wav(tmp_path / "a.wav", speech(count))
        assert np.array_equal(
            *(encode(model_of(family), path, *w) for w in ([], ["--split-sound"]))
        )


@pytest.mark.parametrize("family", ["qwen2-audio", "music-flamingo", "ultravox", "lfm2-audio"])
def test_a_short_clip_costs_little(family, tmp_path):
    short, full = (
        inspect(model_of(family), write_wav(tmp_path / "a.wav", speech(seconds * RATE)))["flops"]
        for seconds in (3, 30)
    )
    assert short < full / 9


@pytest.mark.exhaustive
def test_long_recordings(tmp_path):
    hour = write_wav(tmp_path / "hour.wav", speech(3600 * RATE))
    samples = spectrogram = 4 * 3600 * RATE
    assert (
        samples
        < inspect(model_of("voxtral"), hour)["working_bytes"]
        < samples + spectrogram + 100e6
    )
    assert "at most 20 minutes" in refusal("inspect", model_of("lfm2-audio"), hour)
    assert "over the limit of 60 seconds" in refusal(
        "inspect", model_of("voxtral"), hour, "--max-seconds", 60
    )


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("a.wav", ["-c:a", "pcm_s24le"]),
        ("a.wav", ["-c:a", "pcm_f32le"]),
        ("a.wav", ["-c:a", "pcm_f64le"]),
        ("a.flac", []),
        ("a.aiff", []),
        ("a.m4a", ["-c:a", "alac"]),
        ("a.wav", ["-af", "pan=stereo|c0=c0|c1=c0"]),
        ("a.flac", ["-af", "pan=5.1|c0=c0|c1=c0|c2=c0|c3=c0|c4=c0|c5=c0"]),
        (
            "a.flac",
            [
                "-i",
                PHOTO,
                "-map",
                "0",
                "-map",
                "1",
                "-c:v",
                "copy",
                "-disposition:v",
                "attached_pic",
            ],
        ),
    ],
)
def test_lossless_forms(name, words, tmp_path):
    assert (
        error(encode(MODEL, ffmpeg("-i", SPEECH, *words, tmp_path / name)), encode(MODEL, SPEECH))
        < 1e-4
    )


@pytest.mark.parametrize(
    ("name", "words"),
    [
        *[("a.wav", ["-ar", rate]) for rate in (8000, 22050, 44100, 96000)],
        ("a.wav", ["-c:a", "pcm_u8"]),
        ("a.mp3", ["-ar", 44100]),
        ("a.m4a", ["-ar", 48000]),
        ("a.ogg", []),
        ("a.opus", []),
        ("a.webm", []),
        ("a.aac", []),
        ("a.mp3", ["-i", PHOTO, "-map", "0", "-map", "1", "-c:v", "copy", "-id3v2_version", 3]),
    ],
)
def test_lossy_forms_equal_what_ffmpeg_makes_of_them(name, words, tmp_path):
    path = ffmpeg("-i", SPEECH, *words, tmp_path / name)
    twin = ffmpeg(
        "-i", path, "-af", "aformat=flt,aresample=16000", "-c:a", "pcm_f32le", tmp_path / "twin.wav"
    )
    assert error(encode(MODEL, path), encode(MODEL, twin)) < 1e-4


@pytest.mark.parametrize("suffix", ["ogg", "oga", "opus", "m4a", "webm"])
@pytest.mark.parametrize("jump", ["20000/TB", "gte(T,0.5)*20000/TB"], ids=["late", "paused"])
def test_the_limit_is_on_sound_and_not_on_timestamps(suffix, jump, tmp_path):
    path = ffmpeg("-i", SPEECH, "-af", f"asetpts='PTS+{jump}'", tmp_path / f"a.{suffix}")
    seconds = len(speech()) / RATE
    rows = inspect(MODEL, path, "--max-seconds", math.ceil(seconds + 0.2))["rows"]
    assert abs(rows - inspect(MODEL, SPEECH)["rows"]) <= 2
    assert "over the limit" in refusal("inspect", MODEL, path, "--max-seconds", int(seconds - 0.2))


def test_channels_are_averaged(tmp_path):
    half = speech() // 2
    stereo = write_wav(tmp_path / "a.wav", np.stack([2 * half, 0 * half], axis=1))
    assert error(encode(MODEL, stereo), encode(MODEL, write_wav(tmp_path / "b.wav", half))) < 1e-5


def test_the_wrong_kind_of_input():
    assert "this is an image, but" in refusal("encode", "-m", MODEL, PHOTO)
    assert "this is audio, but" in refusal("encode", "-m", model_of("llava"), SPEECH)


def test_too_little_sound(tmp_path):
    assert "is empty" in refusal("encode", "-m", MODEL, write_wav(tmp_path / "a.wav", speech(0)))
    for family in ("qwen2-audio", "music-flamingo", "lfm2-audio"):
        assert "too short" in refusal(
            "encode", "-m", model_of(family), write_wav(tmp_path / "a.wav", speech(300))
        )


@pytest.mark.parametrize("family", SOUND)
def test_silence_gives_finite_rows(family, tmp_path):
    assert np.isfinite(
        encode(model_of(family), write_wav(tmp_path / "a.wav", np.zeros(RATE)))
    ).all()
