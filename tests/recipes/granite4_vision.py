"""Granite4VisionModel.get_image_features, after LlavaNextImageProcessorPil."""

import transformers as hf
from reference import tiny_text_config

INPUTS = ["wide.png", "tall.png"]
CANVASES = [[32, 32], [32, 64], [64, 32], [64, 96]]
FACTS = {
    "family": "granite4-vision",
    "gelus": "tanh erf tanh erf",
    "prompt": "*",
    "limits": {"min_tokens": None, "max_tokens": 100},
}


def model():
    vision = {
        "model_type": "siglip_vision_model",
        "hidden_size": 64,
        "num_attention_heads": 4,
        "num_hidden_layers": 6,
        "intermediate_size": 8,
        "image_size": 32,
        "patch_size": 4,
        "vision_use_head": False,
    }
    config = hf.Granite4VisionConfig(
        vision_config=vision,
        text_config=tiny_text_config(8),
        qformer_config={
            "intermediate_size": 4,
            "num_hidden_layers": 1,
            "cross_attention_frequency": 1,
        },
        downsample_rate="2/4",
        deepstack_layer_map=[[-2, 6], [-1, 0]],
        spatial_target_layers=[3, 9, 12, 15],
        use_spatial_sampling=True,
        vision_feature_select_strategy="full",
        image_grid_pinpoints=CANVASES,
    )
    return hf.Granite4VisionForConditionalGeneration(config)


def processor():
    side = {"height": 32, "width": 32}
    return hf.LlavaNextImageProcessorPil(
        size={"shortest_edge": 32}, crop_size=side, image_grid_pinpoints=CANVASES
    )
