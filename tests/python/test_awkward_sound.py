"""A recording that a player plays is encoded, with a warning that says what was lost."""

import random
import subprocess

import numpy as np
import pytest
from support import (
    SPEECH,
    encode,
    encode_with_warnings,
    error,
    ffmpeg,
    inspect,
    model_of,
    refusal,
    run,
    speech,
    write_wav,
)

MODEL = model_of("qwen2-audio")
SECONDS = len(speech()) / 16000
KINDS = ["wav", "flac", "mp3", "aiff", "mka", "m4a", "ogg", "opus", "aac", "webm"]
TAG = b"TAG" + b"A title".ljust(125)


def saved(folder, kind, *words):
    at_start = ["-movflags", "faststart"] * (kind == "m4a")
    return ffmpeg("-i", SPEECH, *at_start, *words, folder / f"a.{kind}")


@pytest.mark.parametrize("kind", KINDS)
def test_a_whole_file_gets_no_warning_and_a_tail_loses_nothing(kind, tmp_path):
    path = saved(tmp_path, kind, "-ac", 2)
    whole = path.read_bytes()
    wanted, said = encode_with_warnings(MODEL, path)
    assert said == ""
    for tail in (TAG, bytes(3000)):
        path.write_bytes(whole + tail)
        rows, said = encode_with_warnings(MODEL, path)
        assert rows is not None and abs(len(rows) - len(wanted)) <= 2, said


@pytest.mark.parametrize("kind", KINDS[:6])
def test_a_partial_download_is_encoded_with_a_warning(kind, tmp_path):
    path = saved(tmp_path, kind, *["-cluster_time_limit", 200] * (kind == "mka"))
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 3 // 5 | 1])
    rows, said = encode_with_warnings(MODEL, path)
    assert 0.25 * 25 * SECONDS < len(rows) < 0.7 * 25 * SECONDS
    assert "may be only partly downloaded" in said


def test_a_wav_from_a_pipe_announces_no_length(tmp_path):
    command = ["ffmpeg", "-v", "error", "-i", SPEECH, "-f", "wav", "-"]
    (tmp_path / "a.wav").write_bytes(subprocess.check_output(command))
    assert encode_with_warnings(MODEL, tmp_path / "a.wav")[1] == ""


def test_joined_mp3s(tmp_path):
    path = saved(tmp_path, "mp3")
    path.write_bytes(2 * (path.read_bytes() + TAG))
    assert inspect(MODEL, path)["seconds"] == pytest.approx(2 * SECONDS, abs=0.3)


@pytest.mark.parametrize(
    ("kind", "warning"), [("flac", "was skipped at"), ("ogg", "gaps of"), ("opus", "or damaged")]
)
def test_damage_in_the_middle_is_skipped_with_a_warning(kind, warning, tmp_path):
    path = saved(tmp_path, kind)
    data = bytearray(path.read_bytes())
    middle = len(data) * 3 // 5
    data[middle : middle + 50] = b"\xff" * 50
    path.write_bytes(data)
    rows, said = encode_with_warnings(MODEL, path)
    assert 0.6 * 25 * SECONDS < len(rows) < 25 * SECONDS and warning in said


def test_an_ogg_file_that_trims_its_end_has_no_gaps(tmp_path):
    path = saved(tmp_path, "ogg")
    whole = path.read_bytes()
    start = whole.rindex(b"OggS")
    page = bytearray(whole[start:])
    page[6:14] = (int.from_bytes(page[6:14], "little") - 1500).to_bytes(8, "little")
    page[22:26], checksum = bytes(4), 0
    for byte in page:
        checksum ^= byte << 24
        for _ in range(8):
            checksum = checksum << 1 ^ (0x104C11DB7 if checksum >> 31 else 0)
    page[22:26] = checksum.to_bytes(4, "little")
    path.write_bytes(whole[:start] + page)
    assert encode_with_warnings(MODEL, path)[1] == ""


def test_a_file_of_which_nothing_decodes(tmp_path):
    path = saved(tmp_path, "m4a", "-c:a", "alac")
    data = path.read_bytes()
    start = data.index(b"mdat") + 4
    path.write_bytes(data[:start] + b"\x55" * (len(data) - start))
    assert refusal("inspect", MODEL, path)


@pytest.mark.parametrize("kind", ["mp3", "flac", "m4a", "opus"])
def test_spoilt_bytes_never_crash_it(kind, tmp_path):
    whole, seeded = saved(tmp_path, kind).read_bytes(), random.Random(1)
    (tmp_path / "in").mkdir()
    for number in range(20):
        data = bytearray(whole)
        for _ in range(3):
            data[seeded.randrange(len(data))] = seeded.randrange(256)
        (tmp_path / f"in/{number}.{kind}").write_bytes(data)
    result = run("encode", "-m", MODEL, tmp_path / "in", "--json")
    assert result.returncode in (0, 1) and len(result.stdout.splitlines()) >= 10


@pytest.mark.parametrize(("kind", "codec"), [("mka", "flac"), ("m4a", "alac")])
def test_the_default_track_is_taken(kind, codec, tmp_path):
    other = write_wav(tmp_path / "other.wav", speech()[::-1])
    tracks = ["-i", other, "-i", SPEECH, "-map", 0, "-map", 1, "-c:a", codec]
    marks = ["-disposition:0", "0", "-disposition:1", "default"]
    path = ffmpeg(*tracks, *marks, tmp_path / f"a.{kind}")
    assert error(encode(MODEL, path), encode(MODEL, SPEECH)) < 1e-4


@pytest.mark.parametrize(
    ("right", "warns"), [(-1, True), (-0.9, True), (-0.6, True), (0, False), (1, False)]
)
def test_channels_that_cancel(right, warns, tmp_path):
    half = speech() // 2
    path = write_wav(tmp_path / "a.wav", np.stack([half, half * right], axis=1))
    rows, said = encode_with_warnings(MODEL, path)
    wanted = write_wav(tmp_path / "b.wav", half if warns else np.round(half * (1 + right) / 2))
    assert ("opposite phase" in said) == warns and error(rows, encode(MODEL, wanted)) < 0.02


@pytest.mark.parametrize("kind", ["mp3", "m4a", "opus", "aac"])
def test_a_codecs_padding_is_not_over_the_limit(kind, tmp_path):
    source = write_wav(tmp_path / "three.wav", speech(3 * 16000))
    assert inspect(MODEL, ffmpeg("-i", source, tmp_path / f"a.{kind}"), "--max-seconds", 3)
