"""The vectors that Immich's smart search makes, from Pillow, tokenizers and OpenCLIP.

Only `open_clip_model` and `ImmichReference` import PyTorch, so that a server on ONNX Runtime can
share the preparation of inputs without it.
"""

import json
import string
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from tokenizers import Tokenizer

Floats = NDArray[np.float32]

FILES = [
    "open_clip_config.json",
    "open_clip_model.safetensors",
    "tokenizer.json",
    "tokenizer_config.json",
]
CLIP_NORM = ([0.48145466, 0.4578275, 0.40821073], [0.26862954, 0.26130258, 0.27577711])
HALF_NORM = ([0.5] * 3, [0.5] * 3)


def towers_in(folder: Path) -> Any:
    return json.loads((folder / "open_clip_config.json").read_text())["model_cfg"]


def is_siglip(name: str) -> bool:
    return "SigLIP" in name


class PicturePreparer:
    """`name` is Immich's for the model, and `folder` has the files of its original repository."""

    def __init__(self, name: str, folder: Path) -> None:
        self.side = towers_in(folder)["vision_cfg"]["image_size"]
        is_half = is_siglip(name) or name == "ViT-L-14__laion2b-s32b-b82k"
        self.mean, self.deviation = np.array(HALF_NORM if is_half else CLIP_NORM, np.float32)

    def pixels(self, picture: Image.Image) -> Floats:
        """The tower's input, [1, 3, side, side]."""
        side, (width, height) = self.side, picture.size
        longer = int(max(width, height) / min(width, height) * side)
        size = (side, longer) if width < height else (longer, side)
        left, top = ((length - side) // 2 for length in size)
        resized = picture.convert("RGB").resize(size, Image.Resampling.BICUBIC)
        cropped = np.asarray(resized.crop((left, top, left + side, top + side)), np.float32)
        normalized = (cropped / 255 - self.mean) / self.deviation
        return np.ascontiguousarray(normalized.transpose(2, 0, 1)[None])


class TextPreparer:
    def __init__(self, name: str, folder: Path) -> None:
        self.is_siglip = is_siglip(name)
        context = towers_in(folder)["text_cfg"]["context_length"]
        padding = json.loads((folder / "tokenizer_config.json").read_text())["pad_token"]
        self.tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        self.tokenizer.enable_truncation(context)
        self.tokenizer.enable_padding(length=context, pad_id=self.tokenizer.token_to_id(padding))

    def tokens(self, text: str) -> list[int]:
        cleaned = " ".join(text.split())
        if self.is_siglip:
            cleaned = "".join(c for c in cleaned if c not in string.punctuation).lower()
        return list(self.tokenizer.encode(cleaned).ids)


def open_clip_model(name: str, folder: Path) -> Any:
    """The sizes are the folder's, but the activations are those of the architecture in the name."""
    import open_clip
    import torch
    from safetensors.torch import load_file

    architecture, tag = name.split("__")
    named, towers = open_clip.get_model_config(architecture), towers_in(folder)
    towers["quick_gelu"] = named.get("quick_gelu", False) or tag == "openai"
    towers["text_cfg"]["act_kwargs"] = named["text_cfg"].get("act_kwargs")
    if is_siglip(name):
        towers["vision_cfg"]["timm_model_name"] = named["vision_cfg"]["timm_model_name"]
    build = open_clip.CustomTextCLIP if towers.pop("custom_text", False) else open_clip.CLIP
    model = build(**towers)
    model.load_state_dict(load_file(folder / "open_clip_model.safetensors"))
    return model.to(torch.float32).eval().requires_grad_(False)


class ImmichReference:
    def __init__(self, name: str, folder: Path) -> None:
        self.model = open_clip_model(name, folder)
        self.pictures, self.texts = PicturePreparer(name, folder), TextPreparer(name, folder)

    def of_file(self, file: Path | IO[bytes]) -> Floats:
        import torch

        pixels = torch.from_numpy(self.pictures.pixels(Image.open(file)))
        return np.asarray(self.model.encode_image(pixels, normalize=True))

    def of_text(self, text: str) -> Floats:
        import torch

        tokens = torch.tensor([self.texts.tokens(text)])
        return np.asarray(self.model.encode_text(tokens, normalize=True))
