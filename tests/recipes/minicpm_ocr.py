"""MiniCPMOcrModel.get_image_features, after MiniCPMOcrImageProcessorPil."""

import transformers as hf
from reference import tiny_text_config

INPUTS = ["wide.png", "small.png", "photo.jpg"]
FACTS = {
    "family": "minicpm-v4.6",
    "gelus": "tanh erf",
    "prompt": "<image_id>0</image_id><image>*</image>",
    "limits": {"min_tokens": None, "max_tokens": 300},
}


def model():
    vision = {
        "hidden_size": 16,
        "num_attention_heads": 2,
        "num_hidden_layers": 3,
        "intermediate_size": 24,
        "patch_size": 14,
        "image_size": 238,
    }
    text = tiny_text_config(24) | {"num_hidden_layers": 0}
    return hf.MiniCPMOcrForConditionalGeneration(
        hf.MiniCPMOcrConfig(vision_config=vision, text_config=text, insert_layer_id=1)
    )


def processor():
    return hf.MiniCPMOcrImageProcessorPil()
