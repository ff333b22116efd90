"""Qwen2AudioModel's audio tower and projector, after WhisperFeatureExtractor."""

import transformers as hf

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
    text = {
        "hidden_size": 48,
        "intermediate_size": 8,
        "num_hidden_layers": 1,
        "num_attention_heads": 2,
        "num_key_value_heads": 2,
        "vocab_size": 16,
    }
    return hf.Qwen2AudioForConditionalGeneration(
        hf.Qwen2AudioConfig(audio_config=audio, text_config=text)
    )


def processor():
    return hf.WhisperFeatureExtractor(feature_size=128)
