"""Qwen3OmniMoeThinkerForConditionalGeneration.get_image_features."""

import json
import shutil

import transformers as hf
from reference import tiny_text_config
from safetensors.numpy import load_file, save_file

INPUTS = ["wide.png", "small.png"]
UNUSED = ("thinker.model.", "thinker.lm_head.")
FACTS = {
    "family": "qwen3-vl",
    "gelus": "tanh erf tanh erf tanh erf",
    "prompt": "<|vision_start|>*<|vision_end|>",
    "limits": {"min_tokens": 1000, "max_tokens": 50},
}


def model():
    vision = {
        "hidden_size": 16,
        "num_heads": 2,
        "depth": 3,
        "intermediate_size": 24,
        "out_hidden_size": 24,
        "num_position_embeddings": 64,
        "deepstack_visual_indexes": [0, 1],
    }
    audio = {
        "d_model": 16,
        "encoder_attention_heads": 2,
        "encoder_layers": 3,
        "encoder_ffn_dim": 24,
        "downsample_hidden_size": 6,
        "output_dim": 24,
        "max_source_positions": 20,
    }
    text = tiny_text_config(24) | {"num_hidden_layers": 0}
    thinker = {"vision_config": vision, "audio_config": audio, "text_config": text}
    return hf.Qwen3OmniMoeForConditionalGeneration(
        hf.Qwen3OmniMoeConfig(thinker_config=thinker, enable_audio_output=False)
    )


def processor():
    return hf.Qwen2VLImageProcessorPil(
        patch_size=16,
        image_mean=[0.5] * 3,
        image_std=[0.5] * 3,
        min_pixels=3136,
        max_pixels=12845056,
    )


def complete(folder):
    """The published file serves both towers."""
    path = folder / "preprocessor_config.json"
    sound = hf.WhisperFeatureExtractor(feature_size=128, chunk_length=300).to_dict()
    path.write_text(json.dumps(sound | json.loads(path.read_text()), indent=1))


def for_converter(checkpoint, folder):
    """llama.cpp 1.0 trips over the prefix of the picture tower's tensors."""
    shutil.copytree(checkpoint, folder, dirs_exist_ok=True)
    tensors = load_file(checkpoint / "model.safetensors")
    renamed = {name.replace("thinker.visual", "visual"): t for name, t in tensors.items()}
    save_file(renamed, folder / "model.safetensors")
