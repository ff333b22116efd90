"""Families at the size of a published model, as GGUFs that are grown from their fixtures."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from mobilenet import mobilenet_shapes
from random_model import Draft, Shape

FIXTURES = Path(__file__).parents[1] / "tests/fixtures"
Lengths = dict[int, int]


@dataclass(frozen=True)
class Tower:
    width: int
    hidden: int
    heads: int
    blocks: int


@dataclass(frozen=True)
class Size:
    model: str
    tower: Tower
    # What each length of an axis in the fixture becomes. Its own width and hidden width follow the
    # tower's unless they are listed.
    lengths: Lengths
    # Named without their "clip.vision." or the like.
    keys: dict[str, Any] = field(default_factory=dict)
    # Other lengths for the tensors whose names match.
    exceptions: dict[str, Lengths] = field(default_factory=dict)
    # For the tensors whose axes are equal only in the fixture.
    shapes: dict[str, Shape] = field(default_factory=dict)


CLIP = Tower(1024, 4096, 16, 23)
LARGE = Tower(1024, 4096, 16, 24)
SIGLIP = Tower(1152, 4304, 16, 27)
BASE = Tower(768, 3072, 12, 12)
WHISPER = Tower(1280, 5120, 20, 32)
LLAVA_GRIDS = [336 * n for n in (1, 2, 2, 1, 2, 2, 3, 1, 1, 3)]
GRANITE_GRIDS = [384 * n for a in range(1, 11) for b in range(1, 10 // a + 1) for n in (a, b)]

# fmt: off
SIZES = {
    "llava": Size("LLaVA-1.5-7B", CLIP, {48: 4096, 37: 577}, {"image_size": 336}),
    "llava-next": Size("LLaVA-1.6-7B", CLIP, {48: 4096, 37: 577},
                       {"image_size": 336, "image_grid_pinpoints": LLAVA_GRIDS}),
    "granite-vision": Size("Granite Vision 3.2 2B", SIGLIP, {48: 2048, 25: 729, 96: 4 * 1152},
                           {"image_size": 384, "image_grid_pinpoints": GRANITE_GRIDS,
                            "feature_layer": [4, 8, 16, 27]}),
    "yi-vl": Size("Yi-VL-6B", Tower(1280, 5120, 16, 31), {48: 4096, 50: 1025}, {"image_size": 448}),
    "mobilevlm": Size("MobileVLM 1.7B", CLIP, {64: 2048, 16: 512}),
    "mobilevlm-v2": Size("MobileVLM V2 1.7B", CLIP, {48: 2048}),
    "minicpm-v": Size("MiniCPM-V 2.6", SIGLIP, {256: 3584, 8: 64},
                      {"image_size": 448, "minicpmv_query_num": 64}),
    "glm-edge": Size("GLM-Edge-V 2B", SIGLIP, {48: 2048, 80: 6144, 64: 2304}, {"image_size": 672}),
    "cogvlm": Size("CogVLM chat", Tower(1792, 15360, 16, 63),
                   {48: 4096, 80: 11008, 50: 1226, 96: 3 * 1792}, {"image_size": 490}),
    "gemma3": Size("Gemma 3 4B", SIGLIP, {48: 2560, 144: 4096}, {"image_size": 896}),
    "idefics3": Size("SmolVLM-256M", BASE, {48: 576, 128: 16 * 768, 64: 1024, 14: 16},
                     {"image_size": 512, "patch_size": 16, "projector.scale_factor": 4,
                      "preproc_image_size": 2048}),
    "mllama": Size("Llama 3.2 11B Vision", Tower(1280, 5120, 16, 32),
                   {40: 4096, 96: 6 * 1280, 37: 1601, 4736: 4 * 1601 * 1280, 128: 4 * 1280},
                   {"image_size": 560, "global.block_count": 8,
                    "intermediate_layers_indices": [3, 7, 15, 23, 30]}),
    "internvl": Size("InternVL3-1B", LARGE, {48: 896, 128: 4096, 37: 1025}, {"image_size": 448}),
    "lfm2-vl": Size("LFM2.5-VL-1.6B", SIGLIP, {56: 2048, 128: 4 * 1152}, {"projection_dim": 2048},
                    {"mm.2": {32: 2048}}),
    "nemotron-v2-vl": Size("Nemotron Nano 12B v2 VL", Tower(1280, 5120, 16, 32),
                           {48: 5120, 72: 20480, 96: 3 * 1280, 36: 1024}, {"image_size": 512}),
    "qwen2-vl": Size("Qwen2-VL-7B", Tower(1280, 5120, 16, 32), {48: 3584, 128: 5120}),
    "qwen2.5-vl": Size("Qwen2.5-VL-3B", Tower(1280, 3420, 16, 32), {48: 2048, 128: 5120},
                       {"n_wa_pattern": 8}),
    "qwen3-vl": Size("Qwen3-VL-2B", LARGE, {48: 2048, 128: 4096, 96: 3 * 1024, 256: 48 * 48},
                     {"image_size": 768,
                      "is_deepstack_layers": [i in (5, 11, 17) for i in range(24)]}),
    "qwen3.5": Size("Qwen3.5-9B", SIGLIP, {32: 4096, 72: 3 * 1152, 96: 4 * 1152, 289: 48 * 48},
                    {"image_size": 768, "is_deepstack_layers": [False] * 27}),
    "kimi-k2.5": Size("Kimi K2.5", SIGLIP, {96: 3 * 1152, 128: 4 * 1152, 16: 64},
                      {"image_size": 896, "projection_dim": 7168}, {"mm.2": {32: 7168}}),
    "granite4-vision": Size(
        "Granite 4.0 3B Vision", SIGLIP, {4: 2560},
        {"image_size": 384, "preproc_image_size": 384, "patch_size": 16,
         "image_grid_pinpoints": GRANITE_GRIDS, "projector.query_side": 4,
         "projector.window_side": 8, "feature_layer": [26, 20, 14, 8, 26, 26, 26, 26],
         "projector.spatial_offsets": [-1, -1, -1, -1, 0, 1, 2, 3]},
        {"proj_blk.0.ffn": {4: 3072}, "query": {4: 16}, "img_pos": {16: 64}, "patch_embd": {4: 16}},
        {"v.position_embd.weight": (576, 1152)}),
    "parakeet": Size("Nemotron 3 Nano Omni", Tower(1024, 4096, 8, 24),
                     {48: 4096, 64: 2048, 2: 8, 16: 128, 8: 256}, {"projection_dim": 2688},
                     {"pre_encode": {128: 16 * 256}}, {"mm.a.mlp.2.weight": (2688, 4096)}),
    "pixtral": Size("Pixtral 12B", LARGE, {48: 5120}, {"image_size": 1024}),
    "mistral3": Size("Mistral Small 3.1", LARGE, {48: 5120, 128: 4096}, {"image_size": 1540}),
    "glm4v": Size("GLM-4.1V-9B", Tower(1536, 13696, 12, 24), {48: 4096, 96: 3 * 1536, 144: 576},
                  {"image_size": 336}),
    "youtu-vl": Size("Youtu-VL-4B", SIGLIP, {48: 2560, 128: 4 * 1152},
                     {"wa_layer_indexes": [7, 15, 23, 26]}),
    "onyx": Size("Muse Glimmer 30B", Tower(1536, 8960, 16, 50), {40: 4096, 128: 6144, 64: 1024},
                 {"image_size": 896, "projection_dim": 6656}, {"mm.2": {48: 6656}}),
    "deepseek-ocr": Size("DeepSeek-OCR", LARGE, {40: 1280, 96: 2048, 192: 4096, 144: 3 * 1024},
                         {"sam.embedding_length": 768, "sam.head_count": 12},
                         {"v.sam": {32: 768, 96: 3 * 768, 128: 3072, 24: 512},
                          "v.sam.n": {16: 256}, "attn.pos_": {16: 64}}),
    "qwen2-audio": Size("Qwen2-Audio-7B", WHISPER, {48: 4096}),
    "voxtral": Size("Voxtral Mini 3B", WHISPER, {32: 3072}),
    "ultravox": Size("Ultravox v0.5 1B", WHISPER, {320: 8 * 1280, 112: 4096, 56: 2048, 48: 2048}),
    "music-flamingo": Size("Audio Flamingo 3", WHISPER, {40: 3584}),
    "lfm2-audio": Size("LFM2-Audio-1.5B", Tower(512, 512, 8, 17),
                       {48: 2048, 64: 1024, 128: 2048, 2: 8, 16: 64, 12: 256, 192: 16 * 256}),
    "gemma4": Size("Gemma 4 E2B", Tower(768, 3072, 12, 16), {840: 10240}, {"projection_dim": 1536},
                   {"_norm": {16: 64}}, {"mm.input_projection.weight": (1536, 768)}),
    "gemma4-audio": Size("Gemma 4 E2B", Tower(1024, 4096, 8, 12),
                         {24: 1536, 40: 1536, 64: 2048, 16: 128, 256: 1024},
                         exceptions={"conv1d": {128: 128, 8: 32}}),
    "gemma4-unified": Size("Gemma 4 12B", Tower(3840, 0, 0, 0), {12: 3840, 280: 1120}),
    "gemma4-unified-audio": Size("Gemma 4 12B", Tower(640, 0, 0, 0), {32: 3840}),
    "llama4": Size("Llama 4 Scout", Tower(1408, 5632, 16, 34), {32: 5120, 40: 4096, 37: 577},
                   {"image_size": 336}),
    "qwen2.5-omni-audio": Size("Qwen2.5-Omni-7B", WHISPER, {24: 3584}),
    "qwen3-asr": Size("Qwen3-ASR-1.7B", LARGE, {10: 480, 160: 16 * 480}, {"projection_dim": 2048},
                      shapes={"mm.a.mlp.2.weight": (2048, 1024), "mm.a.mlp.2.bias": (2048,)}),
}
# fmt: on


def _grown_shape(name: str, shape: Shape, lengths: Lengths, size: Size) -> Shape:
    for pattern, others in size.exceptions.items():
        if pattern in name:
            lengths = lengths | others
    return tuple(lengths.get(length, length) for length in shape)


def _repeat(shapes: dict[str, Shape], prefix: str, indices: list[int]) -> dict[str, Shape]:
    """Replaces the numbered levels below `prefix` with copies of level 0."""
    numbered = re.compile(re.escape(prefix) + r"\.\d+\.")
    first = {n.removeprefix(f"{prefix}.0"): s for n, s in shapes.items() if f"{prefix}.0." in n}
    others = {name: shape for name, shape in shapes.items() if not numbered.match(name)}
    return others | {f"{prefix}.{i}{name}": s for i in indices for name, s in first.items()}


def published(family: str) -> Draft:
    if family != "gemma3n":
        return grown(family, SIZES[family])
    sizes = {"clip.vision.embedding_length": 2048, "clip.vision.projection_dim": 2048}
    return Draft(Draft.of(FIXTURES / family / "mmproj.gguf").keys | sizes, mobilenet_shapes())


def grown(family: str, size: Size) -> Draft:
    tiny, tower = Draft.of(FIXTURES / family / "mmproj.gguf"), size.tower
    section = next(k for k in tiny.keys if k.endswith((".patch_size", ".num_mel_bins")))
    section = section.rpartition(".")[0]

    def key(name: str) -> Any:
        return tiny.keys[f"{section}.{name}"]

    lengths = {key("feed_forward_length"): tower.hidden, key("embedding_length"): tower.width}
    lengths |= size.lengths
    keys = {
        "embedding_length": tower.width,
        "feed_forward_length": tower.hidden,
        "attention.head_count": tower.heads,
        "block_count": tower.blocks,
        "projection_dim": lengths.get(key("projection_dim"), key("projection_dim")),
    } | size.keys
    shapes = {name: _grown_shape(name, s, lengths, size) for name, s in tiny.shapes.items()}
    shapes |= size.shapes
    for prefix in ("v.blk", "a.blk"):
        shapes = _repeat(shapes, prefix, list(range(tower.blocks)))
    shapes = _repeat(shapes, "v.global.blk", list(range(keys.get("global.block_count", 0))))
    if "projector.spatial_offsets" in keys:
        shapes = _repeat(shapes, "v.proj_blk", list(range(len(size.keys["feature_layer"]))))
    taps = [i for i, is_tap in enumerate(size.keys.get("is_deepstack_layers", [])) if is_tap]
    shapes = _repeat(shapes, "v.deepstack", taps)
    return Draft(tiny.keys | {f"{section}.{name}": value for name, value in keys.items()}, shapes)
