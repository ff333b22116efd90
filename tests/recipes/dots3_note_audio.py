"""Dots3NoteModel.get_audio_features."""

from dots3_note import UNUSED, complete, for_converter, model, processor  # noqa: F401

INPUTS = ["speech.wav", "long.flac"]
FACTS = {
    "gelus": "erf",
    "prompt": "<|audio_comp_start|>*<|audio_comp_end|>",
    "limits": {"min_tokens": None, "max_tokens": None},
}
