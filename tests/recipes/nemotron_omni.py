"""NemotronH_Omni_Reasoning_V3.get_image_features, after its image processor."""

import transformers as hf
from reference import tiny_text_config
from safetensors.numpy import load_file, save_file

INPUTS = ["wide.png", "small.png", "photo.jpg"]
FACTS = {
    "gelus": "erf",
    "prompt": "<img>*</img>",
    "limits": {"min_tokens": 1000, "max_tokens": 50},
}


def model():
    vision = {
        "hidden_size": 16,
        "num_attention_heads": 2,
        "num_hidden_layers": 4,
        "mlp_ratio": 1.5,
        "max_img_size": 160,
        "video_temporal_patch_size": 2,
    }
    text = tiny_text_config(24) | {
        "num_hidden_layers": 1,
        "layers_block_type": ["mlp"],
        "num_nextn_predict_layers": 1,
    }
    config = hf.NemotronH_Omni_Reasoning_V3_Config(
        vision_config=vision, text_config=text, vision_hidden_size=16, projector_hidden_size=40
    )
    return hf.NemotronH_Omni_Reasoning_V3(config)


def processor():
    return hf.NemotronH_Omni_Reasoning_V3ImageProcessor(min_num_patches=64, max_num_patches=900)


def complete(folder):
    """As the authors' files are: with their names for the statistics, and no layer scales."""
    weights = folder / "model.safetensors"
    kept = {name: t for name, t in load_file(weights).items() if "layer_scale" not in name}
    save_file(kept, weights, {"format": "pt"})
    path = folder / "preprocessor_config.json"
    path.write_text(
        path.read_text().replace("image_mean", "norm_mean").replace("image_std", "norm_std")
    )
