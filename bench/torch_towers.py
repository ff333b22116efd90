"""The workloads' towers in transformers, with random weights."""

from typing import Any

import numpy as np
import torch
import transformers as hf
from random_model import POOL
from transformers.initialization import no_init_weights
from transformers.models.qwen2_5_vl import modeling_qwen2_5_vl as qwen
from transformers.models.whisper.modeling_whisper import WhisperEncoder
from workloads import Workload

WINDOW = 64  # Patches, in Qwen2.5-VL.


def architecture(workload: Workload) -> tuple[Any, tuple[int, ...]]:
    """The tower's module, and the shape of its input."""
    tower = workload.tower
    sizes = {"hidden_size": tower.width, "intermediate_size": tower.hidden}
    if workload.name == "whisper":
        config = hf.WhisperConfig(
            d_model=tower.width,
            encoder_ffn_dim=tower.hidden,
            encoder_attention_heads=tower.heads,
            encoder_layers=tower.blocks,
            num_mel_bins=128,
        )
        return WhisperEncoder._from_config(config), (1, 128, 3000)
    if workload.name == "qwen2.5-vl":
        config = qwen.Qwen2_5_VLVisionConfig(
            depth=tower.blocks, num_heads=tower.heads, out_hidden_size=2048, **sizes
        )
        module = qwen.Qwen2_5_VisionTransformerPretrainedModel._from_config(config)
        return module, ((workload.side // 14) ** 2, 2 * 3 * 14 * 14)
    pieces, side, patch = (5, 512, 16) if workload.name == "smolvlm" else (1, workload.side, 14)
    sizes |= {"num_hidden_layers": tower.blocks, "num_attention_heads": tower.heads}
    sizes |= {"image_size": side, "patch_size": patch}
    if workload.name == "llava":
        config = hf.CLIPVisionConfig(**sizes)
    else:
        config = hf.SiglipVisionConfig(vision_use_head=False, **sizes)
    return hf.AutoModel.from_config(config), (pieces, 3, side, side)


def qwen_rows(module: Any, pixels: Any) -> Any:
    """With the windows as one batch, since transformers' loop over them cannot be exported."""
    x = module.patch_embed(pixels)
    patches, heads = len(x), module.config.num_heads
    angles = torch.arange(patches, device=x.device)[:, None].expand(-1, x.shape[1] // heads) / 4096
    cos, sin = angles.cos(), angles.sin()
    for index, block in enumerate(module.blocks):
        q, k, v = block.attn.qkv(block.norm1(x)).reshape(patches, 3, heads, -1).unbind(1)
        q, k = qwen.apply_rotary_pos_emb_vision(q, k, cos, sin)
        length = patches if index in module.fullatt_block_indexes else WINDOW
        batches = [part.unflatten(0, (-1, length)).transpose(1, 2) for part in (q, k, v)]
        attended = torch.nn.functional.scaled_dot_product_attention(*batches)
        x = x + block.attn.proj(attended.transpose(1, 2).reshape(x.shape))
        x = x + block.mlp(block.norm2(x))
    return module.merger(x)


class Tower(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, workload: Workload) -> None:
        super().__init__()
        with no_init_weights():
            self.module, self.input_shape = architecture(workload)
        self.requires_grad_(False).eval()
        for index, (name, values) in enumerate(self.named_parameters()):
            noise = np.resize(np.roll(POOL, 7919 * index)[: values.numel()], values.shape)
            values.copy_(torch.from_numpy(noise) * 0.02 + ("norm" in name and "weight" in name))

    def forward(self, pixels: Any) -> Any:
        if isinstance(self.module, qwen.Qwen2_5_VisionTransformerPretrainedModel):
            return qwen_rows(self.module, pixels)
        return self.module(pixels).last_hidden_state
