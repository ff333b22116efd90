"""MiniCPMOcrModel.get_image_features, on a picture that needs no resizing."""

import transformers as hf
from reference import tiny_text_config

INPUTS = ["tile-96x96.png"]
FACTS = {
    "family": "minicpm-v4.6",
    "gelus": "tanh erf",
    "prompt": "<image_id>0</image_id><image>*</image>",
    "limits": {"min_tokens": None, "max_tokens": 60},
}


def model():
    vision = {
        "hidden_size": 16,
        "num_attention_heads": 2,
        "num_hidden_layers": 3,
        "intermediate_size": 24,
        "patch_size": 12,
        "image_size": 204,
    }
    text = tiny_text_config(24) | {"num_hidden_layers": 0}
    return hf.MiniCPMOcrForConditionalGeneration(
        hf.MiniCPMOcrConfig(vision_config=vision, text_config=text, insert_layer_id=1)
    )


def processor():
    return hf.MiniCPMOcrImageProcessor(scale_resolution=96, patch_size=12)
