"""Qwen3OmniMoeThinkerForConditionalGeneration.get_audio_features."""

from qwen3_omni import UNUSED, complete, for_converter, model, processor  # noqa: F401

INPUTS = ["speech.wav", "brief.wav"]
FACTS = {
    "family": "qwen3-asr",
    "gelus": "erf",
    "prompt": "<|audio_start|>*<|audio_end|>",
    "limits": {"min_tokens": None, "max_tokens": None},
}
