"""Measures what it would cost to encode only the parts of a picture that changed.

The towers are trained ones, and the reuse is simulated in PyTorch. A page's reference is a blank
page, and a screen's is the screen before. A word counts as read if the language model, given the
rows and the true words before it, would write it next.
"""

import argparse
import random
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np
import torch
import transformers as hf
from drawn import PAPER, Drawn, page, screens
from measure import note, table
from numpy.typing import NDArray
from partial_tower import PATCH, Design, PartialTower
from PIL import Image
from torch import Tensor

EXACT = Design("Every patch")
DESIGNS = [
    Design("The changed blocks"),
    Design("And a ring of blocks", ring=4),
    Design("And the last two layers whole", last_layers=2),
    Design("Changed patches, and those that attend to them", False, ring=1, followers=16),
]
# The steps in each run of screens, and whether a step changes only one word.
RUNS = [(4, False), (4, True), (16, False), (4, False), (4, True)]
PICTURE = "<fake_token_around_image><global-img>" + "<image>" * 64 + "<fake_token_around_image>"
Flags = NDArray[np.bool_]


class Idefics3:
    side = 512

    def __init__(self, name: str, prompt: str) -> None:
        self.prompt, self.tokenizer = prompt, hf.AutoTokenizer.from_pretrained(name)
        self.model = hf.AutoModelForImageTextToText.from_pretrained(name, dtype=torch.float32)
        vision, connector = self.model.model.vision_model, self.model.model.connector
        self.tower = PartialTower(
            vision.encoder.layers,
            connector.scale_factor,
            lambda pixels: connector(vision(2 * pixels[None] - 1).last_hidden_state)[0],
        )

    def tokens(self, text: str) -> list[int]:
        return list(self.tokenizer(text, add_special_tokens=False).input_ids)

    def read(self, rows: Tensor, drawn: Drawn) -> Flags:
        box = "".join(f"<loc_{round(500 * edge / self.side)}>" for edge in drawn.box)
        words = [self.tokens(f" {word}" if i else word) for i, word in enumerate(drawn.words)]
        answer = [token for word in words for token in word]
        ids = torch.tensor(self.tokens(self.prompt.format(picture=PICTURE, box=box)) + answer)
        language = self.model.model.text_model
        embedded = language.embed_tokens(ids)
        embedded[ids == self.model.config.image_token_id] = rows
        hidden = language(inputs_embeds=embedded[None]).last_hidden_state[0, -len(answer) - 1 : -1]
        written = iter(self.model.lm_head(hidden).argmax(-1).tolist())
        texts = [self.tokenizer.decode(list(islice(written, len(word)))) for word in words]
        return np.array([t.strip().lower() == w for t, w in zip(texts, drawn.words, strict=True)])


class Gemma4:
    """EmbeddingGemma 2 writes no text, so only its rows can be compared."""

    side = 528

    def __init__(self, name: str) -> None:
        model = hf.AutoModel.from_pretrained(name, dtype=torch.float32)
        vision, embed, count = model.vision_tower, model.embed_vision, self.side // PATCH
        places = torch.cartesian_prod(torch.arange(count), torch.arange(count)).flip(1)

        def encode(pixels: Tensor) -> Tensor:
            patches = pixels.view(3, count, PATCH, count, PATCH).permute(1, 3, 2, 4, 0)
            return embed(vision(patches.reshape(1, count**2, -1), places[None]).last_hidden_state)

        self.tower = PartialTower(vision.encoder.layers, vision.config.pooling_kernel_size, encode)

    def read(self, rows: Tensor, drawn: Drawn) -> Flags:
        return np.zeros(0, bool)


Reader = Idefics3 | Gemma4
MODELS: dict[str, Callable[[], Reader]] = {
    "smolvlm2": lambda: Idefics3(
        "HuggingFaceTB/SmolVLM2-256M-Video-Instruct",
        "<|im_start|>User:{picture}Transcribe all the text in this image.<end_of_utterance>\n"
        'Assistant: The text reads: "',
    ),
    "docling": lambda: Idefics3(
        "ibm-granite/granite-docling-258M",
        "<|start_of_role|>user<|end_of_role|>{picture}Convert this page to docling."
        "<|end_of_text|>\n<|start_of_role|>assistant<|end_of_role|><doctag><text>{box}",
    ),
    "gemma4": lambda: Gemma4("google/embeddinggemma-2"),
}


@dataclass
class Outcome:
    share: float
    error: float
    read: Flags
    read_exactly: Flags
    new: range


def pixels_of(picture: Image.Image) -> Tensor:
    return (torch.tensor(np.asarray(picture)).permute(2, 0, 1) / 255).contiguous()


def outcomes(
    reader: Reader, first: Image.Image, later: list[Drawn], chained: bool
) -> Iterator[tuple[Design, Outcome]]:
    references = dict.fromkeys(DESIGNS, reader.tower.run(pixels_of(first), EXACT).reference)
    for drawn in later:
        pixels = pixels_of(drawn.picture)
        exact = reader.tower.run(pixels, EXACT).rows
        read_exactly = reader.read(exact, drawn)
        for design in DESIGNS:
            run = reader.tower.run(pixels, design, references[design])
            if chained:
                references[design] = run.reference
            error = float((run.rows - exact).norm() / exact.norm())
            read = reader.read(run.rows, drawn)
            yield design, Outcome(run.share, error, read, read_exactly, drawn.new)


def words_read(pairs: list[tuple[Flags, Flags]]) -> str:
    """With a 95% interval of the difference, from resampling the pictures."""
    counts = np.array([(len(read), exactly.sum(), read.sum()) for read, exactly in pairs])
    words, exactly, read = counts.sum(0)
    if words == 0:
        return ""
    samples = np.random.default_rng(0).choice(counts, (10_000, len(counts))).sum(1)
    low, high = np.percentile(100 * (samples[:, 2] - samples[:, 1]) / samples[:, 0], [2.5, 97.5])
    change = 100 * (read - exactly) / words
    return f"{change:+.1f} ({low:+.1f} to {high:+.1f}) from {exactly / words:.0%} of {words}"


def summary(results: list[Outcome]) -> list[str]:
    new = [slice(each.new.start, each.new.stop) for each in results]
    return [
        f"{1 / np.mean([each.share for each in results]):.1f}×",
        f"{np.mean([each.error for each in results]):.2f}",
        words_read([(each.read, each.read_exactly) for each in results]),
        words_read([(e.read[n], e.read_exactly[n]) for e, n in zip(results, new, strict=True)]),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", choices=MODELS)
    parser.add_argument("--pages", type=int, default=32)
    parser.add_argument("--runs", type=int, default=len(RUNS), help="of screens")
    parser.add_argument("--seed", type=int, default=0, help="take another to tune a design")
    arguments = parser.parse_args()
    torch.set_grad_enabled(False)
    reader, chance = MODELS[arguments.model](), random.Random(arguments.seed)
    size = (reader.side, reader.side)
    pages = [page(chance, size) for _ in range(arguments.pages)]
    series = [("Pages", Image.new("RGB", size, PAPER), pages)]
    for steps, small in RUNS[: arguments.runs]:
        first, *later = islice(screens(chance, size, small), steps + 1)
        series.append(("Screens", first.picture, later))
    results = defaultdict(list)
    for kind, first_picture, later in series:
        note(f"{kind}: {len(later)}")
        for design, outcome in outcomes(reader, first_picture, later, kind == "Screens"):
            results[kind, design.name].append(outcome)
    heading = ["Images", "Design", "Gain at most", "Error of the rows", "Words read", "New words"]
    print(table(heading, [[*key, *summary(each)] for key, each in results.items()]))


if __name__ == "__main__":
    main()
