"""The pooled vectors that OpenCLIP, timm and EmbeddingGemma 2's own code make of an input."""

from pathlib import Path
from typing import Any

import av
import numpy as np
import open_clip
import timm
import torch
import transformers as hf
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from PIL import Image
from reference import read_sound
from reference_sound import WINDOW

Floats = NDArray[np.float32]

OPEN_CLIP_FILES = [
    "open_clip_config.json",
    "open_clip_model.safetensors",
    "tokenizer.json",
    "tokenizer_config.json",
]


class OpenClipReference:
    def __init__(self, name: str) -> None:
        if not Path(name).is_dir():
            # transformers asks the hub for a config.json that these repositories lack.
            files = [hf_hub_download(name, file) for file in OPEN_CLIP_FILES]
            name = str(Path(files[0]).parent)
        self.model, _, self.transform = open_clip.create_model_and_transforms(f"local-dir:{name}")
        self.model.eval()
        self.tokenizer = open_clip.get_tokenizer(f"local-dir:{name}")

    def tokens(self, text: str) -> list[int]:
        return list(self.tokenizer([text])[0].tolist())

    def of_text(self, text: str) -> Floats:
        with torch.inference_mode():
            return np.asarray(self.model.encode_text(torch.tensor([self.tokens(text)])))

    def of_file(self, path: Path) -> Floats:
        pixels = self.transform(Image.open(path).convert("RGB"))
        with torch.inference_mode():
            return np.asarray(self.model.encode_image(pixels[None]))


class TimmReference:
    def __init__(self, folder: str) -> None:
        self.model = timm.create_model(f"local-dir:{folder}", pretrained=True).eval()
        self.transform = timm.data.create_transform(
            **timm.data.resolve_model_data_config(self.model)
        )

    def of_file(self, path: Path) -> Floats:
        pixels = self.transform(Image.open(path).convert("RGB"))
        with torch.inference_mode():
            rows = self.model.forward_features(pixels[None])
            return np.asarray(self.model.forward_head(rows, pre_logits=True))


class EmbeddingGemmaReference:
    """The mean of the last hidden state, before sentence-transformers scales it to unit length."""

    def __init__(self, name: str) -> None:
        self.model = hf.AutoModel.from_pretrained(name, dtype=torch.float32).eval()
        self.processor = hf.AutoProcessor.from_pretrained(name)
        self.processor.image_processor = hf.AutoImageProcessor.from_pretrained(name, backend="pil")

    def vector(self, **inputs: Any) -> Floats:
        with torch.inference_mode():
            output = self.model(**self.processor(**inputs, return_tensors="pt"))
        return np.asarray(output.last_hidden_state.mean(1))

    def tokens(self, text: str) -> list[int]:
        return list(self.processor.tokenizer(text)["input_ids"])

    def of_text(self, text: str) -> Floats:
        with torch.inference_mode():
            return np.asarray(
                self.model(torch.tensor([self.tokens(text)])).last_hidden_state.mean(1)
            )

    def of_clip(self, path: Path) -> Floats:
        with av.open(path) as clip:
            rate = float(clip.streams.video[0].average_rate)
            frames = np.stack([frame.to_ndarray(format="rgb24") for frame in clip.decode(video=0)])
        about = {"total_num_frames": len(frames), "fps": rate, "duration": len(frames) / rate}
        return self.vector(videos=[frames], video_metadata=[about])

    def of_file(self, path: Path) -> Floats:
        """A recording gives a vector for each window that the model hears."""
        if path.suffix == ".mkv":
            return self.of_clip(path)
        if path.suffix not in (".wav", ".flac"):
            return self.vector(images=[Image.open(path).convert("RGB")])
        samples = read_sound(path)
        starts = range(0, len(samples), WINDOW)
        return np.concatenate([self.vector(audio=[samples[i : i + WINDOW]]) for i in starts])
