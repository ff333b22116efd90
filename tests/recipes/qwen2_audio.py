"""Qwen2AudioModel's audio tower and projector, after WhisperFeatureExtractor."""

import transformers as hf
from reference import tiny_text_config

INPUTS = ["speech.wav", "long.flac"]
FACTS = {
    "gelus": "erf",
    "prompt": "<|audio_bos|>*<|audio_eos|>",
    "limits": {"min_tokens": None, "max_tokens": None},
}


def model():
    audio = {
        "d_model": 32,
        "encoder_attention_heads": 2,
        "encoder_layers": 3,
        "encoder_ffn_dim": 64,
    }
    return hf.Qwen2AudioForConditionalGeneration(
        hf.Qwen2AudioConfig(audio_config=audio, text_config=tiny_text_config(48))
    )


def processor():
    return hf.WhisperFeatureExtractor(feature_size=128)
