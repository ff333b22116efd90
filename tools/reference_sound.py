"""The rows that transformers computes for a recording. Each model is called in its own way."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
import transformers as hf
from numpy.typing import NDArray

Floats = NDArray[np.float32]

WINDOW = 30 * 16000


class SoundModel:
    def __init__(self, name: str, model: Any) -> None:
        self.model = model
        self.kind = model.config.model_type
        if self.kind == "nemotron_h_omni":  # Its processor makes one from the config.
            self.extractor = hf.ParakeetFeatureExtractor(model.config.audio_config.num_mel_bins)
        else:
            self.extractor = hf.AutoFeatureExtractor.from_pretrained(name)
        self.rate: int = self.extractor.sampling_rate

    def extract(self, samples: Any, **options: Any) -> Any:
        inputs = self.extractor(
            samples,
            sampling_rate=self.rate,
            return_tensors="pt",
            return_attention_mask=True,
            **options,
        )
        return inputs.to(self.model.dtype)

    def in_windows(self, samples: Floats, most: int | None = None) -> Any:
        return self.extract(
            [samples[i : i + WINDOW] for i in range(0, len(samples), WINDOW)][:most]
        )

    def features(self, *inputs: Any, **options: Any) -> Any:
        return self.model.get_audio_features(*inputs, **options).pooler_output

    def rows(self, samples: Floats) -> Any:
        return WAYS[self.kind](self, samples)


def _whisper(sound: SoundModel, samples: Floats) -> Any:
    return sound.model.encoder(sound.in_windows(samples).input_features).last_hidden_state


def _voxtral(sound: SoundModel, samples: Floats) -> Any:
    inputs = sound.extract(samples, padding=True, truncation=False, pad_to_multiple_of=WINDOW)
    mel = inputs.input_features[0]
    return sound.features(mel.reshape(len(mel), -1, sound.extractor.nb_max_frames).transpose(0, 1))


def _voxtral_realtime(sound: SoundModel, samples: Floats) -> Any:
    """Padded as mistral-common does for a whole recording."""
    padded = np.pad(samples, (32 * 1280, -len(samples) % 1280 + 17 * 1280))
    return sound.features(sound.extract(padded).input_features)


def _qwen2_audio(sound: SoundModel, samples: Floats) -> Any:
    inputs = sound.in_windows(samples, 1)
    positions = (int(inputs.attention_mask.sum()) + 1) // 2
    mask = torch.zeros(1, 1, 1500, 1500, dtype=sound.model.dtype)
    mask[..., positions:] = float("-inf")
    hidden = sound.model.audio_tower(inputs.input_features, attention_mask=mask).last_hidden_state
    return sound.model.multi_modal_projector(hidden)[0, : positions // 2]


def _masked_windows(most: int) -> Callable[[SoundModel, Floats], Any]:
    def rows(sound: SoundModel, samples: Floats) -> Any:
        inputs = sound.in_windows(samples, most)
        return sound.features(inputs.input_features, inputs.attention_mask)

    return rows


def _whole(sound: SoundModel, samples: Floats) -> Any:
    inputs = sound.extract([samples], padding=True, truncation=False)
    return sound.features(inputs.input_features, inputs.attention_mask)


def _qwen_omni(sound: SoundModel, samples: Floats) -> Any:
    is_third = sound.kind.startswith("qwen3")
    # The second is padded to five minutes, of which only the first few frames can matter.
    enough = {"padding": "max_length", "max_length": min(len(samples) + 1600, 10 * WINDOW)}
    options = {"padding": True, "truncation": False} if is_third else enough
    inputs = sound.extract([samples], **options)
    output = sound.model.get_audio_features(inputs.input_features, inputs.attention_mask)
    return output.last_hidden_state


def _gemma4(sound: SoundModel, samples: Floats) -> Any:
    inputs = sound.extract([samples])
    output = sound.model.get_audio_features(inputs.input_features, inputs.input_features_mask)
    return output.pooler_output[output.attention_mask]


def _gemma3n(sound: SoundModel, samples: Floats) -> Any:
    inputs = sound.extract([samples])
    output = sound.model.get_audio_features(inputs.input_features, ~inputs.input_features_mask)
    rows = output.pooler_output[~output.audio_mel_mask]
    if len(rows) == 0:
        return rows
    model = sound.model
    filler = model.embed_audio(input_ids=torch.tensor([[model.vocab_size - 1]]))[0]
    return torch.cat(
        [rows, filler.expand(model.config.audio_soft_tokens_per_image - len(rows), -1)]
    )


def _granite(sound: SoundModel, samples: Floats) -> Any:
    return sound.features(sound.extractor(torch.tensor(samples)[None]).input_features)


def _recogniser(sound: SoundModel, samples: Floats) -> Any:
    output = sound.model.encoder(**sound.extract([samples]))
    return output.last_hidden_state[output.attention_mask.bool()]


def _as_extracted(sound: SoundModel, samples: Floats) -> Any:
    inputs = sound.extract([samples])
    inputs.pop("num_audio_tokens", None)
    return sound.features(**inputs)


def _transcribe(sound: SoundModel, samples: Floats) -> Any:
    inputs = sound.extract([samples])
    padding = -inputs.input_features.shape[1] % 8
    return sound.features(
        torch.nn.functional.pad(inputs.input_features, (0, 0, 0, padding)),
        torch.nn.functional.pad(inputs.attention_mask, (0, padding)),
    )


def _vibevoice(sound: SoundModel, samples: Floats) -> Any:
    return sound.features(**sound.extract([samples]), sample=False)


WAYS: dict[str, Callable[[SoundModel, Floats], Any]] = {
    "audioflamingo3": _masked_windows(20),
    "dots3_note": _as_extracted,
    "embedding_gemma2": _gemma4,
    "gemma3n": _gemma3n,
    "gemma4": _gemma4,
    "gemma4_unified": _gemma4,
    "glmasr": _masked_windows(21),
    "granite_speech": _granite,
    "muse_spark": _as_extracted,
    "nemo_speechlm": _transcribe,
    "nemotron_h_omni": _whole,
    "parakeet_ctc": _recogniser,
    "qwen2_5_omni_thinker": _qwen_omni,
    "qwen2_audio": _qwen2_audio,
    "qwen3_asr": _whole,
    "qwen3_omni_moe_thinker": _qwen_omni,
    "vibevoice_asr": _vibevoice,
    "voxtral": _voxtral,
    "voxtral_realtime": _voxtral_realtime,
    "whisper": _whisper,
}
