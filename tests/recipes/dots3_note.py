"""Dots3NoteModel.get_image_features, after Qwen2VLImageProcessorPil."""

import json
import shutil

import transformers as hf

INPUTS = ["wide.png", "small.png"]
UNUSED = ("embed_tokens.", "layers.", "norm.", "language_model.", "lm_head.")
FACTS = {
    "gelus": "erf",
    "prompt": "<|img|>*<|endofimg|>",
    "limits": {"min_tokens": 1000, "max_tokens": 50},
}
# In the authors' words, which the converter needs.
VISION = {
    "embed_dim": 16,
    "num_attention_heads": 2,
    "num_hidden_layers": 3,
    "patch_size": 14,
    "intermediate_size": 24,
    "moe_intermediate_size": 12,
    "pyramid_num_routed": [-1, 3, 6],
    "capacity_factor": 2,
    "rms_norm_eps": 1e-5,
    "spatial_merge_size": 2,
    "adapter_in_dim": 16,
    "adapter_out_dim": 40,
    "adapter_type": "patch_merger",
    "pre_pixel_shuffle": True,
    "use_qk_norm": True,
}
AUDIO = {
    "whisper_config": {
        "d_model": 32,
        "encoder_attention_heads": 2,
        "encoder_layers": 3,
        "encoder_ffn_dim": 24,
        "num_mel_bins": 128,
        "activation_function": "swiglu",
    },
    "whisper_adapter_in_dim": 32,
    "whisper_adapter_out_dim": 40,
    "downsample_hidden_size": 6,
    "rope_parameters": {"rope_type": "default", "rope_theta": 1e4, "partial_rotary_factor": 0.5},
    "chunk_seconds": 60,
    **dict.fromkeys(["use_conv2d_stem", "use_rope", "use_rms_norm"], True),
}


def model():
    text = {"hidden_size": 40, "num_hidden_layers": 0, "vocab_size": 16}
    text |= dict.fromkeys(["bos_token_id", "eos_token_id", "pad_token_id"], 0)
    config = hf.Dots3NoteConfig(
        vision_config=dict(VISION), audio_config=dict(AUDIO), text_config=text
    )
    whole = hf.Dots3NoteForConditionalGeneration(config)
    for name, bias in whole.named_buffers():
        if name.endswith("correction_bias"):
            bias.normal_(0, 0.1)
    return whole


def processor():
    return hf.Qwen2VLImageProcessorPil(
        temporal_patch_size=1, min_pixels=4 * 28 * 28, max_pixels=1296 * 28 * 28
    )


def complete(folder):
    path = folder / "config.json"
    towers = {"vision_config": VISION, "audio_config": AUDIO}
    path.write_text(json.dumps(json.loads(path.read_text()) | towers, indent=1))
    path = folder / "preprocessor_config.json"
    limits = {"min_pixels": 4 * 28 * 28, "max_pixels": 1296 * 28 * 28}
    sound = {"feature_extractor_type": "Dots3NoteFeatureExtractor"}
    path.write_text(json.dumps(json.loads(path.read_text()) | limits | sound, indent=1))


def for_converter(checkpoint, folder):
    """It must read the config itself, since transformers' class would change the words."""
    shutil.copytree(checkpoint, folder, dirs_exist_ok=True)
    path = folder / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"model_type": "unknown"}))
