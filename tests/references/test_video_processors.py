"""Sampling, sizes, prompts and rows of clips, against transformers."""

import random
import re
import shutil
from types import SimpleNamespace

import numpy as np
import percepta
import pytest
import torch
import transformers as hf
from clips import VIDEO
from reference import mean_cosine
from reference_video import qwen_frames
from support import FIXTURES, PHOTO, edit_json, error, example, ffmpeg, require
from transformers.models.gemma4.image_processing_gemma4 import get_aspect_ratio_preserving_size
from transformers.video_utils import VideoMetadata

SMOLVLM2 = "HuggingFaceTB/SmolVLM2-256M-Video-Instruct"
# The tokens that each processor's method for a clip's prompt asks its tokenizer for.
TOKENS = {
    "vision_start_token": "<|vision_start|>",
    "vision_end_token": "<|vision_end|>",
    "boi_token": "<|image>",
    "eoi_token": "<image|>",
    "start_image_token": "<img>",
    "end_image_token": "</img>",
    "fake_image_token": "<fake_token_around_image>",
    "global_image_token": "<global-img>",
    "image_token": "*",
    "video_token": "*",
}
GLM46 = {"video_processor_type": "Glm46VVideoProcessor"}
CAPPED = {"cap_pixels_per_frame": True}


def clips(seed):
    """Lengths from under a second to an hour, at the usual rates and at any size."""
    chance = random.Random(seed)
    for _ in range(25):
        rate = chance.choice([1, 5, 12.5, 24, 25, 30000 / 1001, 30])
        count = max(int(rate * 0.3 * 12000 ** chance.random() ** 2), 33)
        width = int(24 * 80 ** chance.random())
        yield count, rate, (width, int(width * 2.5 ** chance.uniform(-1, 1)))


def size_of(processor, count, width, height):
    """Only the shape is computed, since the frames are on PyTorch's meta device."""
    frames = torch.empty((1, count, 3, height, width), device="meta")
    settings = {"size": processor.size, "resample": processor.resample}
    if isinstance(processor, hf.Gemma4VideoProcessor):
        return get_aspect_ratio_preserving_size(height, width, 16, 70 * 9, 3)[::-1]
    settings |= {"factor": 2 * processor.patch_size, "temporal_factor": 2}
    if getattr(processor, "cap_pixels_per_frame", None):
        settings |= CAPPED
    return tuple(processor.resize(frames, **settings).shape[:-3:-1])


def prompt_of(kind, processor, metadata, layout):
    rows = layout.shape[0] // len(layout.pieces)
    bare = object.__new__(getattr(hf, f"{kind}Processor"))
    vars(bare).update(TOKENS, video_processor=processor, image_seq_len=rows, image_seq_length=rows)
    inputs = {
        "video_metadata": [metadata],
        "video_grid_thw": torch.tensor([[len(layout.pieces), rows, 4]]),
        "num_soft_tokens_per_video": [rows],
        "pixel_values_videos": [SimpleNamespace(shape=[len(layout.pieces)])],
    }
    return bare.replace_video_token(inputs, 0)


@pytest.mark.parametrize(
    ("name", "kind", "changes", "wishes"),
    [
        ("qwen3-vl", "Qwen3VL", {}, {}),
        ("qwen3-vl", "Qwen3VL", CAPPED, {"fps": 0.7}),
        ("glm4v", "Glm4v", {}, {}),
        ("glm4v", "Glm46V", GLM46, {}),
        ("smolvlm", "SmolVLM", {}, {}),
        ("smolvlm", "SmolVLM", {}, {"fps": 2, "num_frames": 1300}),
        ("internvl", "InternVL", {}, {"num_frames": 8}),
        ("gemma4", "Gemma4", {}, {}),
    ],
)
def test_frames_sizes_and_prompts(name, kind, changes, wishes, tmp_path):
    model = shutil.copytree(VIDEO / name / "hf", tmp_path / name)
    edit_json(max(model.glob("*processor_config.json"), key=lambda p: len(p.name)), changes)
    processor = getattr(hf, f"{kind}VideoProcessor").from_pretrained(model)
    encoder = percepta.Encoder(model, max_rows=1 << 30)
    for count, rate, (width, height) in clips(f"{kind} {wishes}"):
        metadata = VideoMetadata(count, rate, duration=count / rate)
        metadata.frames_indices = wanted = processor.sample_frames(metadata, **wishes).tolist()
        # Frames are sampled only if an option asks for it.
        usual_fps = {"Qwen3VL": 2, "Glm4v": 2, "SmolVLM": 1}.get(kind)
        if kind == "Glm46V":
            usual_fps = 6 if count / rate <= 30 else 2 if count / rate <= 300 else 1
        frame = np.zeros((height, width, 3), np.uint8)
        layout = encoder.plan(
            percepta.Frames([frame] * count, np.arange(count) / rate),
            fps=wishes.get("fps", usual_fps),
            max_frames=wishes.get("num_frames", 32 * (kind == "Gemma4")),
        )
        if kind == "InternVL":
            # It steps in floats, and so may land one frame early, or add one past the end.
            wanted = [number for number in wanted if number < count]
            assert np.abs(np.subtract(layout.frames, wanted[: len(layout.frames)])).max() <= 1
            assert len(layout.frames) == len(wanted) // 2 * 2
        else:
            assert list(layout.frames) == wanted, (count, rate)
        if kind not in ("SmolVLM", "InternVL"):
            assert layout.pieces[0].size == size_of(processor, len(layout.frames), width, height)
        prompt = re.sub(r"<\|(begin|end)_of_video\|>", "", layout.prompt)
        assert prompt.replace(layout.tower.placeholder, "*") == prompt_of(
            kind, processor, metadata, layout
        )


@pytest.mark.parametrize("fps", [2, 0.7])
def test_the_frames_and_sizes_of_qwens_own_tools(fps):
    encoder = percepta.Encoder(VIDEO / "qwen2.5-vl/mmproj.gguf", max_rows=1 << 30)
    for count, rate, (width, height) in clips(f"qwen {fps}"):
        shapes = torch.empty((count, 3, height, width), dtype=torch.uint8, device="meta")
        numbers, resized = qwen_frames(shapes, rate, fps=fps)
        frame = np.zeros((height, width, 3), np.uint8)
        layout = encoder.plan(percepta.Frames([frame] * count, np.arange(count) / rate), fps=fps)
        assert (list(layout.frames), layout.pieces[0].size) == (numbers, resized.shape[:1:-1])


@pytest.fixture(scope="module")
def launch(tmp_path_factory):
    """Three seconds of H.264 that pan across the photo."""
    pan = ("-vf", "crop=480:360:50*t:20*t,format=yuv420p", "-t", 3)
    return ffmpeg("-loop", 1, "-i", PHOTO, *pan, tmp_path_factory.mktemp("clip") / "launch.mp4")


@pytest.mark.parametrize("family", ["qwen2-vl", "qwen3.5", "gemma4-unified"])
def test_the_rows_of_the_families_kin(family, launch):
    checkpoint = FIXTURES / family / "hf"
    rows = percepta.Encoder(checkpoint, precision="f32").encode(launch, max_frames=4)
    frames = hf.video_utils.load_video(str(launch), backend="pyav")[0]
    if family == "qwen2-vl":
        frames = qwen_frames(torch.from_numpy(frames).permute(0, 3, 1, 2), 25, max_frames=4)[1]
    else:
        frames = frames[list(rows.layout.frames)]
    processor = (
        hf.Gemma4UnifiedVideoProcessor()
        if family == "gemma4-unified"
        else hf.AutoVideoProcessor.from_pretrained(checkpoint)
    )
    if family == "qwen3.5":  # Its fixture has no settings for video, so the published ones serve.
        processor.size = hf.Qwen3VLVideoProcessor().size
    inputs = processor(frames, do_sample_frames=False, return_tensors="pt")
    model = hf.AutoModel.from_pretrained(checkpoint, dtype=torch.float32)
    given = {key: value for key, value in inputs.items() if key != "num_soft_tokens_per_video"}
    with torch.no_grad():
        wanted = torch.cat(list(model.get_video_features(**given).pooler_output))
    assert error(rows, wanted.reshape(rows.shape).numpy()) < 2e-4


def test_smolvlm2_on_its_trained_weights(launch):
    require(SMOLVLM2)
    rows = percepta.Encoder(SMOLVLM2, precision="f32").encode(launch)
    processor = hf.AutoProcessor.from_pretrained(SMOLVLM2)
    # It would use torchcodec.
    processor.video_processor.fetch_videos = lambda _, **options: list(
        zip(hf.video_utils.load_video(str(launch), backend="pyav", **options))
    )
    content = [{"type": "video", "path": str(launch)}, {"type": "text", "text": "What?"}]
    inputs = processor.apply_chat_template(
        [{"role": "user", "content": content}], tokenize=True, return_dict=True, return_tensors="pt"
    )
    prompt = f"<|im_start|>User: {rows.layout.prompt}What?<end_of_utterance>\n"
    assert processor.tokenizer(prompt).input_ids == inputs.input_ids[0].tolist()
    model = hf.AutoModel.from_pretrained(SMOLVLM2, dtype=torch.float32)
    with torch.no_grad():
        wanted = torch.cat(model.get_image_features(inputs.pixel_values).pooler_output)
    wanted = wanted.reshape(rows.shape).numpy()
    print("mean cosine", mean_cosine(rows, wanted), "error", error(rows, wanted))
    assert mean_cosine(rows, wanted) >= 0.999


def test_the_example_that_captions_a_clip(launch):
    require(SMOLVLM2)
    caption = example("caption.py", launch, "2")
    print(caption)
    assert re.search("rocket|launch|shuttle", caption.lower())
