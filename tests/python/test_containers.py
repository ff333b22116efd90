"""The containers of cameras, camcorders and recorders, and cuts that were made without encoding."""

import json
import random
import resource
import struct
import subprocess

import numpy as np
import pytest
from clips import H264, PLAIN, numbered, numbers_in, taken, write_clip
from support import (
    AWKWARD,
    IS_SANITIZED,
    PERCEPTA,
    SPEECH,
    encode,
    encode_with_warnings,
    error,
    ffmpeg,
    inspect,
    model_of,
    speech,
)
from test_awkward_pictures import write_mosaic

HEARING = model_of("qwen2-audio")
B_FRAMES = (*H264, "-x264-params", "b-adapt=0:bframes=3")
MPEG2 = ("-c:v", "mpeg2video", "-bf", 2, "-g", 12, "-q:v", 2)
HEVC = ("-c:v", "libx265", "-preset", "ultrafast", "-x265-params", "log-level=none:keyint=12")
CLIPS = {
    "mjpeg.avi": ("-c:v", "mjpeg", "-q:v", 2),
    "h264.avi": B_FRAMES,
    "mpeg4.avi": ("-c:v", "mpeg4", "-bf", 2, "-g", 12, "-q:v", 2),
    "h264.mts": B_FRAMES,
    "hevc.ts": (*HEVC, "-pix_fmt", "yuv420p"),
    "mpeg2.ts": MPEG2,
    "mpeg1.mpg": ("-c:v", "mpeg1video", *MPEG2[2:]),
    "mpeg2.vob": MPEG2,
    "h264.flv": B_FRAMES,
    "sorenson.flv": ("-g", 12, "-q:v", 2),
    "wmv2.wmv": ("-c:v", "wmv2", "-g", 12, "-q:v", 2),
    "msmpeg4.wmv": ("-g", 12, "-q:v", 2),
    "mpeg2.mxf": MPEG2,
    "pal.dv": ("-s", "720x576", "-pix_fmt", "yuv420p"),
}
RECORDINGS = {
    "a.wma": (),
    "a.caf": (),
    "a.au": (),
    "a.wv": (),
    "a.ac3": ("-ar", 48000),
    "a.eac3": ("-ar", 48000),
    "mp3.avi": (),
    "aac.ts": ("-c:a", "aac"),
    "ac3.mts": ("-c:a", "ac3", "-ar", 48000),
    "mp2.mpg": (),
    "aac.flv": ("-c:a", "aac"),
}


def assert_shows(clip, numbers, rate=25):
    plan, every = taken(clip, rate)
    assert numbers_in(every) == numbers and plan["seconds"] == pytest.approx(len(numbers) / rate)
    plan, some = taken(clip, rate / 17.3)
    assert np.array_equal(some, every[plan["frames"]])
    rows, said = encode_with_warnings(PLAIN, clip, "--pool", "--fps", rate / 4)
    assert rows is not None and said == ""


@pytest.mark.parametrize("name", CLIPS)
def test_each_frame_is_found_in_its_place(name, tmp_path):
    count = 20 if name == "pal.dv" else 100
    assert_shows(
        write_clip(tmp_path / name, numbered(count), *CLIPS[name], rate=25), [*range(count)]
    )


def test_clips_that_not_every_ffmpeg_can_write():
    assert_shows(AWKWARD / "theora.ogv", [*range(30)])
    # Xvid has packed this one's B-frames, and left pauses where it held frames back.
    numbers = numbers_in(taken(AWKWARD / "packed.avi", 25)[1])
    assert numbers == sorted(numbers) and {*range(37)} <= {*numbers}


@pytest.mark.parametrize("name", RECORDINGS)
def test_a_recording_is_what_ffmpeg_decodes(name, tmp_path):
    path = ffmpeg("-i", SPEECH, *RECORDINGS[name], tmp_path / name)
    decoded = ffmpeg("-i", path, "-c:a", "pcm_f32le", tmp_path / "decoded.wav")
    rows, said = encode_with_warnings(HEARING, path)
    assert said == "" and error(rows, encode(HEARING, decoded)) < 2e-3


def test_a_phones_amr():
    assert inspect(HEARING, AWKWARD / "call.amr")["seconds"] == pytest.approx(1.2, abs=0.05)


@pytest.mark.parametrize("name", ["h264.mts", "mjpeg.avi", "mpeg2.vob", "wmv2.wmv", "h264.flv"])
def test_a_clip_with_sound_is_seen_and_heard(name, tmp_path):
    silent = write_clip(tmp_path / f"silent-{name}", numbered(50), *CLIPS[name], rate=25)
    clip = ffmpeg("-i", silent, "-i", SPEECH, "-c:v", "copy", "-ar", 44100, tmp_path / name)
    assert {*numbers_in(taken(clip, 25)[1])} == {*range(50)}
    assert encode_with_warnings(PLAIN, clip, "--pool")[1] == ""
    assert encode_with_warnings(HEARING, clip)[1] == ""
    assert inspect(HEARING, clip)["seconds"] == pytest.approx(len(speech()) / 16000, abs=0.15)


def test_a_track_that_cannot_be_decoded_gives_way_to_one_that_can(tmp_path):
    good = ffmpeg("-i", AWKWARD / "apac-first.mov", "-map", "0:1", "-c", "copy", tmp_path / "a.mov")
    assert np.array_equal(encode(HEARING, AWKWARD / "apac-first.mov"), encode(HEARING, good))


@pytest.mark.parametrize("offset", [0, 5000], ids=["backwards", "ahead"])
@pytest.mark.parametrize("name", ["h264.mts", "mpeg2.vob"])
def test_streams_that_were_joined_end_to_end_play_on(name, offset, tmp_path):
    first, second = np.split(numbered(100), 2)
    parts = [
        write_clip(
            tmp_path / name, frames, *CLIPS[name], "-output_ts_offset", start, rate=25
        ).read_bytes()
        for frames, start in ((first, 0), (second, offset))
    ]
    (tmp_path / name).write_bytes(b"".join(parts))
    assert_shows(tmp_path / name, [*range(100)])


def test_trims_that_were_joined_without_encoding(tmp_path):
    write_clip(tmp_path / "whole.mp4", numbered(60), *B_FRAMES)
    trims = [("0", "1.7"), ("3.8", "5")]
    for number, (start, end) in enumerate(trims):
        ffmpeg(
            "-ss",
            start,
            "-to",
            end,
            "-i",
            tmp_path / "whole.mp4",
            "-c",
            "copy",
            tmp_path / f"{number}.mp4",
        )
    (tmp_path / "list").write_text("file 0.mp4\nfile 1.mp4\n")
    clip = ffmpeg("-f", "concat", "-i", tmp_path / "list", "-c", "copy", tmp_path / "joined.mp4")
    numbers = numbers_in(taken(clip, 10)[1])
    assert numbers == sorted(numbers) and {*range(17), *range(40, 50)} <= {*numbers}
    assert encode_with_warnings(PLAIN, clip, "--pool", "--fps", 10)[1] == ""


def test_an_edit_list_of_two_stretches():
    plan, frames = taken(AWKWARD / "middle-cut.mov", 1)
    assert (plan["clip_frames"], plan["seconds"]) == (30, 3)
    assert np.array_equal(frames, taken(AWKWARD / "middle-cut-shown.mkv", 1)[1])


def test_b_frames_without_a_vui():
    assert np.array_equal(*(taken(AWKWARD / name, 10)[1] for name in ("no-vui.mkv", "no-vui.mp4")))
    assert encode_with_warnings(PLAIN, AWKWARD / "no-vui.mkv", "--pool", "--fps", 10)[1] == ""


@pytest.mark.parametrize("codec", [B_FRAMES, CLIPS["hevc.ts"]], ids=["h264", "hevc"])
def test_an_mp4_with_only_decoding_times(codec, tmp_path):
    clip = write_clip(tmp_path / "a.mp4", numbered(60), *codec, "-use_editlist", 0, rate=25)
    clip.write_bytes(clip.read_bytes().replace(b"ctts", b"free"))
    assert_shows(clip, [*range(60)])


@pytest.mark.parametrize("codec", ["hevc.ts", "mpeg4.avi"])
def test_frames_before_the_first_keyframe_that_is_listed(codec, tmp_path):
    clip = write_clip(tmp_path / "a.mp4", numbered(40), *CLIPS[codec], rate=25)
    data = bytearray(clip.read_bytes())
    table = data.rindex(b"stss") + 8
    count, _, *later = struct.unpack_from(f">{1 + data[table + 3]}I", data, table)
    struct.pack_into(f">{count}I", data, table, count - 1, *later)
    clip.write_bytes(data)
    assert_shows(clip, [*range(40)])


def test_fragments_of_unknown_length(tmp_path):
    fragments = ("-movflags", "frag_keyframe+empty_moov")
    clip = write_clip(tmp_path / "a.mp4", numbered(40), *H264, *fragments, rate=25)
    sound = ffmpeg("-i", SPEECH, *fragments, tmp_path / "a.m4a")
    for path in (clip, sound):
        data = bytearray(path.read_bytes())
        struct.pack_into(">I", data, data.index(b"mdhd") + 20, 0xFFFFFFFF)
        path.write_bytes(data)
    assert_shows(clip, [*range(40)])
    assert encode_with_warnings(HEARING, sound)[1] == ""


def test_an_absurd_size_in_a_file_is_damage_and_no_lack_of_memory():
    said = encode_with_warnings(PLAIN, AWKWARD / "damaged-no-memory.mp4")[1]
    assert "damaged" in said and "enough memory" not in said


def damaged_copies(whole, chance):
    """Cuts, holes and stray bytes, half of the last in the header."""
    yield from (whole[: len(whole) * tenths // 10] for tenths in (1, 6))
    yield whole[: len(whole) // 2] + bytes(len(whole) // 10) + whole[len(whole) * 6 // 10 :]
    for number in range(12):
        data = bytearray(whole)
        for _ in range(1 + number):
            data[chance.randrange(min(len(data), 400) if number % 2 else len(data))] = (
                chance.randrange(256)
            )
        yield data


@pytest.mark.exhaustive
@pytest.mark.parametrize(
    "name", [*CLIPS, *RECORDINGS, "theora.ogv", "call.amr", "camera.dng", "raw.dng"]
)
def test_damage_never_crashes_hangs_or_prints(name, tmp_path):
    if name in CLIPS:
        path = write_clip(
            tmp_path / name, numbered(3 if name == "pal.dv" else 30), *CLIPS[name], rate=25
        )
    elif name == "raw.dng":
        path = write_mosaic(tmp_path / name)
    elif name in RECORDINGS:
        path = ffmpeg("-i", SPEECH, "-t", 1, *RECORDINGS[name], tmp_path / name)
    else:
        path = AWKWARD / name
    copies = [path]
    for data in damaged_copies(path.read_bytes(), random.Random(name)):
        copies.append(tmp_path / f"{len(copies)}-{name}")
        copies[-1].write_bytes(data)
    hears = name in RECORDINGS or name == "call.amr"
    words = ["-m", HEARING] if hears else ["-m", PLAIN, "--pool", "--max-frames", "8"]

    def set_limits():
        resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
        if not IS_SANITIZED:  # The sanitizer reserves terabytes.
            resource.setrlimit(resource.RLIMIT_DATA, (1 << 30, 1 << 30))

    command = [PERCEPTA, "encode", *words, "-t", "2", "--json", *copies]
    result = subprocess.run(command, capture_output=True, text=True, preexec_fn=set_limits)
    encoded = {json.loads(line)["input"] for line in result.stdout.splitlines()}
    assert str(path) in encoded and result.returncode == (len(encoded) < len(copies)), result.stderr
    assert all(str(copy) in encoded or f"{copy}: " in result.stderr for copy in copies)
    assert all(line.startswith("percepta: ") for line in result.stderr.splitlines())
    assert "enough memory" not in result.stderr
