"""Gives a fixture's towers a language model with random weights, in both formats.

As a program it runs llama.cpp's converter, which needs its own gguf package:
tiny_language.py LLAMA_SOURCE CHECKPOINT...
"""

import json
import sys
from pathlib import Path

import torch
import transformers as hf

BYTES = [f"<0x{byte:02X}>" for byte in range(256)]
MARKERS = ["<|vision_start|>", "<|vision_end|>", "<start_of_image>", "<end_of_image>"]
MARKERS += ["<|image>", "<image|>", "<|audio>", "<audio|>"]
PLACEHOLDERS = ["<image>", "<video>", "<audio>"]
TOKENS = ["<unk>", "<s>", "</s>", *BYTES, *MARKERS, *PLACEHOLDERS]
WIDTH = 48
SIZES = {
    "num_hidden_layers": 2,
    "num_attention_heads": 3,
    "num_key_value_heads": 1,
    "intermediate_size": 64,
    "vocab_size": len(TOKENS),
    "hidden_size": WIDTH,
    "bos_token_id": 1,
    "eos_token_id": 2,
    "pad_token_id": 0,
}
MROPE = {"rope_type": "default", "rope_theta": 100.0, "mrope_section": [2, 3, 3]}
# The fixtures of its towers and processors, and the language model's own settings.
MODELS = {
    "qwen2.5-vl": (["video/qwen2.5-vl"], {"rope_parameters": MROPE, "head_dim": 16}),
    "qwen3.5": (
        ["video/qwen3-vl", "qwen3.5"],
        {
            "layer_types": ["linear_attention", "full_attention"],
            "full_attention_interval": 2,
            "head_dim": 32,
            "rope_parameters": MROPE
            | {"mrope_section": [3, 3, 2], "mrope_interleaved": True, "partial_rotary_factor": 0.5},
            "linear_key_head_dim": 16,
            "linear_value_head_dim": 16,
            "linear_num_key_heads": 2,
            "linear_num_value_heads": 2,
        },
    ),
    "gemma3": (["gemma3"], {"head_dim": 16, "query_pre_attn_scalar": 16, "sliding_window": 512}),
    "gemma4": (
        ["gemma4-audio", "video/gemma4", "gemma4"],
        {
            "layer_types": ["sliding_attention", "full_attention"],
            "head_dim": 16,
            "global_head_dim": 32,
            "hidden_size_per_layer_input": 0,
            "use_bidirectional_attention": "vision",
        },
    ),
}


def write_checkpoint(name, fixtures, folder):
    sources, settings = MODELS[name]
    folder.mkdir()
    merged = {}
    for path in (path for source in sources for path in (fixtures / source / "hf").glob("*.json")):
        keys = {key: value for key, value in json.loads(path.read_text()).items() if value}
        merged[path.name] = merged.get(path.name, {}) | keys
        (folder / path.name).write_text(json.dumps(merged[path.name]))
    config = hf.AutoConfig.from_pretrained(folder)
    config.text_config = type(config.text_config)(**SIZES, **settings)
    config.vision_config.out_hidden_size = WIDTH
    config.vision_start_token_id = TOKENS.index("<|vision_start|>")
    for token in PLACEHOLDERS:
        setattr(config, f"{token[1:-1]}_token_id", TOKENS.index(token))
    torch.manual_seed(0)
    model = hf.AutoModelForImageTextToText.from_config(config).float().eval().requires_grad_(False)
    # Large weights make attention sharp, and so the logits sensitive to positions and masks.
    for values in model.parameters():
        if values.ndim > 1:
            values.normal_(0, 1.5 * values[0].numel() ** -0.5)
    model.save_pretrained(folder)
    return model


def write_language_models(source, checkpoints):
    """Each goes beside its checkpoint, with a vocabulary of bytes."""
    sys.path[:0] = [source, f"{source}/gguf-py"]
    import gguf
    from conversion import get_model_class

    def set_vocab(converter):
        converter.gguf_writer.add_tokenizer_model("llama")
        converter.gguf_writer.add_token_list(TOKENS)
        special = len(MARKERS) + len(PLACEHOLDERS)
        converter.gguf_writer.add_token_types([2, 3, 3] + [6] * len(BYTES) + [3] * special)

    for checkpoint in map(Path, checkpoints):
        (architecture,) = json.loads((checkpoint / "config.json").read_text())["architectures"]
        vocabulary = {"model": {"vocab": TOKENS}, "added_tokens": []}  # Gemma 3's counts them.
        (checkpoint / "tokenizer.json").write_text(json.dumps(vocabulary))
        converter = get_model_class(architecture)
        converter.set_vocab = set_vocab
        converter.no_mtp = True
        converter(checkpoint, gguf.LlamaFileType.ALL_F32, checkpoint / "language.gguf").write()


if __name__ == "__main__":
    write_language_models(sys.argv[1], sys.argv[2:])
