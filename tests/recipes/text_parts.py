"""What the recipes with a tower for text share: sizes, texts, and vocabularies trained on them."""

import json
import tempfile
from pathlib import Path

import sentencepiece
import tokenizers
import transformers as hf

TOWER = {
    "hidden_size": 32,
    "intermediate_size": 48,
    "num_attention_heads": 2,
    "num_hidden_layers": 2,
}
TEXT_TOWER = TOWER | {"max_position_embeddings": 24}
INPUTS = ["photo.jpg"]
TEXTS = [
    "a red kite over the sea",
    "",
    "  It's 12 o'clock,\tand the CAT\u00a0sleeps!  ",
    "cafe\u0301 ΟΔΟΣ 猫 🐈",
    "the sea</s> the<eos> sun<|endoftext|> rose",
    "the rocket and the boat " * 8,
]
CORPUS = [
    "a red kite flies over the grey sea, and a small boat sails under it.",
    "the cat sleeps in the sun at 12 o'clock; it's a warm day for a quick brown fox.",
    "a photo of a rocket on its pad, just before the launch at dawn",
    "five lazy dogs jump over the wall of the old café",
]


def merges_of(corpus, count, pre_tokenizer, **options):
    trained = tokenizers.Tokenizer(tokenizers.models.BPE())
    trained.pre_tokenizer = pre_tokenizer
    trainer = tokenizers.trainers.BpeTrainer(vocab_size=100000, show_progress=False, **options)
    trained.train_from_iterator(corpus, trainer)
    return [tuple(pair) for pair in json.loads(trained.to_str())["model"]["merges"][:count]]


def numbered(tokens):
    return {token: number for number, token in enumerate(dict.fromkeys(tokens))}


def clip_tokenizer(corpus=CORPUS, merges=60):
    """Laid out as OpenAI's: bytes, bytes that end a word, merged tokens, and the two markers."""
    splitter = hf.CLIPTokenizer().backend_tokenizer.pre_tokenizer
    pairs = merges_of(map(str.lower, corpus), merges, splitter, end_of_word_suffix="</w>")
    letters = sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet())
    tokens = [*letters, *(letter + "</w>" for letter in letters), *map("".join, pairs)]
    return hf.CLIPTokenizer(numbered([*tokens, "<|startoftext|>", "<|endoftext|>"]), pairs)


def siglip_tokenizer():
    model = Path(tempfile.mkdtemp()) / "spiece.model"
    with model.open("wb") as file:
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(CORPUS),
            model_writer=file,
            vocab_size=56,
            normalization_rule_name="identity",
            pad_id=0,
            eos_id=1,
            unk_id=2,
            bos_id=-1,
            minloglevel=2,
        )
    return hf.SiglipTokenizer(str(model))


def siglip2_tokenizer():
    pairs = merges_of(CORPUS, 60, tokenizers.pre_tokenizers.Metaspace())
    markers = ["<pad>", "<eos>", "<bos>", "<unk>", "<mask>"]
    fallbacks = [f"<0x{byte:02X}>" for byte in range(256)]
    letters = sorted({*"".join(CORPUS).replace(" ", "▁")})
    tokens = numbered([*markers, *fallbacks, *letters, *map("".join, pairs)])
    return hf.Siglip2Tokenizer(
        tokens, pairs, padding_side="right", add_bos_token=False, add_eos_token=True
    )
