"""CLIPModel's two towers, after CLIPTokenizer and its image processor."""

import text_parts as parts
import transformers as hf

INPUTS, TEXTS, HAS_GGUF = parts.INPUTS, parts.TEXTS, False
FACTS = {"family": "clip-text"}
TOKENIZER = parts.clip_tokenizer()


def model():
    markers = {"bos_token_id": TOKENIZER.bos_token_id, "eos_token_id": TOKENIZER.eos_token_id}
    text = parts.TEXT_TOWER | markers | {"vocab_size": len(TOKENIZER)}
    vision = parts.TOWER | {"image_size": 32, "patch_size": 8}
    return hf.CLIPModel(hf.CLIPConfig(text_config=text, vision_config=vision, projection_dim=20))


def processor():
    pictures = hf.CLIPImageProcessorPil(size={"shortest_edge": 32}, crop_size=32)
    return hf.CLIPProcessor(pictures, TOKENIZER)
