"""Inkling2Model.get_image_features, after Inkling2ImageProcessor."""

import transformers as hf
from reference import tiny_text_config

INPUTS = ["wide.png", "small.png", "photo.jpg"]
UNUSED = ("llm.", "language_model.", "lm_head.")
FACTS = {
    "gelus": "erf",
    "prompt": "<|content_image|>*",
    "limits": {"min_tokens": None, "max_tokens": 50},
}


def model():
    vision = {
        "hidden_size": 16,
        "num_attention_heads": 2,
        "num_hidden_layers": 3,
        "mlp_ratio": 1.5,
        "posemb_grid_size": 6,
        "projection_hidden_dim": 40,
        "text_hidden_size": 32,
    }
    text = tiny_text_config(32) | {
        "num_hidden_layers": 0,
        "unpadded_vocab_size": 16,
        "eos_token_id": 0,
    }
    return hf.Inkling2ForConditionalGeneration(
        hf.Inkling2Config(vision_config=vision, text_config=text)
    )


def processor():
    return hf.Inkling2ImageProcessor()
