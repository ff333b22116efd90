"""Makes the tiny models in tests/fixtures/vectors, with the vectors of their references."""

import argparse
import json
import shutil
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import open_clip
import timm
import tokenizers
import torch
import transformers as hf
from make_fixture import INPUTS, TOLERANCE, randomize
from reference_vectors import EmbeddingGemmaReference, OpenClipReference, TimmReference
from safetensors.torch import save_file

sys.path.append(str(Path(__file__).parents[1] / "tests/recipes"))
import text_parts  # type: ignore[import-not-found]

# The second and third picture leave an odd number of columns or lines to crop.
PICTURES = ["photo.jpg", "crop-300x196.png", "tall.png"]
TEXTS = [*text_parts.TEXTS, "Snake_case - and &amp; a “quote”"]
CONTEXT = 24
TIMM_SIZES = {"patch_size": 8, "embed_dim": 32, "depth": 2, "num_heads": 2, "mlp_ratio": 1.5}
TEXT_SIZES = {"context_length": CONTEXT, "width": 24, "heads": 2, "layers": 2, "mlp_ratio": 2}


def write_json(path: Path, value: Any) -> None:
    path.write_text(json.dumps(value, indent=1) + "\n")


def write_open_clip(folder: Path, towers: Any, preprocessing: Any, tokenizer: Any) -> None:
    towers["text_cfg"] |= TEXT_SIZES | {"vocab_size": len(tokenizer)}
    arguments = {key: value for key, value in towers.items() if key != "custom_text"}
    model = (open_clip.CustomTextCLIP if "custom_text" in towers else open_clip.CLIP)(**arguments)
    randomize(model, 0)
    save_file(model.half().state_dict(), folder / "open_clip_model.safetensors")
    write_json(
        folder / "open_clip_config.json", {"model_cfg": towers, "preprocess_cfg": preprocessing}
    )
    tokenizer.save_pretrained(folder)


def clip(folder: Path) -> Any:
    vision = {"image_size": 40, "patch_size": 8, "width": 32, "head_width": 16, "layers": 2}
    towers = {"embed_dim": 20, "quick_gelu": True, "vision_cfg": vision, "text_cfg": {}}
    tokenizer = text_parts.clip_tokenizer()
    write_open_clip(folder, towers, {}, tokenizer)
    reference = OpenClipReference(str(folder))
    # OpenCLIP has only OpenAI's vocabulary for this tower, which is too large for a fixture.
    reference.tokenizer = open_clip.tokenizer.HFTokenizer(str(folder), CONTEXT, clean="lower")
    return reference


def unigram_tokenizer() -> Any:
    trained = tokenizers.SentencePieceUnigramTokenizer()
    markers = ["<pad>", "</s>", "<unk>"]
    trained.train_from_iterator(text_parts.CORPUS, 60, False, markers, unk_token="<unk>")
    pieces = json.loads(trained.to_str())["model"]["vocab"]
    return hf.T5Tokenizer([tuple(piece) for piece in pieces], pad_token="</s>", extra_ids=0)


def siglip(folder: Path, is_second: bool) -> Any:
    vision = {
        "image_size": 40,
        "timm_model_name": f"vit_base_patch{32 if is_second else 16}_siglip_256",
        "timm_model_kwargs": TIMM_SIZES | {"img_size": 40},
        "timm_pool": "map",
        "timm_proj": "none",
    }
    text = {
        "hf_tokenizer_name": "in/its-folder",
        "tokenizer_kwargs": {"clean": "canonicalize"},
        "no_causal_mask": True,
        "proj_bias": True,
        "pool_type": "last",
        "norm_kwargs": {"eps": 1e-6},
    } | ({"act_kwargs": {"approximate": "tanh"}} if is_second else {})
    towers = {"embed_dim": 32, "init_logit_bias": -10, "custom_text": True}
    pixels = {"mean": [0.5] * 3, "std": [0.5] * 3, "resize_mode": "squash"}
    tokenizer = gemma_tokenizer(add_bos_token=False) if is_second else unigram_tokenizer()
    write_open_clip(folder, towers | {"vision_cfg": vision, "text_cfg": text}, pixels, tokenizer)
    return OpenClipReference(str(folder))


def of_timm(folder: Path, name: str, data: dict[str, Any]) -> Any:
    sizes = TIMM_SIZES | {"img_size": 40, "num_classes": 3}
    model = timm.create_model(name, pretrained_cfg_overlay=data, **sizes)
    randomize(model, 0)
    timm.models.save_for_hf(model.half(), folder, model_args=sizes, safe_serialization=True)
    return TimmReference(str(folder))


def gemma_tokenizer(**options: Any) -> Any:
    model = json.loads(text_parts.siglip2_tokenizer().backend_tokenizer.to_str())["model"]
    merges = [tuple(pair) for pair in model["merges"]]
    return hf.GemmaTokenizer(model["vocab"], merges, add_eos_token=True, **options)


def embedding_gemma(folder: Path) -> Any:
    markers = {"image": "<|image|>", "boi": "<|image>", "eoi": "<image|>"}
    markers |= {"audio": "<|audio|>", "boa": "<|audio>", "eoa": "<audio|>"}
    special = {f"{name}_token": token for name, token in markers.items()}
    processor = hf.EmbeddingGemma2Processor(
        hf.Gemma4AudioFeatureExtractor(),
        hf.Gemma4ImageProcessorPil(max_soft_tokens=70),
        gemma_tokenizer(add_bos_token=True, extra_special_tokens=special),
        hf.EmbeddingGemma2VideoProcessor(fps=4, max_frames=5),
    )
    number = processor.tokenizer.convert_tokens_to_ids
    ids = {f"{name}_token_id": number(token) for name, token in markers.items()}
    ids["eoa_token_index"] = ids.pop("eoa_token_id")
    sizes = {"hidden_size": 32, "num_attention_heads": 2, "num_hidden_layers": 2}
    config = hf.EmbeddingGemma2Config(
        text_config={
            "vocab_size": len(processor.tokenizer),
            "hidden_size": 24,
            "hidden_size_per_layer_input": 16,
            "intermediate_size": 40,
            "embedding_dim": 144,
            "num_hidden_layers": 3,
            "layer_types": ["sliding_attention", "sliding_attention", "full_attention"],
            "sliding_window": 12,
            "num_attention_heads": 4,
            "num_key_value_heads": 2,
            "head_dim": 8,
            "per_layer_config": {"2": {"head_dim": 16, "num_key_value_heads": 1}},
        },
        vision_config=sizes
        | {
            "intermediate_size": 40,
            "num_key_value_heads": 2,
            "head_dim": 16,
            "position_embedding_size": 210,
        },
        audio_config=sizes | {"subsampling_conv_channels": [128, 8], "output_proj_dims": 40},
        video_token_id=number("<|video|>"),
        **ids,
    )
    model = hf.EmbeddingGemma2Model(config)
    randomize(model, 0)
    for index, layer in enumerate(model.language_model.layers):
        layer.layer_scalar.fill_(0.75 + index / 4)
    model.half().save_pretrained(folder)
    processor.save_pretrained(folder)
    prompts = {"query": "task: search result | query: ", "document": "title: none | text: "}
    write_json(folder / "config_sentence_transformers.json", {"prompts": prompts})
    return EmbeddingGemmaReference(str(folder))


MAKERS: dict[str, tuple[Callable[[Path], Any], list[str]]] = {
    "open-clip": (clip, PICTURES),
    "open-clip-siglip": (partial(siglip, is_second=False), PICTURES[:1]),
    "open-clip-siglip2": (partial(siglip, is_second=True), PICTURES[:1]),
    "timm-vit": (partial(of_timm, name="vit_base_patch16_224", data={"crop_pct": 0.9}), PICTURES),
    "timm-siglip": (
        partial(of_timm, name="vit_base_patch16_siglip_224", data={"crop_mode": "squash"}),
        PICTURES[:1],
    ),
    "embedding-gemma2": (
        embedding_gemma,
        ["photo.jpg", "clip-480x336.mkv", "speech.wav", "long.flac"],
    ),
}


def make(name: str, folder: Path) -> None:
    maker, inputs = MAKERS[name]
    (folder / "model").mkdir(parents=True)
    torch.manual_seed(0)
    reference = maker(folder / "model")
    case: dict[str, Any] = {
        "reference": type(reference).__name__,
        "models": ["model"],
        "inputs": [],
    }
    for source in inputs:
        vectors, expected = reference.of_file(INPUTS / source), f"{Path(source).stem}.npy"
        np.save(folder / expected, vectors)
        sizes = {"tolerance": TOLERANCE, "rows": len(vectors), "step": 1}
        case["inputs"].append({"input": source, "args": ["--pool"], "expected": expected, **sizes})
    if hasattr(reference, "of_text"):
        np.save(folder / "texts.npy", np.concatenate([reference.of_text(text) for text in TEXTS]))
        case["texts"] = TEXTS
    write_json(folder / "case.json", case)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="its cases of these names are replaced")
    parser.add_argument("names", nargs="+", choices=MAKERS)
    given = parser.parse_args()
    hf.logging.set_verbosity_error()
    hf.logging.disable_progress_bar()
    for name in given.names:
        shutil.rmtree(given.folder / name, ignore_errors=True)
        make(name, given.folder / name)


if __name__ == "__main__":
    main()
