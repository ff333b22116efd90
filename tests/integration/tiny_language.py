"""Gives a fixture's tower a language model with random weights, in both formats."""

import gguf
import torch
import transformers as hf
from support import FIXTURES, write_gguf

BYTES = [f"<0x{byte:02X}>" for byte in range(256)]
MARKERS = ["<|vision_start|>", "<|vision_end|>", "<start_of_image>", "<end_of_image>", "<row>"]
TOKENS = ["<unk>", "<s>", "</s>", *BYTES, *MARKERS]
ROW = TOKENS.index("<row>")
SIZES = {
    "num_hidden_layers": 2,
    "num_attention_heads": 3,
    "num_key_value_heads": 1,
    "intermediate_size": 64,
    "vocab_size": len(TOKENS),
    "hidden_size": 48,
}
OWN_SETTINGS = {
    "qwen2-vl": {
        "rope_parameters": {"rope_type": "default", "rope_theta": 100.0, "mrope_section": [2, 3, 3]}
    },
    "gemma3": {"head_dim": 16, "query_pre_attn_scalar": 16, "sliding_window": 512},
}
OWN_KEYS = {
    "qwen2-vl": {"rope.freq_base": 100.0, "rope.dimension_sections": [2, 3, 3, 0]},
    "gemma3": {"attention.sliding_window": 512},
}


def whole_model(family):
    config = hf.AutoConfig.from_pretrained(FIXTURES / family / "hf")
    config.text_config = type(config.text_config)(
        **SIZES, **OWN_SETTINGS[family], bos_token_id=1, eos_token_id=2
    )
    config.image_token_id, config.vision_start_token_id = ROW, TOKENS.index("<|vision_start|>")
    torch.manual_seed(0)
    model = hf.AutoModelForImageTextToText.from_config(config).float().eval().requires_grad_(False)
    # Large weights make attention sharp, and so the logits sensitive to positions and masks.
    for values in model.parameters():
        if values.ndim > 1:
            values.normal_(0, 1.5 * values[0].numel() ** -0.5)
    return model


def write_language_model(family, model, path):
    architecture = gguf.MODEL_ARCH.GEMMA3 if family == "gemma3" else gguf.MODEL_ARCH.QWEN2VL
    name = gguf.MODEL_ARCH_NAMES[architecture]
    sizes = {
        "context_length": 2048,
        "embedding_length": 48,
        "block_count": 2,
        "feed_forward_length": 64,
        "attention.head_count": 3,
        "attention.head_count_kv": 1,
        "attention.layer_norm_rms_epsilon": 1e-6,
    }
    keys = {f"{name}.{key}": value for key, value in (sizes | OWN_KEYS[family]).items()} | {
        "general.architecture": name,
        "tokenizer.ggml.model": "llama",
        "tokenizer.ggml.tokens": TOKENS,
        "tokenizer.ggml.token_type": [2, 3, 3] + [6] * len(BYTES) + [3] * len(MARKERS),
    }
    names = gguf.get_tensor_name_map(architecture, 2)
    tensors = {"output.weight": model.lm_head.weight.numpy()}
    for source, values in model.model.language_model.state_dict().items():
        offset = family == "gemma3" and source.endswith("norm.weight")
        tensors[names.get_name(f"model.{source}", (".weight", ".bias"))] = values.numpy() + offset
    return write_gguf(path, keys, tensors)
