"""Families at the size of a published model, as checkpoints with random weights."""

import json
import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from measure import FIXTURES
from random_model import POOL

Settings = dict[str, Any]


@dataclass(frozen=True)
class Checkpoint:
    model: str
    # Each takes the place of a key of the fixture's config, and so transformers' defaults fill a
    # section up. The empty key stands for the whole.
    config: Settings
    text_width: int = 0
    processor: Settings = field(default_factory=dict)


def vit(width: int, hidden: int, heads: int, blocks: int, **others: Any) -> Settings:
    sizes = {"hidden_size": width, "intermediate_size": hidden, "num_attention_heads": heads}
    return sizes | {"num_hidden_layers": blocks} | others


def square(side: int) -> Settings:
    return {"height": side, "width": side}


BASE = vit(768, 3072, 12, 12, image_size=224, patch_size=16)
SIGLIP = vit(1152, 4304, 16, 27)
CROPPED = {"size": {"shortest_edge": 256}, "crop_size": square(224)}
MINICPM = {"vision_config": SIGLIP | {"image_size": 980, "patch_size": 14}, "insert_layer_id": 6}
DOTS: Settings = {"vision_config": {}, "audio_config": {}}

# fmt: off
CHECKPOINTS = {
    "vit": Checkpoint("ViT-B/16", BASE, processor={"size": square(224)}),
    "dinov2": Checkpoint("DINOv2 small", {"": vit(384, 1536, 6, 12, image_size=518)}, 0, CROPPED),
    "dinov2-registers": Checkpoint("DINOv2 base with registers",
                                   {"": {"image_size": 518, "patch_size": 14}}, 0, CROPPED),
    "dinov3": Checkpoint("DINOv3 ViT-B/16", {"": BASE | {"num_register_tokens": 4}}, 0,
                         {"size": square(224)}),
    "clip": Checkpoint("CLIP ViT-B/32", {"vision_config": {}}, 0, {"size": 224, "crop_size": 224}),
    "siglip": Checkpoint("SigLIP base", {"vision_config": {}}, 0, {"size": square(224)}),
    "siglip2-naflex": Checkpoint("SigLIP 2 base NaFlex", {"vision_config": {}}),
    "whisper": Checkpoint("Whisper large-v3",
                          {"d_model": 1280, "encoder_layers": 32, "encoder_attention_heads": 20,
                           "encoder_ffn_dim": 5120, "num_mel_bins": 128, "decoder_layers": 0},
                          0, {"feature_size": 128}),
    "glm-ocr": Checkpoint("GLM-OCR", {"vision_config": {}}, 1536),
    "glm5v": Checkpoint("GLM-5V", {"vision_config": {"out_hidden_size": 4096}}, 4096),
    "paddleocr-vl": Checkpoint("PaddleOCR-VL", {"vision_config": {}}, 1024),
    "lighton-ocr": Checkpoint(
        "LightOnOCR 1B",
        {"model_type": "lighton_ocr", "architectures": ["LightOnOcrForConditionalGeneration"],
         "vision_config": vit(1024, 4096, 16, 24, image_size=1540, patch_size=14,
                              hidden_act="silu", head_dim=64)},
        1024, {"size": {"longest_edge": 1540}}),
    "hunyuan-vl": Checkpoint(
        "HunyuanOCR", {"vision_config": {"out_hidden_size": 1024, "text_hidden_size": 1024}}, 1024),
    "deepseek-ocr2": Checkpoint(
        "DeepSeek-OCR 2",
        {"vision_config": {"encoder_config": vit(896, 4864, 14, 24, num_key_value_heads=2)}}, 1280),
    "minicpm-v4.6": Checkpoint("MiniCPM-V 4.6", MINICPM, 1024),
    "minicpm-v4.7": Checkpoint("MiniCPM-V 4.7", MINICPM, 1024),
    "lfm3-vl": Checkpoint("LFM3-VL", {"vision_config": {}, "projector_hidden_size": 4096}, 2048),
    "cohere2-vision": Checkpoint(
        "Command A Vision",
        {"vision_config": SIGLIP | {"image_size": 512, "vision_use_head": False},
         "alignment_intermediate_size": 36864},
        12288, {"size": square(512)}),
    "janus-pro": Checkpoint("Janus-Pro 1B", {"vision_config": {}}, 2048, {"size": square(384)}),
    "exaone4.5": Checkpoint(
        "EXAONE 4.5 33B",
        {"vision_config": {"hidden_size": 2048, "intermediate_size": 5120, "depth": 28,
                           "num_heads": 32, "out_hidden_size": 5120,
                           "fullatt_block_indexes": [6, 13, 20, 27]}}, 5120),
    "step3-vl": Checkpoint("Step3-VL-10B", {"vision_config": {}}, 4096),
    "minimax-m3": Checkpoint(
        "MiniMax-M3", {"vision_config": {}, "projector_hidden_size": 6144}, 6144,
        {"patch_size": 14}),
    "nemotron-omni": Checkpoint(
        "Nemotron 3 Nano Omni",
        {"vision_config": {"video_temporal_patch_size": 2}, "vision_hidden_size": 1280,
         "projector_hidden_size": 20480},
        2688, {"min_num_patches": 1024, "max_num_patches": 13312}),
    "inkling2": Checkpoint("Inkling 2", {"vision_config": {}}, 4608),
    "dots3-note": Checkpoint("dots3-note", DOTS, 5120),
    "dots3-note-audio": Checkpoint(
        "dots3-note", DOTS | {"vision_config": {"num_hidden_layers": 1, "pyramid_num_routed": [0]}},
        5120),
    "gemma3n-audio": Checkpoint("Gemma 3n E2B", {"audio_config": {}}, 2048),
    "glm-asr": Checkpoint("GLM-ASR-Nano", {"audio_config": {}}, 2048),
    "granite-speech": Checkpoint(
        "Granite Speech 3.3 2B",
        {"encoder_config": {"num_layers": 16, "output_dim": 256},
         "projector_config": vit(1024, 4096, 16, 2, encoder_hidden_size=1024,
                                 cross_attention_frequency=1)}, 2048),
    "voxtral-realtime": Checkpoint("Voxtral Mini 4B Realtime", {"audio_config": {}}, 3072),
    "muse-spark-audio": Checkpoint("Muse Spark", {"audio_config": {}}, 8192),
    "vibevoice-asr": Checkpoint(
        "VibeVoice-ASR", {"acoustic_tokenizer_encoder_config": {},
                          "semantic_tokenizer_encoder_config": {"hidden_size": 128}}, 3584),
    "nemotron-transcribe": Checkpoint(
        "Nemotron 3.5 Transcribe", {"audio_config": None}, 2688, {"feature_size": 128}),
}
# fmt: on


def _config_of(tiny: Path, checkpoint: Checkpoint) -> Any:
    import transformers as hf

    settings = hf.PreTrainedConfig.get_config_dict(tiny)[0]
    for key, value in checkpoint.config.items():
        if key == "":
            settings = {name: settings[name] for name in ("model_type", "architectures")} | value
        elif isinstance(value, dict) and "model_type" in settings[key]:
            settings[key] = {"model_type": settings[key]["model_type"]} | value
        else:
            settings[key] = value
    if checkpoint.text_width:
        settings.get("text_config", settings)["hidden_size"] = checkpoint.text_width
    return hf.AutoConfig.for_model(**settings)


def _write_weights(path: Path, shapes: dict[str, tuple[int, ...]]) -> None:
    """One tensor at a time, and scaled so that activations stay near 1."""
    header, end = {}, 0
    for name, shape in shapes.items():
        begin, end = end, end + 2 * math.prod(shape)
        header[name] = {"dtype": "F16", "shape": shape, "data_offsets": [begin, end]}
    text = json.dumps(header).encode()
    with path.open("wb") as file:
        file.write(len(text).to_bytes(8, "little") + text)
        for index, (name, shape) in enumerate(shapes.items()):
            size = math.prod(shape)
            noise = np.roll(POOL, 7919 * index)[:size]
            if len(shape) > 1:
                noise = noise / math.sqrt(size / shape[0])
            else:
                noise = 0.02 * noise + (not name.endswith("bias"))
            file.write(np.resize(noise.astype(np.float16), size).data)


def write_checkpoint(case: str, folder: Path) -> None:
    import torch
    import transformers as hf
    from transformers.core_model_loading import revert_weight_conversion

    tiny, checkpoint = FIXTURES / case / "hf", CHECKPOINTS[case]
    config = _config_of(tiny, checkpoint)
    architecture = getattr(hf, config.architectures[0], None)
    with torch.device("meta"):
        model = architecture(config) if architecture else hf.AutoModel.from_config(config)
    config.save_pretrained(folder)
    tensors = revert_weight_conversion(model, model.state_dict())
    shapes = {name: tuple(tensor.shape) for name, tensor in tensors.items() if tensor.numel()}
    _write_weights(folder / "model.safetensors", shapes)
    for path in tiny.glob("*processor_config.json"):
        settings = json.loads(path.read_text())
        settings.get("image_processor", settings).update(checkpoint.processor)
        (folder / path.name).write_text(json.dumps(settings))
