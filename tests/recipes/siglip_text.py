"""SiglipModel's two towers, after SiglipTokenizer and its image processor."""

import text_parts as parts
import transformers as hf

INPUTS, TEXTS, HAS_GGUF = parts.INPUTS, parts.TEXTS, False
FACTS = {"family": "siglip-text"}
TOKENIZER = parts.siglip_tokenizer()


def model():
    text = parts.TEXT_TOWER | {"vocab_size": len(TOKENIZER)}
    vision = parts.TOWER | {"image_size": 64, "patch_size": 8}
    return hf.SiglipModel(hf.SiglipConfig(text_config=text, vision_config=vision))


def processor():
    pictures = hf.SiglipImageProcessorPil(size={"height": 64, "width": 64})
    return hf.SiglipProcessor(pictures, TOKENIZER)
