"""Qwen2VLModel.get_image_features, after Qwen2VLImageProcessorPil."""

import transformers as hf
from reference import tiny_text_config

INPUTS = ["photo.jpg", "small.png"]
UNUSED = ("embed_tokens.", "layers.", "norm.", "lm_head.")
FACTS = {
    "gelus": "quick erf",
    "prompt": "<|vision_start|>*<|vision_end|>",
    "limits": {"min_tokens": 1000, "max_tokens": 50},
}


def model():
    vision = {"embed_dim": 32, "hidden_size": 48, "num_heads": 2, "depth": 3, "mlp_ratio": 2}
    return hf.Qwen2VLForConditionalGeneration(
        hf.Qwen2VLConfig(vision_config=vision, text_config=tiny_text_config(48))
    )


def processor():
    # The published limits, which a GGUF does not record.
    return hf.Qwen2VLImageProcessorPil(min_pixels=4 * 28 * 28, max_pixels=16384 * 28 * 28)
