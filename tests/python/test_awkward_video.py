"""Clips as cameras, phones and recorders save them, and damaged ones."""

import json
import os
import random
import struct

import numpy as np
import pytest
from clips import H264, PLAIN, VIDEO, numbered, numbers_in, prompt_of, taken, write_clip
from PIL import Image
from support import (
    AWKWARD,
    HAS_NEW_DECODERS,
    IS_SANITIZED,
    PHOTO,
    SPEECH,
    encode,
    encode_with_warnings,
    error,
    ffmpeg,
    inspect,
    refusal,
    run,
    with_peak_memory,
)

X265 = ("-c:v", "libx265", "-preset", "ultrafast", "-x265-params", "log-level=none:keyint=12")
VP9 = ("-c:v", "libvpx-vp9", "-deadline", "realtime", "-cpu-used", 8, "-g", 12)
AV1 = ("-c:v", "libaom-av1", "-cpu-used", 8, "-usage", "realtime", "-g", 12)
EIGHT, TEN = ("-pix_fmt", "yuv420p"), ("-pix_fmt", "yuv420p10le")
FORMS = {
    "h264.mp4": H264,
    "h264.mov": H264,
    "h264.mkv": H264,
    "open-gop.mp4": (*H264, "-x264-params", "open-gop=1:b-adapt=0:bframes=4"),
    "intra-refresh.mp4": (*H264, "-x264-params", "intra-refresh=1"),
    "fragments.mp4": (*H264, "-movflags", "frag_keyframe+empty_moov"),
    "late-start.mkv": (*H264, "-output_ts_offset", 50_000),
    "hevc.mp4": (*X265, *EIGHT),
    "hevc-10-bits.mkv": (*X265, *TEN),
    "vp8.webm": ("-c:v", "libvpx", "-g", 12, *EIGHT),
    "vp9.webm": (*VP9, *EIGHT),
    "vp9-live.webm": (
        *VP9,
        *EIGHT,
        "-live",
        1,
    ),  # As a browser records it, with no length or index.
    "av1.mp4": (*AV1, *EIGHT),
    "av1-10-bits.webm": (*AV1, *TEN),
}


@pytest.mark.parametrize("name", FORMS)
def test_seeking_finds_the_frames_that_decoding_them_all_does(name, tmp_path):
    clip = write_clip(tmp_path / name, numbered(70), *FORMS[name])
    plan, every = taken(clip, 10)
    assert (plan["clip_frames"], plan["seconds"]) == (70, 7)
    assert numbers_in(every) == plan["frames"] == list(range(70))
    plan, some = taken(clip, 0.53)
    assert plan["frames"] == [0, 18, 37, 56] and np.array_equal(some, every[plan["frames"]])
    assert encode_with_warnings(PLAIN, clip, "--pool", "--fps", 3)[1] == ""


def colours_of(frames):
    _, height, width, _ = frames.shape
    return frames[0, height // 2, width // 8 :: width // 4].astype(int)


@pytest.mark.parametrize("depth", ["yuv420p", "yuv420p10le", "yuv444p"])
@pytest.mark.parametrize("extent", ["tv", "pc"])
@pytest.mark.parametrize(
    ("matrix", "tag"), [("bt601", "smpte170m"), ("bt709", "bt709"), ("bt2020", "bt2020nc")]
)
def test_the_streams_own_matrix_and_range(matrix, tag, extent, depth, tmp_path):
    frames = numbered(2, 170, 94)
    scale = f"scale=out_color_matrix={matrix}:out_range={extent},format={depth}"
    words = ("-vf", scale, "-colorspace", tag, "-color_range", extent, "-c:v", "libx264", "-qp", 1)
    _, decoded = taken(write_clip(tmp_path / "clip.mp4", frames, *words), 1)
    assert np.abs(colours_of(decoded) - colours_of(frames)).max() <= 4
    assert decoded[0, 47, -1].min() > 230  # No column is left out by the vectors.


@pytest.mark.parametrize("mirrors", [False, True])
@pytest.mark.parametrize("turns", range(4))
def test_a_phones_rotation(turns, mirrors, tmp_path):
    clip = write_clip(tmp_path / "clip.mp4", numbered(2))
    stored = taken(clip, 1)[1]
    cosine, sine = [(1, 0), (0, 1), (-1, 0), (0, -1)][turns]
    side = -1 if mirrors else 1
    matrix = [side * cosine, side * sine, 0, -sine, cosine, 0]
    data = bytearray(clip.read_bytes())
    struct.pack_into(">6i", data, data.index(b"tkhd") + 44, *(value << 16 for value in matrix))
    clip.write_bytes(data)
    assert np.array_equal(taken(clip, 1)[1], np.rot90(stored[:, :, ::side], -turns, (1, 2)))


@pytest.mark.parametrize("name", ["clip.mp4", "clip.mkv"])
def test_pixels_that_are_not_square(name, tmp_path):
    clip = write_clip(tmp_path / name, numbered(20), "-vf", "scale=120:96,setsar=4/3", *H264)
    plan, frames = taken(clip, 1)
    assert (plan["size"], numbers_in(frames)) == ([160, 96], [0, 10])


@pytest.mark.parametrize("size", ["80x48", "48x96"])
def test_a_size_that_changes_midway(size, tmp_path):
    frames = numbered(40)
    halves = [
        write_clip(tmp_path / "first.h264", frames[:20], *H264, "-bf", 0),
        write_clip(
            tmp_path / "second.h264",
            frames[20:],
            *H264,
            "-bf",
            0,
            "-vf",
            f"scale=s={size},setsar=1",
        ),
    ]
    (tmp_path / "both.h264").write_bytes(b"".join(half.read_bytes() for half in halves))
    clip = ffmpeg("-r", 10, "-i", tmp_path / "both.h264", "-c", "copy", tmp_path / "clip.mp4")
    plan, decoded = taken(clip, 1)
    later = decoded[2:]
    if size == "48x96":  # Another shape is shown between black bars.
        assert later[:, :, :56].max() == later[:, :, 104:].max() == 0
        later = later[:, :, 56:104]
    assert (plan["size"], numbers_in(decoded[:2]) + numbers_in(later)) == (
        [160, 96],
        [0, 10, 20, 30],
    )


@pytest.mark.parametrize("name", ["clip.mp4", "clip.mkv"])
def test_a_rate_that_varies_is_sampled_evenly_in_time(name, tmp_path):
    """Two busy seconds, a still screen until the eighth, and two more."""
    times = ("-vf", r"setpts=PTS+gte(N\,20)*6/TB", "-fps_mode", "passthrough")
    clip = write_clip(tmp_path / name, numbered(40), *times, *H264, "-bf", 0)
    plan, frames = taken(clip, 1)
    assert (plan["times"], plan["seconds"]) == (list(range(10)), 10)
    assert numbers_in(frames) == plan["frames"] == [0, 10, *[19] * 6, 20, 30]
    even = write_clip(tmp_path / "even.mkv", numbered(100))
    for model in (VIDEO / "qwen3-vl/hf", VIDEO / "smolvlm/hf"):
        assert prompt_of(inspect(model, clip)) == prompt_of(inspect(model, even))


@pytest.mark.parametrize("name", ["clip.mp4", "clip.webm"])
def test_a_rate_that_is_no_whole_number(name, tmp_path):
    words = H264 if name.endswith("mp4") else (*VP9, *EIGHT)
    plan, frames = taken(write_clip(tmp_path / name, numbered(95), *words, rate="30000/1001"), 1)
    assert numbers_in(frames) == plan["frames"] == [0, 29, 59, 89]
    assert plan["seconds"] == pytest.approx(95 * 1.001 / 30)


def test_a_trimmed_clip_starts_where_its_edit_does(tmp_path):
    whole = write_clip(tmp_path / "whole.mp4", numbered(40))
    plan, frames = taken(ffmpeg("-ss", 1.7, "-i", whole, "-c", "copy", tmp_path / "cut.mp4"), 1)
    assert (plan["times"], numbers_in(frames)) == ([0, 1, 2], [17, 27, 37])


def test_sound_that_is_longer_is_no_damage_and_cover_art_is_no_video(tmp_path):
    short = write_clip(tmp_path / "short.mp4", numbered(10))
    for name in ("both.mp4", "both.mkv"):
        both = ffmpeg("-i", SPEECH, "-i", short, "-c:v", "copy", tmp_path / name)
        rows, said = encode_with_warnings(PLAIN, both)
        assert said == "" and np.array_equal(rows, encode(PLAIN, short))
    cover = ("-map", 0, "-map", 1, "-c:v", "copy", "-disposition:v", "attached_pic")
    song = ffmpeg("-i", SPEECH, "-i", PHOTO, *cover, tmp_path / "song.mp4")
    assert "this is audio" in refusal("encode", "-m", PLAIN, song)


@pytest.mark.parametrize(
    ("name", "codec"), [("a.mov", "png"), ("vp8.webm", "libvpx"), ("vp9.webm", "libvpx-vp9")]
)
def test_transparency_shows_the_background(name, codec, tmp_path):
    """The upper half of each frame but the first is clear."""
    alpha = "format=rgba,geq=r='r(X,Y)':g='g(X,Y)':b='b(X,Y)':a='255*(gte(Y,48)+eq(N,0)*lt(Y,48))'"
    words = ("-pix_fmt", "yuva420p", "-auto-alt-ref", 0, "-crf", 4, "-b:v", "5M") * (codec != "png")
    clip = write_clip(tmp_path / name, numbered(12), "-vf", alpha, "-c:v", codec, *words)
    first, last = taken(clip, 1)[1]
    assert first[:30].max() < 60 and last[:44].min() > 250
    assert np.abs(last[52:60].astype(int) - numbered(1)[0, 52:60]).mean() < 6


@pytest.mark.parametrize(("size", "matrix"), [((1280, 720), "bt709"), ((720, 576), "bt601")])
def test_a_clip_that_names_no_matrix_has_that_of_its_size(size, matrix, tmp_path):
    frames = numbered(1, *size)
    scale = f"scale=out_color_matrix={matrix},format=yuv420p,setparams=colorspace=unknown"
    decoded = taken(write_clip(tmp_path / "a.mp4", frames, "-vf", scale, "-qp", 1), 1)[1]
    assert np.abs(colours_of(decoded) - colours_of(frames)).max() <= 4


@pytest.mark.parametrize("first", ["top", "bottom"])
def test_an_interlaced_clip_shows_its_first_field_and_keeps_what_stands_still(first, tmp_path):
    """A bar moves by its own width from field to field, beside a still edge at an odd line."""
    fields = np.full((8, 96, 160, 3), 40, np.uint8)
    fields[:, 33:, 144:] = 200
    for number, field in enumerate(fields):
        field[:, 16 * number : 16 * number + 16] = 220
    weave = f"tinterlace=interleave_{first},setfield={first[0]}ff"
    words = ("-vf", weave, "-flags", "+ildct+ilme", "-qp", 1, "-pix_fmt", "yuv420p")
    frames = taken(write_clip(tmp_path / "a.mp4", fields, *words), 5)[1]
    assert np.abs(frames.astype(int) - fields[::2]).max() < 12


@pytest.mark.skipif(not HAS_NEW_DECODERS, reason="FFmpeg reports a container's crop from 7.1 on")
def test_a_containers_crop():
    clip, twin = AWKWARD / "aperture.mov", AWKWARD / "aperture-cropped.mp4"
    assert inspect(PLAIN, clip)["size"] == [232, 144]
    assert error(encode(PLAIN, clip), encode(PLAIN, twin)) < 2e-3


@pytest.mark.parametrize("name", ["clip.gif", "clip.webp"])
def test_an_animation_is_a_picture_unless_its_frames_are_asked_for(name, tmp_path):
    first, *rest = map(Image.fromarray, numbered(6))
    durations = [500, 500, 2000, 200, 800, 1000]
    first.save(tmp_path / name, save_all=True, append_images=rest, duration=durations)
    assert "frames" not in inspect(PLAIN, tmp_path / name)
    plan, frames = taken(tmp_path / name, 1)
    assert numbers_in(frames) == plan["frames"] == [0, 2, 2, 3, 5]
    assert len(encode(PLAIN, tmp_path / name, "--track", "video", "--pool")) == 5
    first.save(tmp_path / name)
    assert "frames" not in inspect(PLAIN, tmp_path / name, "--track", "video")


@pytest.mark.parametrize("name", ["fast-start.mp4", "fragments.mp4", "h264.mkv", "vp9-live.webm"])
def test_a_cut_clip_gives_what_it_has_and_a_warning(name, tmp_path):
    clip = write_clip(
        tmp_path / name, numbered(100), *FORMS.get(name, (*H264, "-movflags", "faststart"))
    )
    whole = encode(PLAIN, clip, "--pool")
    os.truncate(clip, clip.stat().st_size * 2 // 3)
    rows, said = encode_with_warnings(PLAIN, clip, "--pool")
    assert "warning" in said and "damaged" in said and 3 < len(rows) < 10
    assert np.array_equal(rows[:3], whole[:3])


def test_a_cut_clip_whose_index_was_last_is_refused(tmp_path):
    clip = write_clip(tmp_path / "clip.mp4", numbered(40))
    os.truncate(clip, clip.stat().st_size // 2)
    assert f"{clip}: the file is damaged or truncated" in refusal("encode", "-m", PLAIN, clip)


@pytest.mark.parametrize("name", ["h264.mp4", "h264.mkv", "hevc.mp4", "vp9.webm", "av1.mp4"])
def test_a_hole_in_a_clip_is_never_passed_over_in_silence(name, tmp_path):
    clip = write_clip(tmp_path / name, numbered(60), *FORMS[name])
    data = bytearray(clip.read_bytes())
    end = data.index(b"moov") if name.endswith("mp4") else len(data)
    data[end // 2 : end // 2 + end // 10] = bytes(end // 10)
    clip.write_bytes(data)
    said = encode_with_warnings(PLAIN, clip, "--pool", "--fps", 10)[1]
    assert "damaged" in said
    assert all(line.startswith("percepta: ") and str(clip) in line for line in said.splitlines())


@pytest.mark.exhaustive
@pytest.mark.parametrize("name", ["h264.mp4", "hevc-10-bits.mkv", "vp9.webm", "av1.mp4"])
def test_stray_bytes_never_crash_or_print(name, tmp_path):
    whole = write_clip(tmp_path / name, numbered(30), *FORMS[name]).read_bytes()
    chance = random.Random(name)
    for number in range(40):
        data = bytearray(whole)
        for _ in range(1 + number % 6):
            data[chance.randrange(len(data))] = chance.randrange(256)
        (tmp_path / f"{number}-{name}").write_bytes(data)
    result = run("encode", "-m", PLAIN, "--pool", "--max-frames", 8, "--json", *tmp_path.iterdir())
    # Most stray bytes fall into a frame, which is patched up. Each other clip is named.
    encoded = {json.loads(line)["input"] for line in result.stdout.splitlines()}
    assert len(encoded) > 20 and result.returncode == (len(encoded) < 41)
    assert all(str(path) in encoded or f"{path}: " in result.stderr for path in tmp_path.iterdir())
    assert all(line.startswith("percepta: ") for line in result.stderr.splitlines())


@pytest.mark.parametrize(
    "text",
    [
        "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\nother.mp4\n#EXT-X-ENDLIST\n",
        "ffconcat version 1.0\nfile other.mp4\n",
    ],
)
def test_a_playlist_opens_nothing(text, tmp_path):
    write_clip(tmp_path / "other.mp4", numbered(10))
    (tmp_path / "list.mp4").write_text(text)
    assert "neither" in refusal("encode", "-m", PLAIN, "list.mp4", cwd=tmp_path)


def test_the_limits(tmp_path):
    clip = write_clip(tmp_path / "clip.mp4", numbered(50))
    for words, cause in [
        (("--max-seconds", 3), "limit of 3 seconds"),
        (("--max-pixels", 10_000), "160 x 96 pixels are over the limit"),
        (("--max-rows", 4, "--pool"), "5 rows, over the limit"),
    ]:
        assert cause in refusal("encode", "-m", PLAIN, clip, *words)
    assert len(encode(PLAIN, clip, "--max-seconds", 5, "--max-pixels", 160 * 96, "--pool")) == 5
    days = ffmpeg("-itsscale", 40_000, "-i", clip, "-c", "copy", tmp_path / "days.mkv")
    assert "limit of 14400 seconds" in refusal("inspect", PLAIN, days)
    said = refusal("inspect", PLAIN, days, "--max-seconds", 1e6, "--pool")
    assert "more than 16384 of its frames" in said


def peak_and_rows_in_bytes(source, count, folder):
    """The command's peak memory while it encodes `count` frames, and the size of their rows."""
    made = ("-f", "lavfi", "-i", source, "-frames:v", count, "-preset", "ultrafast", "-g", 20)
    clip, output = ffmpeg(*made, folder / f"{count}.mp4"), folder / f"{count}.npy"
    words = [clip, "--max-frames", count, "-t", 2, "-o", output]
    _, peak = with_peak_memory("encode", "-m", VIDEO / "internvl/hf", *words)
    return np.array([peak, output.stat().st_size])


@pytest.mark.exhaustive
@pytest.mark.skipif(IS_SANITIZED, reason="the sanitizer holds freed memory back")
def test_memory_does_not_grow_with_the_frames_taken(tmp_path):
    # Timing decides how much of their 32 MiB the decoders fill, so the frames must take far more.
    few, many = (peak_and_rows_in_bytes("testsrc2=s=320x180:r=1", n, tmp_path) for n in (300, 2300))
    growth, _ = many - few
    assert growth < (2300 - 300) * 224 * 224 * 3 / 4


@pytest.mark.exhaustive
@pytest.mark.skipif(IS_SANITIZED, reason="the sanitizer holds freed memory back")
def test_the_command_holds_a_videos_rows_once(tmp_path):
    # Equal frames are encoded once, so they fill neither the cache nor the decoders' memory.
    few, many = (peak_and_rows_in_bytes("color=s=64x64:r=1", n, tmp_path) for n in (300, 12_000))
    growth, rows = many - few
    assert rows > 70e6 and growth < 1.5 * rows
