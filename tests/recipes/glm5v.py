"""Glm5NextModel.get_image_features, after Glm5NextImageProcessorPil."""

import transformers as hf
from reference import tiny_text_config

INPUTS = ["wide.png", "small.png", "photo.jpg"]
FACTS = {
    "gelus": "erf",
    "prompt": "<|begin_of_image|>*<|end_of_image|>",
    "limits": {"min_tokens": 1000, "max_tokens": 50},
}


def model():
    # A limit that is low enough to act.
    vision = {
        "hidden_size": 16,
        "num_heads": 2,
        "depth": 3,
        "intermediate_size": 24,
        "out_hidden_size": 32,
        "projection_intermediate_size": 40,
        "swiglu_limit": 0.75,
    }
    text = tiny_text_config(32) | {"num_hidden_layers": 0, "pad_token_id": 0}
    return hf.Glm5NextForConditionalGeneration(
        hf.Glm5NextConfig(vision_config=vision, text_config=text)
    )


def processor():
    return hf.Glm5NextImageProcessorPil(min_image_tokens=16, max_image_tokens=300)
