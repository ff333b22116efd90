"""VibeVoiceAsrModel.get_audio_features, without its sampling."""

import transformers as hf
from reference import tiny_text_config

INPUTS = ["speech.wav", "brief.wav"]
FACTS = {
    "gelus": "erf",
    "prompt": "<|object_ref_start|>*<|object_ref_end|>",
    "limits": {"min_tokens": None, "max_tokens": None},
}


def model():
    # The converter demands the published first width, which doubles at each stage.
    encoder = {"downsampling_ratios": [8], "depths": [2, 1]}
    config = hf.VibeVoiceAsrConfig(
        acoustic_tokenizer_encoder_config=encoder | {"hidden_size": 8},
        semantic_tokenizer_encoder_config=encoder | {"hidden_size": 12},
        text_config=tiny_text_config(24),
    )
    return hf.VibeVoiceAsrForConditionalGeneration(config)


def processor():
    return hf.VibeVoiceAcousticTokenizerFeatureExtractor(pad_to_multiple_of=8)
