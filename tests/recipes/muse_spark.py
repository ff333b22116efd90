"""MuseSparkModel.get_image_features, on a picture that needs no resizing."""

import json

import transformers as hf
from reference import tiny_text_config

INPUTS = ["exact-364x84.png"]
FACTS = {
    "family": "onyx",
    "gelus": "erf",
    "prompt": "<|image_start|>*<|image_end|>",
    "limits": {"min_tokens": None, "max_tokens": 50},
}


def model():
    vision = {
        "hidden_size": 8,
        "num_attention_heads": 2,
        "num_hidden_layers": 3,
        "intermediate_size": 12,
        "pos_emb_height": 6,
        "pos_emb_width": 6,
    }
    audio = {
        "hidden_sizes": [6, 8, 12, 16],
        "depths": [1, 2, 1, 1],
        "mlp_ratio": 1.5,
        "out_hidden_size": 32,
    }
    text = tiny_text_config(32) | {"num_hidden_layers": 0, "bos_token_id": 0, "eos_token_id": 0}
    config = hf.MuseSparkConfig(
        vision_config=vision,
        audio_config=audio,
        text_config=text,
        out_hidden_size=32,
        projector_hidden_size=20,
    )
    return hf.MuseSparkForConditionalGeneration(config)


def processor():
    return hf.MuseSparkFeatureExtractor()


def complete(folder):
    parts = {"feature_extractor": processor(), "image_processor": hf.MuseGlimmerImageProcessor()}
    nested = {name: json.loads(part.to_json_string()) for name, part in parts.items()}
    (folder / "processor_config.json").write_text(json.dumps(nested, indent=1))
    (folder / "preprocessor_config.json").unlink()
