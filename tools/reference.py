"""The rows that transformers computes for a checkpoint, from the input file onward."""

import inspect
import json
import subprocess
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers as hf
from numpy.typing import NDArray
from PIL import Image, ImageOps

Floats = NDArray[np.float32]

SAMPLE_RATE = 16000
WINDOW = 30 * SAMPLE_RATE
PLAIN_TOWERS = ("vit", "dinov2", "clip", "siglip", "clip_vision_model", "siglip_vision_model")
SOUND_MODELS = ("whisper", "qwen2_audio", "voxtral", "audioflamingo3", "qwen3_asr", "qwen2_5_omni")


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


def read_sound(path: Path) -> Floats:
    command = ["ffmpeg", "-v", "error", "-i", f"file:{path}", "-ac", "1", "-ar", str(SAMPLE_RATE)]
    raw = subprocess.run([*command, "-f", "f32le", "-"], capture_output=True, check=True).stdout
    return np.frombuffer(raw, np.float32)


def image_processor(model: str) -> Any:
    """Pillow's form where there is one, since that is what the models were trained with."""
    return hf.AutoImageProcessor.from_pretrained(model, backend="pil")


def processor_options(config: Any) -> dict[str, Any]:
    """What the enclosing processor would pass on to the image processor."""
    if config.model_type == "internvl":
        return {"crop_to_patches": True}
    if config.model_type == "mistral3":
        return {"patch_size": config.vision_config.patch_size * config.spatial_merge_size}
    return {}


class Reference:
    def __init__(self, model: str, dtype: torch.dtype = torch.float32) -> None:
        hf.logging.set_verbosity_error()
        hf.logging.disable_progress_bar()
        self.name = model
        self.dtype = dtype
        self.kind = hf.AutoConfig.from_pretrained(model).model_type
        classes = {
            "llama4": "Llama4ForConditionalGeneration",
            "qwen2_5_omni": "Qwen2_5OmniThinkerForConditionalGeneration",
        }
        self.model, report = getattr(hf, classes.get(self.kind, "AutoModel")).from_pretrained(
            model, dtype=dtype, output_loading_info=True
        )
        self.model.requires_grad_(False)
        self.has_pooler = "pooler.dense.weight" not in report["missing_keys"]

    def rows(self, path: Path, pool: bool = False) -> Floats:
        if self.kind in SOUND_MODELS or (self.kind.startswith("gemma4") and not is_picture(path)):
            rows = self._sound_rows(read_sound(path))
        else:
            rows = self._picture_rows(
                ImageOps.exif_transpose(Image.open(path)).convert("RGB"), pool
            )
        result: Floats = rows.reshape(-1, rows.shape[-1]).float().numpy()
        return result

    def _picture_rows(self, image: Image.Image, pool: bool) -> Any:
        inputs = image_processor(self.name)(
            images=[image], return_tensors="pt", **processor_options(self.model.config)
        )
        pixels = inputs["pixel_values"] = inputs["pixel_values"].to(self.dtype)
        if self.kind in PLAIN_TOWERS:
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
        rows = _stacked(output.pooler_output)
        if taps := getattr(output, "deepstack_features", None):
            rows = torch.cat([rows, *map(_stacked, taps)], dim=-1)
        return rows

    def _sound_rows(self, samples: Floats) -> Any:
        extractor = hf.AutoFeatureExtractor.from_pretrained(self.name)
        options = {
            "sampling_rate": SAMPLE_RATE,
            "return_tensors": "pt",
            "return_attention_mask": True,
        }
        if self.kind == "voxtral":
            mel = extractor(
                samples, padding=True, truncation=False, pad_to_multiple_of=WINDOW, **options
            ).input_features[0]
            windows = mel.reshape(len(mel), -1, extractor.nb_max_frames).transpose(0, 1)
            return self.model.get_audio_features(windows.to(self.dtype)).pooler_output
        if self.kind.startswith("gemma4"):
            inputs = extractor([samples], **options)
            output = self.model.get_audio_features(
                inputs.input_features.to(self.dtype), inputs.input_features_mask
            )
            return output.pooler_output[output.attention_mask]
        if self.kind == "qwen3_asr":
            inputs = extractor([samples], padding=True, truncation=False, **options)
            features = inputs.input_features.to(self.dtype)
            return self.model.get_audio_features(features, inputs.attention_mask).pooler_output
        if self.kind == "qwen2_5_omni":
            inputs = extractor([samples], padding="max_length", **options)
            features = inputs.input_features.to(self.dtype)
            return self.model.get_audio_features(features, inputs.attention_mask).last_hidden_state
        most = {"qwen2_audio": 1, "audioflamingo3": 20}.get(self.kind)
        inputs = extractor(
            [samples[i : i + WINDOW] for i in range(0, len(samples), WINDOW)][:most], **options
        )
        features = inputs.input_features.to(self.dtype)
        if self.kind == "whisper":
            return self.model.encoder(features).last_hidden_state
        if self.kind == "audioflamingo3":
            return self.model.get_audio_features(features, inputs.attention_mask).pooler_output
        positions = (int(inputs.attention_mask.sum()) + 1) // 2
        mask = torch.zeros(1, 1, 1500, 1500, dtype=self.dtype)
        mask[..., positions:] = float("-inf")
        hidden = self.model.audio_tower(features, attention_mask=mask).last_hidden_state
        return self.model.multi_modal_projector(hidden)[0, : positions // 2]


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
