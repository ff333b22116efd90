"""VibeVoiceAsrModel.get_audio_features, without its sampling."""

import json
import shutil

import transformers as hf
from reference import tiny_text_config

INPUTS = ["speech.wav", "long.flac"]
FACTS = {
    "gelus": "erf",
    "prompt": "<|object_ref_start|>*<|object_ref_end|>",
    "limits": {"min_tokens": None, "max_tokens": None},
}


def model():
    encoder = {"downsampling_ratios": [4, 5, 8, 8], "depths": [2, 1, 1, 1, 2], "num_filters": 2}
    config = hf.VibeVoiceAsrConfig(
        acoustic_tokenizer_encoder_config=encoder | {"hidden_size": 8},
        semantic_tokenizer_encoder_config=encoder | {"hidden_size": 12},
        text_config=tiny_text_config(24),
    )
    return hf.VibeVoiceAsrForConditionalGeneration(config)


def processor():
    return hf.VibeVoiceAcousticTokenizerFeatureExtractor(pad_to_multiple_of=1280)


def for_converter(checkpoint, folder):
    """It demands the published first width, but makes no use of it."""
    shutil.copytree(checkpoint, folder, dirs_exist_ok=True)
    config = json.loads((folder / "config.json").read_text())
    for name in ("acoustic", "semantic"):
        config[f"{name}_tokenizer_encoder_config"]["num_filters"] = 32
    (folder / "config.json").write_text(json.dumps(config))
