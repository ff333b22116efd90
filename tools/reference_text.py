"""What transformers makes of a text, with CLIP or SigLIP, once it is cleaned as in training."""

import html
from functools import cached_property
from pathlib import Path
from typing import Any

import ftfy
import numpy as np
import torch
import transformers as hf
from numpy.typing import NDArray
from PIL import Image
from tokenizers import normalizers


class TextReference:
    def __init__(self, name: str) -> None:
        self.name = name
        self.tokenizer = hf.AutoTokenizer.from_pretrained(name)
        if isinstance(self.tokenizer, hf.GemmaTokenizer):
            backend = self.tokenizer.backend_tokenizer
            backend.normalizer = normalizers.Sequence([normalizers.Lowercase(), backend.normalizer])
        config = hf.AutoConfig.from_pretrained(name)
        self.is_clip = config.model_type == "clip"
        self.options = {
            # No token of CLIP's sees a later one, so its padding changes nothing.
            "padding": False if self.is_clip else "max_length",
            "truncation": True,
            "max_length": config.text_config.max_position_embeddings,
        }

    @cached_property
    def model(self) -> Any:
        return hf.AutoModel.from_pretrained(self.name, dtype=torch.float32).eval()

    def tokens(self, text: str) -> list[int]:
        if self.is_clip:
            text = html.unescape(html.unescape(ftfy.fix_text(text, fix_encoding=False)))
        return list(self.tokenizer(text, **self.options)["input_ids"])

    def rows(self, text: str, pools: bool) -> NDArray[np.float32]:
        with torch.inference_mode():
            output = self.model.get_text_features(torch.tensor([self.tokens(text)]))
        return np.asarray(output.pooler_output if pools else output.last_hidden_state[0])

    def logits(self, texts: list[str], picture: Path) -> list[float]:
        processor = hf.AutoImageProcessor.from_pretrained(self.name, backend="pil")
        pixels = processor(Image.open(picture).convert("RGB"), return_tensors="pt")
        with torch.inference_mode():
            outputs = [self.model(torch.tensor([self.tokens(text)]), **pixels) for text in texts]
        return [float(output.logits_per_text) for output in outputs]
