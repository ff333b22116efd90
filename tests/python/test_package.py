"""The Python package and its examples."""

import io
import json
import os
import pickle
import re
import resource
import shutil
import sys
import threading
import wave
from pathlib import Path

import numpy as np
import percepta
import pytest
from clips import CLIP, PLAIN, VIDEO, VIDEO_CASES, numbered, write_clip
from PIL import Image
from support import (
    AWKWARD,
    INPUTS,
    PHOTO,
    SPEECH,
    edit_json,
    encode,
    error,
    inspect,
    model_of,
    succeed,
)

LLAVA = model_of("llava")


@pytest.fixture(scope="module")
def encoder():
    return percepta.Encoder(LLAVA, precision="f32")


def test_every_kind_of_picture_gives_the_commands_rows(encoder):
    image = Image.open(PHOTO)
    mirrored = np.asarray(image)[:, ::-1].copy()
    sources = [
        PHOTO,
        str(PHOTO),
        PHOTO.read_bytes(),
        bytearray(PHOTO.read_bytes()),
        image,
        np.asarray(image),
        mirrored[:, ::-1],
    ]
    wanted = encode(LLAVA, PHOTO)
    for rows in [*map(encoder.encode, sources), *encoder.encode(sources)]:
        assert rows.dtype == np.float32 and rows.flags.owndata and error(rows, wanted) < 1e-6
    assert encoder.encode([]) == []


@pytest.mark.parametrize("mode", ["1", "L", "LA", "P", "RGBA", "I;16", "turned"])
def test_an_image_gives_the_rows_of_its_file(mode, encoder, tmp_path):
    image, exif = Image.open(PHOTO), Image.Exif()
    if mode == "turned":
        exif[0x112] = 6
    elif mode == "I;16":
        image = Image.fromarray(np.asarray(image.convert("L")) * np.uint16(257))
    else:
        image = image.convert(mode)
    if "A" in mode:
        image.putalpha(Image.linear_gradient("L").resize(image.size))
    image.save(tmp_path / "a.png", exif=exif, **{"transparency": 0} if mode == "P" else {})
    wanted = encoder.encode(tmp_path / "a.png")
    assert np.array_equal(encoder.encode(Image.open(tmp_path / "a.png")), wanted)
    if mode in ("L", "RGBA"):
        assert np.array_equal(encoder.encode(np.asarray(image)), wanted)


def test_sound():
    model = model_of("qwen2-audio")
    encoder = percepta.Encoder(model, precision="f32")
    with wave.open(str(SPEECH)) as file:
        samples = np.frombuffer(file.readframes(file.getnframes()), np.int16)
    for form in (samples, samples / 32768, np.stack([samples] * 2), np.stack([samples] * 2, 1)):
        assert error(encoder.encode(form, sample_rate=16000), encode(model, SPEECH)) < 1e-6
    assert encoder.picture is None and encoder.sound.family == "qwen2-audio"
    with pytest.warns(percepta.PerceptaWarning, match="discarded") as caught:
        encoder.plan(np.zeros(31 * 8000), sample_rate=8000)
    assert caught[0].filename == __file__


def test_the_layout():
    model = model_of("qwen2-vl")
    encoder, described = percepta.Encoder(model), inspect(model, PHOTO)
    rows = encoder.encode(PHOTO)
    across, down = described["pieces"][0]["grid"]
    assert rows.layout == encoder.plan(PHOTO) and rows.layout.shape == rows.shape
    assert rows.layout.prompt == f"<|vision_start|>{'<|image_pad|>' * len(rows)}<|vision_end|>"
    assert rows.layout.positions[-1].tolist() == [0, down - 1, across - 1]
    copy = pickle.loads(pickle.dumps(rows))
    assert np.array_equal(copy, rows) and copy.layout == rows.layout
    assert type(rows + 1) is np.ndarray and type(rows.sum()) is np.float32


def test_the_pictures_of_a_list_are_numbered():
    second = percepta.Encoder(model_of("minicpm-v")).encode([PHOTO, PHOTO])[1]
    assert second.layout.prompt.startswith("<image_id>1</image_id>")


def test_unrelated_pictures_are_not():
    for rows in percepta.Encoder(model_of("minicpm-v")).encode_each([PHOTO, PHOTO]):
        assert rows.layout.prompt.startswith("<image_id>0</image_id>")


def test_errors(encoder, tmp_path):
    for source, kind, words in [
        (tmp_path / os.fsdecode(b"\xff.jpg"), FileNotFoundError, "\udcff.jpg"),
        (b"words", percepta.InputError, "neither"),
        (SPEECH, percepta.InputError, "this is audio"),
        (np.zeros((3, 8, 8), np.float32), percepta.InputError, "uint8"),
        (np.zeros((0, 8, 3), np.uint8), ValueError, "0"),
        (f"{PHOTO}\0", ValueError, "null"),
        (7, TypeError, "int"),
    ]:
        with pytest.raises(kind, match=words):
            encoder.encode(source)
    with pytest.raises(percepta.ModelError, match="not a GGUF"):
        percepta.Encoder(PHOTO)
    with pytest.raises(ValueError, match="pooled"):
        percepta.Encoder(LLAVA, pool=True)


def test_progress_may_cancel(encoder):
    def interrupt(_):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        encoder.encode(PHOTO, progress=interrupt)
    shares = []
    encoder.encode(PHOTO, progress=shares.append)
    assert shares == sorted(shares) and (shares[0], shares[-1]) == (0, 1)


def test_the_gil_is_released(encoder):
    """With so long an interval, the other thread runs only if this one lets go."""
    state = {"encoding": False, "seen": False, "over": False}

    def watch():
        while not state["over"]:
            state["seen"] |= state["encoding"]
            threading.Event().wait(0.001)

    def progress(done):
        state["encoding"] = done < 1

    interval, watcher = sys.getswitchinterval(), threading.Thread(target=watch)
    sys.setswitchinterval(1000)
    watcher.start()
    try:
        encoder.encode([PHOTO] * 40, progress=progress)
    finally:
        state["over"] = True
        watcher.join()
        sys.setswitchinterval(interval)
    assert state["seen"]


def resident_megabytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE") / 1e6


@pytest.mark.exhaustive
def test_ten_thousand_encodes_of_mixed_sizes_keep_memory_flat():
    random = np.random.default_rng(0)
    files = []
    for kind in ["JPEG", "PNG", "WEBP", "TIFF"] * 5:
        saved = io.BytesIO()
        Image.open(PHOTO).resize(random.integers(20, 120, 2).tolist()).save(saved, kind)
        files.append(saved.getvalue())
    pixels = np.asarray(Image.open(PHOTO))
    # Far more shapes than the encoder keeps programs for.
    encoder = percepta.Encoder(model_of("qwen2.5-vl"), threads=1)
    memory = []
    for _ in range(5):
        for number, (height, width) in enumerate(random.integers(20, 200, (2000, 2))):
            encoder.encode(pixels[:height, :width] if number % 7 else files[number % len(files)])
        memory.append(resident_megabytes())
    assert memory[-1] - memory[0] < 3, memory


def test_the_devices_are_those_of_the_command():
    listed = json.loads(succeed("devices", "--json"))
    assert percepta.devices() == {entry["device"]: entry["description"] for entry in listed}
    assert {"cpu", "reference"} <= set(percepta.devices())


def test_limits_and_pooling_for_one_call():
    model = model_of("qwen2-vl")
    encoder = percepta.Encoder(model, precision="f32", max_tokens=20)
    assert np.array_equal(
        encoder.encode(PHOTO, max_tokens=60), encode(model, PHOTO, "--max-tokens", 60)
    )
    assert encoder.plan(PHOTO, min_tokens=10).shape == encoder.plan(PHOTO).shape
    assert encoder.plan(PHOTO, max_tokens=0).shape[0] == 345
    with pytest.raises(ValueError, match="no pooled output"):
        encoder.encode(PHOTO, pool=True)
    siglip = percepta.Encoder(model_of("siglip"), precision="f32")
    assert np.array_equal(
        siglip.encode(PHOTO, pool=True), encode(model_of("siglip"), PHOTO, "--pool")
    )
    assert len(siglip.encode(PHOTO)) == 49


def test_each_input_has_its_own_result(tmp_path):
    encoder = percepta.Encoder(model_of("minicpm-v"), cache_bytes=1 << 20)
    cut_short = PHOTO.read_bytes()[:30000]  # Its header is whole, so only encoding finds out.
    shares = []
    first, absent, damaged, last = encoder.encode_each(
        [PHOTO, tmp_path / "absent", cut_short, PHOTO], progress=shares.append
    )
    assert isinstance(absent, FileNotFoundError) and isinstance(damaged, percepta.InputError)
    assert np.array_equal(first, encoder.encode(PHOTO)) and np.array_equal(first, last)
    assert first.layout == last.layout
    assert shares == sorted(shares) and shares[-1] == 1


def test_rows_through_dlpack(encoder):
    wanted = encoder.encode(PHOTO)
    rows = encoder.encode_on_device(PHOTO)
    assert rows.layout == wanted.layout
    shared = np.from_dlpack(rows)
    del rows  # The array keeps the memory.
    assert np.array_equal(shared, wanted)
    assert [each.shape for each in encoder.encode_on_device([PHOTO, PHOTO])] == [wanted.shape] * 2


def test_rows_into_the_callers_array(encoder):
    wanted = encoder.encode(PHOTO)
    rows, width = wanted.shape
    prompt = np.zeros((rows + 2, width), np.float32)
    encoder.encode_into(PHOTO, prompt[1:-1])
    assert np.array_equal(prompt, np.pad(wanted, ((1, 1), (0, 0))))
    with pytest.raises(ValueError, match=rf"out is \[{rows + 2}, {width}\], but the rows are"):
        encoder.encode_into(PHOTO, prompt)
    with pytest.raises(ValueError, match="2 inputs, but 1 arrays"):
        encoder.encode_into([PHOTO, PHOTO], prompt[1:-1])
    read_only = np.frombuffer(wanted.tobytes(), np.float32).reshape(wanted.shape)
    for unfit in (np.zeros(wanted.shape), np.zeros((width, rows), np.float32).T, read_only):
        with pytest.raises(ValueError, match="contiguous float32"):
            encoder.encode_into(PHOTO, unfit)


@pytest.mark.parametrize(("family", "path"), [("idefics3", PHOTO), ("qwen2-audio", SPEECH)])
def test_it_knows_all_that_the_command_does(family, path):
    encoder, said = percepta.Encoder(model_of(family)), inspect(model_of(family), path)
    layout = encoder.plan(path)
    assert (layout.flops, layout.working_bytes) == (said["flops"], said["working_bytes"])
    assert layout.seconds == said.get("seconds", 0)
    assert (layout.size, layout.tiles) == (
        tuple(said.get("size", ())) or None,
        tuple(said.get("tiles", (0, 0))),
    )
    tower, *_ = encoder.towers
    assert layout.tower.weight_bytes == said[tower]["weight_bytes"]
    assert layout.tower.sample_rate == (16000 if tower == "sound" else 0)
    assert encoder.kernels == said["kernels"]
    assert encoder.fingerprint() == percepta.Encoder(model_of(family), threads=1).fingerprint()
    assert (
        len(
            {
                encoder.fingerprint(),
                encoder.fingerprint(tower),
                percepta.Encoder(LLAVA).fingerprint(),
            }
        )
        == 3
    )


def test_a_list_says_which_item_is_bad(encoder):
    for bad in (b"words", PHOTO.read_bytes()[:9000]):  # Found when planning, and when decoding.
        with pytest.raises(percepta.InputError, match=r"^item 1: ") as raised:
            encoder.encode([PHOTO, bad, PHOTO])
        assert raised.value.index == 1


def test_an_image_of_integers(encoder):
    grey = Image.open(PHOTO).convert("L")
    for scale in (1, 257):
        image = Image.fromarray(np.array(grey, np.int32) * scale)
        assert np.array_equal(encoder.encode(image), encoder.encode(grey))
    with pytest.raises(percepta.InputError, match="no standard range"):
        encoder.encode(Image.fromarray(np.array(grey, np.int32) << 16))


def test_channels_that_cancel():
    samples, encoder = np.sin(np.arange(16000.0)), percepta.Encoder(model_of("whisper"))
    with pytest.warns(percepta.PerceptaWarning, match="opposite phase"):
        rows = encoder.encode(np.stack([samples * 0.9, -samples]), sample_rate=16000)
    assert np.array_equal(rows, encoder.encode(-samples, sample_rate=16000))


@pytest.mark.parametrize("mode", ["RGB", "RGBA", "P"])
def test_a_pil_images_profile_is_applied_as_its_files_is(mode, tmp_path):
    Image.open(AWKWARD / "adobe.jpg").convert(mode).save(path := tmp_path / "a.png")
    encoder = percepta.Encoder(LLAVA)
    assert np.array_equal(encoder.encode(Image.open(path)), encoder.encode(path))
    assert not np.array_equal(encoder.encode(Image.open(path), icc="ignore"), encoder.encode(path))


def test_a_model_that_is_overwritten_before_its_first_use(tmp_path):
    path = tmp_path / "m.gguf"
    path.write_bytes(LLAVA.read_bytes())
    os.utime(path, (0, 0))
    encoder = percepta.Encoder(path)
    path.write_bytes(LLAVA.read_bytes()[::-1])
    with pytest.raises(OSError, match="written to while it was in use"):
        encoder.encode(PHOTO)


@pytest.fixture(scope="module")
def watcher():
    return percepta.Encoder(VIDEO / "qwen3-vl/hf", precision="f32")


def test_a_clip_as_a_path_bytes_or_frames(watcher, tmp_path):
    frames = numbered(37)
    clip = write_clip(tmp_path / "clip.mkv", frames, "-c:v", "ffv1")
    wanted = watcher.encode(clip)
    assert np.array_equal(wanted, encode(VIDEO / "qwen3-vl/hf", clip))
    layout = wanted.layout
    assert layout.frames == (0, 6, 12, 18, 24, 30, 36) and layout.pieces[1].time == 1.2
    assert layout.prompt.startswith("<0.3 seconds><|vision_start|><|video_pad|>")
    assert watcher.video.placeholder != watcher.picture.placeholder
    chosen = [Image.fromarray(frames[number]) for number in layout.frames]
    for rows in (
        watcher.encode(clip.read_bytes()),
        watcher.encode(percepta.Frames(frames, np.arange(37) / 10), fps=2),
        watcher.encode(percepta.Frames(chosen, layout.times)),
        watcher.encode([PHOTO, clip, clip])[2],
        np.from_dlpack(watcher.encode_on_device(clip)),
    ):
        assert np.array_equal(rows, wanted)
    assert watcher.plan(percepta.Frames(chosen, layout.times)).prompt == layout.prompt
    assert len(watcher.plan(percepta.Frames(frames, range(37)), max_frames=6).frames) == 6


def test_qwens_positions_in_time():
    encoder = percepta.Encoder(VIDEO / "qwen2.5-vl/mmproj.gguf")
    for entry in VIDEO_CASES["qwen2.5-vl"]["inputs"]:
        given = dict(zip(entry["args"][::2], map(int, entry["args"][1::2]), strict=True))
        layout = encoder.plan(
            INPUTS / entry["input"], fps=given["--fps"], max_frames=given.get("--max-frames")
        )
        pairs = layout.positions.reshape(len(layout.pieces), -1, 3)
        assert pairs[:, -1, 0].tolist() == entry["time_positions"]
        assert (pairs[:, :, 1:] == pairs[0, :, 1:]).all()
    uneven = percepta.Frames(numbered(6), [3, 3.1, 3.5, 4, 13, 14])
    assert {*encoder.plan(uneven).positions[:, 0]} == {0, 1, 20}
    assert {*percepta.Encoder(model_of("qwen2-vl")).plan(uneven).positions[:, 0]} == {0, 1, 2}


@pytest.mark.parametrize(
    ("frames", "times", "cause"),
    [
        ([], [], "0 frames"),
        (numbered(2), [0], "2 frames and 1 times"),
        (numbered(2), [1, 0], "ascending order"),
        (numbered(2), [0, float("nan")], "ascending order"),
        (numbered(2), [0, 1e9], "limit of 14400 seconds"),
        (numbered(2) / 255, [0, 1], "frame 0 is float64"),
        ([*numbered(1), *numbered(1, 80)], [0, 1], "frame 1 differs in size from the first"),
    ],
)
def test_frames_that_make_no_clip(watcher, frames, times, cause):
    with pytest.raises(percepta.InputError, match=cause):
        watcher.encode(percepta.Frames(frames, times))


def test_many_clips_need_few_open_files_and_are_cached_by_their_frames():
    encoder = percepta.Encoder(PLAIN, pool=True, max_frames=2, cache_bytes=1 << 20)
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(
        resource.RLIMIT_NOFILE, (len(list(Path("/dev/fd").iterdir())) + 40, limits[1])
    )
    try:
        results = encoder.encode([CLIP] * 60)
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    assert all(np.array_equal(rows, results[0]) for rows in results)
    other = encoder.encode(CLIP, fps=0.5)
    assert other.shape == results[0].shape and not np.array_equal(other, results[0])


def test_the_cache_tells_a_clips_frames_from_their_padding(tmp_path):
    """Three slides are padded to four, and four are taken with the last one twice."""
    model = shutil.copytree(VIDEO / "qwen3-vl/hf", tmp_path / "model")
    limits = {"cap_pixels_per_frame": True, "size": {"shortest_edge": 1024, "longest_edge": 150000}}
    edit_json(model / "video_preprocessor_config.json", limits)
    slides = [Image.fromarray(frame) for frame in numbered(3, 640, 480)]
    slides[0].save(
        tmp_path / "a.gif", save_all=True, append_images=slides[1:], duration=[9, 9, 2000]
    )
    cached, plain = (
        percepta.Encoder(model, cache_bytes=size, track="video") for size in (1 << 24, 0)
    )
    frames = numbered(3, 640, 480)
    for source, options in [
        (tmp_path / "a.gif", {"max_frames": 3}),
        (tmp_path / "a.gif", {"max_frames": 4}),
        (percepta.Frames(frames, range(3)), {}),
        (percepta.Frames(frames[[0, 1, 2, 2]], range(4)), {}),
    ]:
        assert np.array_equal(cached.encode(source, **options), plain.encode(source, **options))


def test_generators_file_objects_and_arrays_of_pictures(encoder):
    pictures = np.stack([np.asarray(Image.open(PHOTO))[y : y + 50, :60] for y in range(0, 280, 4)])
    wanted = np.stack([np.asarray(encoder.encode(picture)) for picture in pictures])

    def reusing_one_array():
        shared = np.empty_like(pictures[0])
        for picture in pictures:
            shared[:] = picture
            yield shared

    for batch in (pictures, pictures.transpose(0, 3, 1, 2), reusing_one_array(), tuple(pictures)):
        assert np.array_equal(np.asarray(encoder.encode(batch)), wanted)
    out = np.empty_like(wanted)
    encoder.encode_into(pictures, out)
    assert np.array_equal(out, wanted)
    with PHOTO.open("rb") as file:
        assert np.array_equal(encoder.encode(file), encoder.encode(PHOTO))
        with pytest.raises(percepta.InputError, match="seek"):
            encoder.encode(file)


def test_pooled_vectors_stack_to_a_matrix():
    vectors = percepta.Encoder(PLAIN, pool=True).encode([PHOTO, INPUTS / "small.png", PHOTO])
    matrix = np.concatenate(vectors)
    assert matrix.shape == (3, vectors[0].shape[1])
    assert np.array_equal(np.stack(vectors), matrix) and np.array_equal(np.array(vectors), matrix)


def test_every_option_of_the_table_is_a_flag_and_a_keyword(encoder):
    usage = succeed("encode", "--help")
    assert {"max_frames", "background"} <= percepta.input_options().keys()
    assert all(f"--{name.replace('_', '-')}" in usage for name in percepta.input_options())
    clear = np.zeros((20, 20, 4), np.uint8)
    black = encoder.encode(clear[:, :, :3])
    for colour in ("black", (0, 0, 0)):
        assert np.array_equal(encoder.encode(clear, background=colour), black)
    with pytest.raises(TypeError, match="no option 'max_frame'"):
        encoder.encode(PHOTO, max_frame=3)


def test_what_is_shown(encoder, capsys):
    assert repr(encoder).startswith(f"<percepta.Encoder '{LLAVA}' (picture: llava), f32 on ")
    layout = encoder.encode([PHOTO], progress=True)[0].layout
    assert repr(layout) == "<percepta.Layout of llava: 36 rows of 48, 640 x 427 pixels>"
    assert re.search(r"100% in \d+ s\n$", capsys.readouterr().err)
