"""MuseSparkModel.get_audio_features."""

from muse_spark import complete, model, processor  # noqa: F401

INPUTS = ["speech.wav", "long.flac"]
FACTS = {
    "gelus": "erf",
    "prompt": "<|soft_audio_start|>*<|soft_audio_end|>",
    "limits": {"min_tokens": None, "max_tokens": None},
}
