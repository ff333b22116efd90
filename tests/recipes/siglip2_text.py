"""Siglip2Model's two towers, after Siglip2Tokenizer and its image processor."""

import text_parts as parts
import transformers as hf

INPUTS, TEXTS, HAS_GGUF = parts.INPUTS, parts.TEXTS, False
FACTS = {"family": "siglip-text"}
TOKENIZER = parts.siglip2_tokenizer()


def model():
    text = parts.TEXT_TOWER | {"vocab_size": len(TOKENIZER)}
    vision = parts.TOWER | {"num_patches": 16, "patch_size": 8}
    return hf.Siglip2Model(hf.Siglip2Config(text_config=text, vision_config=vision))


def processor():
    pictures = hf.Siglip2ImageProcessorPil(patch_size=8, max_num_patches=16)
    return hf.Siglip2Processor(pictures, TOKENIZER)
