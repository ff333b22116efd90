"""The rows that transformers computes for a checkpoint, from the input file onward.

Where it departs from a model's authors, it is corrected here.
"""

import inspect
import json
import subprocess
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers as hf
from PIL import Image, ImageOps
from reference_sound import Floats, SoundModel

PLAIN_TOWERS = ("vit", "dinov2", "dinov3", "clip", "siglip")
# Where AutoModel lacks the projector.
CLASSES = {
    "llama4": "Llama4ForConditionalGeneration",
    "nemotron_h_omni": "NemotronH_Omni_Reasoning_V3",
    "parakeet_ctc": "ParakeetForCTC",
    "qwen2_5_omni": "Qwen2_5OmniThinkerForConditionalGeneration",
    "qwen3_omni_moe": "Qwen3OmniMoeThinkerForConditionalGeneration",
}


def tiny_text_config(width: int) -> dict[str, int]:
    """The smallest language model for a recipe's rows of that width."""
    return {
        "hidden_size": width,
        "intermediate_size": 8,
        "num_hidden_layers": 1,
        "num_attention_heads": 2,
        "num_key_value_heads": 2,
        "vocab_size": 16,
    }


def relative_error(rows: Floats, reference: Floats) -> float:
    if rows.shape != reference.shape:
        raise ValueError(f"the rows are {rows.shape}, but the reference's are {reference.shape}")
    return float(np.linalg.norm(rows.astype(np.float64) - reference) / np.linalg.norm(reference))


def mean_cosine(rows: Floats, reference: Floats) -> float:
    lengths = np.linalg.norm(rows, axis=1) * np.linalg.norm(reference, axis=1)
    return float(np.mean(np.sum(rows * reference, axis=1) / lengths))


def is_picture(path: Path) -> bool:
    return path.suffix.lower() in Image.registered_extensions()


def read_sound(path: Path, rate: int = 16000) -> Floats:
    command = ["ffmpeg", "-v", "error", "-i", f"file:{path}", "-ac", "1", "-ar", str(rate)]
    raw = subprocess.run([*command, "-f", "f32le", "-"], capture_output=True, check=True).stdout
    return np.frombuffer(raw, np.float32)


def image_processor(model: str) -> Any:
    """Pillow's form where there is one, since that is what the models were trained with."""
    settings = hf.ImageProcessingMixin.get_image_processor_dict(model)[0]
    # transformers knows neither the authors' name for the first, nor their words in the second.
    if settings.get("image_processor_type") == "Lfm3VlImageProcessor":
        return hf.Qwen2VLImageProcessorPil.from_dict(settings)
    if own := settings.get("media_proc_cfg"):
        side = own["patch_limit_on_one_side"]
        size = {"max_height": side, "max_width": side}
        return hf.Kimi_K25ImageProcessor(max_patches=own["in_patch_limit"], size=size)
    processor = hf.AutoImageProcessor.from_pretrained(model, backend="pil")
    if type(processor).__name__.startswith("DeepseekOcr2"):
        processor.pad_to_square = _pad_as_pillow
    return processor


def _pad_as_pillow(image: Any, background_color: list[int]) -> Any:
    """DeepSeek's authors call ImageOps.pad, which rounds the offset that transformers floors."""
    picture = Image.fromarray(image.transpose(1, 2, 0))
    side = max(picture.size)
    padded = ImageOps.pad(picture, (side, side), color=tuple(background_color))
    return np.asarray(padded).transpose(2, 0, 1)


def _resample_by_scale_factor(embedding: Any) -> None:
    """HunyuanOCR's authors give PyTorch a scale, with a tenth of a cell to spare."""
    side = embedding.position_edge
    table = embedding.position_embedding.weight[1:].T.reshape(1, -1, side, side).float()

    def positions(patches: Any, height: int, width: int) -> Any:
        scales = [(int(cells) + 0.1) / side for cells in (height, width)]
        resampled = torch.nn.functional.interpolate(table, scale_factor=scales, mode="bilinear")
        return resampled.flatten(2).transpose(1, 2).to(patches.dtype)

    embedding.interpolate_pos_encoding = positions


def processor_options(config: Any) -> dict[str, Any]:
    """What the enclosing processor would pass on to the image processor."""
    if config.model_type == "internvl":
        return {"crop_to_patches": True}
    if config.model_type == "mistral3" and "LightOn" not in config.architectures[0]:
        return {"patch_size": config.vision_config.patch_size * config.spatial_merge_size}
    return {}


class Reference:
    def __init__(self, model: str, dtype: torch.dtype = torch.float32) -> None:
        hf.logging.set_verbosity_error()
        hf.logging.disable_progress_bar()
        self.name = model
        self.dtype = dtype
        self.kind = hf.AutoConfig.from_pretrained(model).model_type
        self.model, report = getattr(hf, CLASSES.get(self.kind, "AutoModel")).from_pretrained(
            model, dtype=dtype, output_loading_info=True
        )
        self.model.requires_grad_(False)
        for module in self.model.modules():
            if type(module).__name__.startswith("HunYuanVLVisionPatchEmbed"):
                _resample_by_scale_factor(module)
        self.has_pooler = "pooler.dense.weight" not in report["missing_keys"]

    def rows(self, path: Path, pool: bool = False) -> Floats:
        if not is_picture(path):
            sound = SoundModel(self.name, self.model)
            rows = sound.rows(read_sound(path, sound.rate))
        else:
            image = ImageOps.exif_transpose(Image.open(path))
            # Inkling 2's processor has its own background for transparency.
            rows = self._picture_rows(
                image if "inkling2" in self.kind else image.convert("RGB"), pool
            )
        result: Floats = rows.flatten(0, -2).float().numpy()
        return result

    def _picture_rows(self, image: Image.Image, pool: bool) -> Any:
        inputs = image_processor(self.name)(
            images=[image], return_tensors="pt", **processor_options(self.model.config)
        )
        pixels = inputs["pixel_values"] = inputs["pixel_values"].to(self.dtype)
        if self.kind == "siglip2":
            output = self.model.get_image_features(**inputs)
            is_patch = inputs["pixel_attention_mask"].bool()
            return output.pooler_output if pool else output.last_hidden_state[is_patch]
        if self.kind.startswith(PLAIN_TOWERS):
            if pool and self.kind == "clip":
                return self.model.get_image_features(pixels).pooler_output
            output = getattr(self.model, "vision_model", self.model)(pixels)
            if not pool:
                return output.last_hidden_state
            return output.pooler_output if self.has_pooler else output.last_hidden_state[:, 0]
        if self.kind == "mllama":
            raise ValueError(
                "transformers keeps other layers of mllama than Meta does, so it is no reference"
            )
        if self.kind == "llama4":
            features = self.model.vision_model(pixels).last_hidden_state
            return self.model.multi_modal_projector(features)
        accepted = {*inspect.signature(self.model.get_image_features).parameters, "image_sizes"}
        output = self.model.get_image_features(
            **{key: inputs[key] for key in inputs if key in accepted}
        )
        if self.kind == "granite4_vision":
            by_layer = sorted(output.deepstack_features, key=lambda pair: pair[0])
            return torch.cat([_stacked(rows) for _, rows in by_layer], dim=-1)
        rows = _stacked(output.pooler_output)
        if taps := getattr(output, "deepstack_features", None):
            rows = torch.cat([rows, *map(_stacked, taps)], dim=-1)
        return rows


def _stacked(rows: Any) -> Any:
    return torch.cat([part.reshape(-1, part.shape[-1]) for part in rows])


def percepta_rows(
    program: Path, model: str, path: Path, scratch: Path, *options: str
) -> tuple[Floats, dict[str, Any]]:
    """The rows, and what `--json` says of them."""
    output = scratch / "rows.npy"
    command = [
        str(program),
        "encode",
        "-m",
        model,
        "-o",
        str(output),
        "--json",
        *options,
        "--",
        str(path),
    ]
    said = subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout
    return np.load(output), json.loads(said)
