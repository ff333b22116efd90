"""The frames that Qwen2-VL and Qwen2.5-VL are given by their authors' qwen-vl-utils."""

from typing import Any
from unittest import mock

import torch
from qwen_vl_utils import vision_process
from torchvision.transforms import v2


def qwen_frames(frames: Any, rate: float, **options: float) -> tuple[list[int], Any]:
    """Returns the numbers of those that are taken of `frames`, and their resized pixels.

    `frames` is a tensor of [count, 3, height, width], which stands in for a file. The resize is
    the 8-bit one of transformers' processor, in place of the tool's own in floats.
    """
    clip = frames, None, {"video_fps": rate}
    with (
        mock.patch.object(vision_process.io, "read_video", return_value=clip, create=True),
        mock.patch.object(vision_process, "get_video_reader_backend", lambda: "torchvision"),
        mock.patch.object(vision_process, "transforms", v2),
    ):
        pixels, about = vision_process.fetch_video(
            {"video": "clip", **options}, return_video_metadata=True
        )
    return torch.as_tensor(about["frames_indices"]).tolist(), pixels
