"""Nemotron3_5TranscribeModel.get_audio_features, after NemotronAsrStreamingFeatureExtractor."""

import json

import torch
import transformers as hf
from reference import tiny_text_config
from safetensors.numpy import load_file, save_file

INPUTS = ["speech.wav", "brief.wav"]
UNUSED = ("llm.", "ctc_timestamp.")
FACTS = {"gelus": "erf", "prompt": "*", "limits": {"min_tokens": None, "max_tokens": None}}
BINS, SPEAKERS = 32, 4


def encoder(width):
    sizes = {"hidden_size": width, "intermediate_size": 24, "num_mel_bins": BINS}
    return sizes | {"num_attention_heads": 2, "num_hidden_layers": 3}


def model():
    diarization = {
        "model_type": "nemotron3_diarization",
        "audio_config": encoder(16),
        "head_config": {"hidden_size": 12, "num_speakers": SPEAKERS, "audio_hidden_size": 16},
        "streaming_config": {"speaker_cache_length": 188, "num_speakers": SPEAKERS},
        "chunk_length": 500,
        "chunk_left_context": 50,
        "chunk_right_context": 50,
    }
    config = hf.Nemotron3_5TranscribeConfig(
        audio_config={"asr_config": encoder(32), "diarization_config": diarization},
        text_config=tiny_text_config(40) | {"layers_block_type": ["mlp"]},
        word_timestamp_config={"hidden_size": 32, "vocab_size": 2, "blank_token_id": 1},
    )
    return hf.Nemotron3_5TranscribeForConditionalGeneration(config)


def processor():
    return hf.NemotronAsrStreamingFeatureExtractor(BINS, mel_filters_dtype="bfloat16")


def complete(folder):
    """Adds what NeMo's files have besides, which the converter reads."""
    tensors = load_file(folder / "model.safetensors")
    tables = {"fb": processor().mel_filters[None], "window": torch.hann_window(400, False)}
    for name, table in tables.items():
        tensors[f"perception.preprocessor.featurizer.{name}"] = table.bfloat16().float().numpy()
    save_file(tensors, folder / "model.safetensors", {"format": "pt"})

    def in_nemo(width, **others):
        sizes = {"d_model": width, "ff_expansion": 24 / width, "n_heads": 2, "n_layers": 3}
        return sizes | {"self_attention_model": "rope", "subsampling_factor": 8, **others}

    modules = {
        "num_spks": SPEAKERS,
        "spkcache_sil_frames_per_spk": 1,
        "use_learnable_sil_emb": True,
    }
    modules |= {"pred_score_threshold": 0.25, "scores_boost_latest": 0.05}
    modules |= {"strong_boost_rate": 0.75, "weak_boost_rate": 1.5, "min_pos_scores_rate": 0.5}
    whole = {
        "asr_encoder_type": "transformer",
        "asr_normalize_type": "per_feature",
        "asr_encoder_cfg": in_nemo(32, feat_in=BINS, rotary_fraction=0.5),
        "diarization_model_cfg": {
            "encoder": in_nemo(16, feat_in=BINS),
            "high_resolution": True,
            "sortformer_modules": modules,
        },
    }
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | {"pe_encoder_config": whole}, indent=1))
