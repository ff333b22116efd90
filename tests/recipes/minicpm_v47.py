"""MiniCPMV4_7Model.get_image_features after MiniCPMV4_6ImageProcessorPil, with the tags between."""

import numpy as np
import transformers as hf
from PIL import Image
from reference import Reference, image_processor, tiny_text_config
from tokenizers import Tokenizer
from tokenizers.models import WordLevel

INPUTS = ["wide.png", "small.png", "photo.jpg"]
UNUSED = ("lm_head.",)
FACTS = {
    "gelus": "tanh erf",
    "prompt": "<image_id>0</image_id><image>*",
    "limits": {"min_tokens": None, "max_tokens": 100},
}


def model():
    vision = {
        "hidden_size": 16,
        "num_attention_heads": 2,
        "num_hidden_layers": 3,
        "intermediate_size": 24,
        "patch_size": 14,
        "image_size": 238,
    }
    text = tiny_text_config(24) | {"num_hidden_layers": 0}
    tags = {"image_end_id": 1, "slice_start_id": 2, "slice_end_id": 3, "newline_id": 4}
    config = hf.MiniCPMV4_7Config(
        vision_config=vision, text_config=text, insert_layer_id=1, image_start_id=5, **tags
    )
    return hf.MiniCPMV4_7ForConditionalGeneration(config)


def processor():
    return hf.MiniCPMV4_6ImageProcessorPil()


def complete(folder):
    """The converter finds the tags with a tokenizer."""
    tokenizer = Tokenizer(WordLevel({"?": 0}, "?"))
    tokenizer.add_tokens(["</image>", "<slice>", "</slice>", "\n"])
    hf.PreTrainedTokenizerFast(tokenizer_object=tokenizer).save_pretrained(folder)


def rows(checkpoint, path):
    reference = Reference(str(checkpoint))
    image_end, slice_start, slice_end, newline = reference.model.get_input_embeddings().weight[1:5]
    prepared = image_processor(str(checkpoint))(Image.open(path).convert("RGB"))
    counts = np.prod(prepared["target_sizes"], axis=1) // 16
    overview, *slices = np.split(reference.rows(path), np.cumsum(counts)[:-1])
    parts = [overview, image_end]
    for index, piece in enumerate(slices):
        parts += [newline] * (index > 0 and index % prepared["grids"][0][1] == 0)
        parts += [slice_start, piece, slice_end]
    return np.vstack(parts)
