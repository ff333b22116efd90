"""Published encoders with random weights, each with an input.

The inputs have sizes at which every runtime cuts the same pieces and does the same arithmetic.
"""

import re
import wave
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from measure import PERCEPTA, SCRATCH, result_of
from PIL import Image
from published import SIZES, Tower, published
from random_model import Draft


@dataclass(frozen=True)
class Workload:
    name: str
    family: str
    side: int  # Of the picture; 0 for 30 seconds of sound.
    counts: tuple[int, int]  # Of untimed and of timed runs in a round.
    keys: dict[str, int] = field(default_factory=dict)
    has_torch_tower: bool = True  # Which every peer but llama.cpp needs.

    @property
    def tower(self) -> Tower:
        return SIZES[self.family].tower

    def model(self, folder: Path, matrices: str = "f16") -> Path:
        path = folder / f"{self.name}-{matrices}.gguf"
        if path.exists():
            return path
        if matrices.startswith("q"):
            result_of([PERCEPTA, "quantize", self.model(folder), path, matrices, "--json"])
        else:
            draft = published(self.family)
            Draft(draft.keys | self.keys, draft.shapes).write(path, matrices.upper())
        return path

    def input(self, folder: Path) -> Path:
        if self.side == 0:
            return write_noise(folder / "30s.wav")
        return write_picture(folder / f"{self.side}.png", self.side, self.side)


WORKLOADS = {
    workload.name: workload
    for workload in (
        Workload("smolvlm", "idefics3", 1024, (1, 1), {"clip.vision.preproc_image_size": 1024}),
        Workload("llava", "llava", 336, (1, 3)),
        Workload("gemma3", "gemma3", 896, (0, 1)),
        Workload("qwen2.5-vl", "qwen2.5-vl", 896, (0, 1)),
        Workload("gemma4", "gemma4", 768, (0, 1), has_torch_tower=False),
        Workload("qwen3.5", "qwen3.5", 768, (0, 1), has_torch_tower=False),
        Workload("whisper", "qwen2-audio", 0, (0, 1)),
    )
}


def llama_timer(workload: Workload, matrices: str = "f16") -> list[Path]:
    """The program that times llama.cpp, and its files."""
    model, source = workload.model(SCRATCH, matrices), workload.input(SCRATCH)
    width = result_of([PERCEPTA, "inspect", model, source, "--json"])["width"]
    partner = write_language_model(SCRATCH / f"language-{width}.gguf", width)
    return [SCRATCH / "peer/time_llama", model, partner, source]


def write_picture(path: Path, width: int, height: int) -> Path:
    coarse = np.random.default_rng(1).integers(0, 256, (height // 8, width // 8, 3), np.uint8)
    Image.fromarray(coarse).resize((width, height), Image.Resampling.BICUBIC).save(path)
    return path


def write_noise(path: Path) -> Path:
    with wave.open(str(path), "wb") as sound:
        sound.setparams((1, 2, 16000, 0, "NONE", ""))
        sound.writeframes(np.random.default_rng(1).integers(-8000, 8000, 480000, np.int16).data)
    return path


def write_wide_projector(path: Path, tile: int = 512, longest: int = 0) -> Path:
    """Two of SmolVLM's blocks, which is small but reaches the integer kernels."""
    draft = published("idefics3")
    sizes = {"block_count": 2, "image_size": tile, "preproc_image_size": longest or tile}
    shapes = {n: s for n, s in draft.shapes.items() if not re.match(r"v\.blk\.([2-9]|\d\d)", n)}
    shapes["v.position_embd.weight"] = ((tile // 16) ** 2, shapes["v.position_embd.weight"][1])
    keys = draft.keys | {f"clip.vision.{name}": size for name, size in sizes.items()}
    Draft(keys, shapes).write(path, "F16")
    return path


def write_language_model(path: Path, width: int, has_mrope: bool = False) -> Path:
    """The smallest one that llama.cpp will pair with a projector of that width."""
    head = width if has_mrope else 32
    tokens = ["<unk>", "<s>", "</s>"] + [f"<0x{byte:02X}>" for byte in range(256)]
    keys = {
        "general.architecture": "llama",
        "llama.context_length": 8192,
        "llama.embedding_length": width,
        "llama.block_count": 1,
        "llama.feed_forward_length": head,
        "llama.attention.head_count": 1,
        "llama.attention.key_length": head,
        "llama.attention.value_length": head,
        "llama.attention.layer_norm_rms_epsilon": 1e-5,
        "tokenizer.ggml.model": "llama",
        "tokenizer.ggml.tokens": tokens,
        "tokenizer.ggml.token_type": [2, 3, 3] + [6] * 256,
    }
    draft = Draft(keys, {"token_embd.weight": (len(tokens), width), "output_norm.weight": (width,)})
    for names, shape in (
        (("attn_norm", "ffn_norm"), (width,)),
        (("attn_q", "attn_k", "attn_v", "ffn_gate", "ffn_up"), (head, width)),
        (("attn_output", "ffn_down"), (width, head)),
    ):
        draft.shapes |= {f"blk.0.{name}.weight": shape for name in names}
    if has_mrope:
        draft.keys.update({key.replace("llama.", "qwen2vl."): keys[key] for key in list(keys)})
        draft.keys["general.architecture"] = "qwen2vl"
        draft.keys["qwen2vl.rope.dimension_sections"] = [4, 6, 6, 0]
    draft.write(path)
    return path
