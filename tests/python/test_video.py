"""Clips through each family that takes them, and through the command."""

import json
import shutil

import numpy as np
import pytest
from clips import CLIP, PLAIN, VIDEO, VIDEO_CASES, numbered, prompt_of, write_clip
from PIL import Image
from support import (
    FIXTURES,
    LOOSEST,
    PHOTO,
    SPEECH,
    VISION,
    check_case,
    edit_json,
    encode,
    encode_with_warnings,
    family_of,
    ffmpeg,
    inspect,
    model_of,
    read_gguf,
    refusal,
    run,
    succeed,
    two_towers,
    write_gguf,
)

LOSSLESS = ("-c:v", "ffv1", "-g", 4)
QWEN3 = VIDEO / "qwen3-vl/hf"


@pytest.mark.parametrize("precision", ["f32", "bf16"])
@pytest.mark.parametrize("name", VIDEO_CASES)
def test_rows_frames_and_prompts(name, precision):
    case = VIDEO_CASES[name]
    for model in case["models"][:: 1 if precision == "f32" else 2]:
        said = check_case(VIDEO / name, model, case["inputs"], precision)
        for entry, plan in zip(case["inputs"], said, strict=True):
            assert (plan["family"], plan["frames"]) == (case["family"], entry["frames"])
            assert prompt_of(plan) == entry["prompt"]
            assert {tuple(piece["size"]) for piece in plan["pieces"]} == {
                (entry["frame_size"]["width"], entry["frame_size"]["height"])
            }
            assert plan["position_count"] == entry.get("next_position", plan["position_count"])


@pytest.mark.exhaustive
@pytest.mark.parametrize("name", VIDEO_CASES)
def test_a_converted_checkpoint_takes_clips_alike(name, tmp_path):
    succeed("convert", VIDEO / name / "hf", tmp_path / "mmproj.gguf", "f32")
    check_case(VIDEO / name, tmp_path / "mmproj.gguf", VIDEO_CASES[name]["inputs"], "f32")
    check_case(VIDEO / name, "hf", VIDEO_CASES[name]["inputs"][:1], "int8")


@pytest.mark.exhaustive
def test_the_list_says_which_families_take_video():
    listed = {entry["family"]: entry for entry in json.loads(succeed("families", "--json"))}
    taking = {family_of(case) for case in VISION if inspect(model_of(case))["video"]}
    assert taking == {name for name, entry in listed.items() if entry["takes_video"]}


def test_a_model_that_was_not_trained_on_video_says_so():
    for family in ("llava", "glm-ocr"):
        assert "give its frames as images" in refusal("encode", "-m", model_of(family), CLIP)
    assert "no support for video" in refusal("inspect", model_of("llava"), "--fps", 1, status=2)


def copy_of(name, folder):
    return shutil.copytree(VIDEO / name / "hf", folder / name)


def test_the_settings_for_video_are_followed_and_converted(tmp_path):
    model = copy_of("qwen3-vl", tmp_path)
    edit_json(model / "video_preprocessor_config.json", {"fps": 3, "size.longest_edge": 12 * 64**2})
    succeed("convert", model, tmp_path / "mmproj.gguf")
    for either in (model, tmp_path / "mmproj.gguf"):
        plan = inspect(either, CLIP)
        assert (len(plan["frames"]), plan["pieces"][0]["size"]) == (11, [64, 64])

    model = copy_of("qwen2.5-vl", tmp_path)
    edit_json(model / "config.json", {"vision_config.tokens_per_second": 20})
    succeed("convert", model, tmp_path / "mmproj.gguf")
    for either in (model, tmp_path / "mmproj.gguf"):
        assert inspect(either, CLIP)["position_count"] == int(2 * 3.7 / 3 * 20) + 1


@pytest.mark.parametrize(
    "changes",
    [
        {"image_mean": [0.4, 0.4, 0.4]},
        {"do_normalize": False},
        {"temporal_patch_size": 4},
        {"fps": "two"},
        None,
    ],
)
def test_faulty_settings_for_video_refuse_clips_and_leave_pictures_alone(changes, tmp_path):
    model = copy_of("qwen3-vl", tmp_path)
    settings = model / "video_preprocessor_config.json"
    edit_json(settings, changes) if changes else settings.write_text("{")
    assert settings.name in refusal("encode", "-m", model, CLIP)
    assert np.array_equal(encode(model, PHOTO), encode(QWEN3, PHOTO))


def test_without_settings_for_video_the_published_ones_serve(tmp_path):
    model = copy_of("qwen3-vl", tmp_path)
    (model / "video_preprocessor_config.json").unlink()
    edit_json(model / "preprocessor_config.json", {"size.longest_edge": 256**2})
    rows, said = encode_with_warnings(model, CLIP)
    assert said == "" and np.array_equal(rows, encode(QWEN3, CLIP))


def test_internvls_faulty_file_is_passed_over(tmp_path):
    model = copy_of("internvl", tmp_path)
    faulty = {"size": {"height": 384, "width": 384}, "image_mean": [0.48, 0.46, 0.41]}
    (model / "video_preprocessor_config.json").write_text(json.dumps(faulty))
    check_case(VIDEO / "internvl", model, VIDEO_CASES["internvl"]["inputs"][:1], "f32")
    assert len(inspect(model, CLIP)["frames"]) == 8


@pytest.mark.parametrize("name", VIDEO_CASES)
def test_limits_hold_for_the_whole_clip(name, tmp_path):
    model = VIDEO / name / "mmproj.gguf"
    for tokens in (70, 150):
        assert tokens / 3 < inspect(model, CLIP, "--max-tokens", tokens)["rows"] <= tokens
    for most in (1, 3):
        assert 0 < len({*inspect(model, CLIP, "--max-frames", most, "--fps", 9)["frames"]}) <= most
    alone = write_clip(tmp_path / "one.mkv", numbered(1), *LOSSLESS)
    assert {*inspect(model, alone)["frames"]} == {0}


@pytest.mark.parametrize("family", ["siglip", "dinov3", "siglip2-naflex"])
def test_a_plain_tower_gives_each_frame_what_it_gives_a_picture(family, tmp_path):
    frames = numbered(25)
    clip = write_clip(tmp_path / "clip.mkv", frames, *LOSSLESS)
    plan = inspect(model_of(family), clip, "--pool")
    assert (plan["frames"], plan["times"], plan["rows"]) == ([0, 10, 20], [0, 1, 2], 3)
    Image.fromarray(frames[10]).save(tmp_path / "frame.png")
    for words in ([], ["--pool"]):
        middle = np.split(encode(model_of(family), clip, *words), 3)[1]
        assert np.array_equal(middle, encode(model_of(family), tmp_path / "frame.png", *words))


@pytest.mark.parametrize("model", [PLAIN, QWEN3], ids=["frames", "pairs"])
def test_a_frame_that_comes_again_is_encoded_once(model, tmp_path):
    def clip_of(name, order):
        return write_clip(tmp_path / name, numbered(3, 96, 64)[order], *LOSSLESS, rate=1)

    def products(clip):
        said = json.loads(succeed("bench", "-m", model, clip, "-n", 1, "--profile", "--json"))
        return sum(step["gflop"] for step in said["profile"])

    once = clip_of("once.mkv", [0, 0, 1, 1, 1, 2])
    again = clip_of("again.mkv", [0, 0, 1, 1, 0, 0, 1, 2, 1, 1, 0, 0])
    assert products(again) == pytest.approx(products(once))
    first, second, third = np.split(encode(model, once), 3)
    wanted = np.concatenate([first, second, first, third, second, first])
    assert np.array_equal(encode(model, again), wanted)


def test_threads_do_not_change_the_rows(tmp_path):
    clip = write_clip(tmp_path / "clip.mp4", numbered(100))
    assert np.array_equal(encode(QWEN3, clip, "-t", 1), encode(QWEN3, clip, "-t", 5))


def test_a_clip_comes_through_a_pipe():
    with CLIP.open("rb") as file:
        assert np.array_equal(encode(QWEN3, "-", stdin=file), encode(QWEN3, CLIP))
    checked = json.loads(succeed("check", "-m", QWEN3, CLIP, "--precision", "bf16", "--json"))
    assert 0 < checked["error"] < LOOSEST["bf16"] and checked["rows"] == 196


@pytest.fixture(scope="module")
def talking(tmp_path_factory):
    path = tmp_path_factory.mktemp("talking") / "talking.mkv"
    return ffmpeg("-i", CLIP, "-i", SPEECH, "-c", "copy", path)


def test_a_model_that_takes_video_sees_a_clip_and_any_other_hears_it(talking, tmp_path):
    both, heard = two_towers(tmp_path), encode(model_of("qwen2-audio"), SPEECH)
    assert np.array_equal(encode(model_of("qwen2-audio"), talking), heard)
    assert np.array_equal(encode(both, talking, "--track", "sound"), heard)
    seen = encode(model_of("qwen2-vl"), CLIP)
    assert np.array_equal(encode(both, talking), seen)
    assert np.array_equal(encode(both, CLIP), seen)
    assert "holds no audio" in refusal("encode", "-m", both, CLIP, "--track", "sound")
    assert "no audio encoder" in refusal("inspect", QWEN3, "--track", "sound", status=2)


def test_gemma4_with_both_towers_sees_a_video(talking, tmp_path):
    (keys, tensors), sound = read_gguf(model_of("gemma4")), read_gguf(model_of("gemma4-audio"))
    both = write_gguf(tmp_path / "both.gguf", sound[0] | keys, sound[1] | tensors)
    assert inspect(both, talking)["family"] == "gemma4"
    assert inspect(both, talking, "--track", "sound")["family"] == "gemma4-audio"


def test_qwen_omni_has_its_own_markers_sizes_and_positions(tmp_path):
    keys, tensors = read_gguf(model_of("qwen2.5-vl"))
    omni = write_gguf(tmp_path / "omni.gguf", keys | {"clip.projector_type": "qwen2.5o"}, tensors)
    plan = inspect(omni, CLIP)
    assert prompt_of(plan) == "<|vision_bos|>{432 rows}<|vision_eos|>"
    assert plan["video"]["placeholder"] == "<|VIDEO|>"
    assert plan["position_count"] == int(2 * 3.7 / 3 * 25) + 1
    for model in ("hf", "mmproj.gguf"):
        assert inspect(FIXTURES / "qwen3-omni" / model)["video"] is None


def test_a_job_stores_the_times_and_keeps_to_its_options(tmp_path):
    (tmp_path / "in").mkdir()
    for path in (CLIP, PHOTO):
        shutil.copy(path, tmp_path / "in")
    ffmpeg("-i", SPEECH, tmp_path / "in/sound.mp4")
    words = ["encode", "-m", PLAIN, "--pool", tmp_path / "in", "-o", tmp_path / "out"]
    assert "2 encoded" in succeed(*words, "--fps", 0.5)
    clip = json.loads((tmp_path / "out/manifest.jsonl").read_text().splitlines()[0])
    assert (clip["frames"], clip["times"], clip["seconds"]) == ([0, 20], [0, 2], 3.7)
    assert len(np.load(tmp_path / "out" / clip["output"])) == 2
    assert "2 finished before" in succeed(*words, "--fps", 0.5)
    assert "fps was 0.5, and is now not given" in refusal(*words)
    assert "max_frames was not given" in refusal(*words, "--fps", 0.5, "--max-frames", 1)


def test_a_job_notices_other_settings_for_video(tmp_path):
    model = copy_of("qwen3-vl", tmp_path)
    words = ["encode", "-m", model, CLIP, "-o", f"{tmp_path}/out/"]
    succeed(*words)
    edit_json(model / "video_preprocessor_config.json", {"fps": 3})
    assert "another model" in refusal(*words)


def test_inspect_lists_the_frames_without_encoding():
    said = succeed("inspect", FIXTURES / "vit/hf", CLIP)
    assert "3.70 s of 224 x 224 pixels, 4 of 37 frames" in said
    assert "at 0.00 1.00 2.00 3.00 s" in said


@pytest.mark.parametrize(("model", "words"), [(PLAIN, ["--pool"]), (PLAIN, []), (QWEN3, [])])
def test_the_strip_shows_the_frames_above_their_rows(model, words, tmp_path):
    greys = np.repeat(np.arange(0, 240, 6, dtype=np.uint8), 64 * 128 * 3).reshape(40, 64, 128, 3)
    clip = write_clip(tmp_path / "clip.mkv", greys, *LOSSLESS)
    result = run("encode", "-m", model, clip, *words, "--json", "--picture", tmp_path / "strip.png")
    times = [piece["time"] for piece in json.loads(result.stdout)["pieces"]]
    strip = np.asarray(Image.open(tmp_path / "strip.png"))
    assert strip.shape == (322, 28 + 204 * len(times), 3)
    assert strip[88, 116::204, 0].tolist() == [round(60 * time) for time in times]
    assert len({tuple(colour) for colour in strip[226, 116::204]}) > 1
