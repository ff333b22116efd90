"""Makes a family's fixture from a recipe: a tiny checkpoint, its GGUF and the reference's rows.

A recipe is a Python file, like those in tests/recipes. docs/adding-a-family.md says what it holds.
Percepta takes no part: the GGUF is llama.cpp's converter's, from the source at $LLAMA_SOURCE.
"""

import argparse
import json
import math
import os
import runpy
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers as hf
from reference import Reference
from reference_text import TextReference
from safetensors.numpy import load_file, save_file

INPUTS = Path(__file__).parents[1] / "tests/fixtures/inputs"
TOLERANCE = 2e-4
MOST_VALUES = 8192  # Of one input's rows. Beyond that, only every so many rows are kept.

Recipe = dict[str, Any]


def randomize(model: Any, seed: int) -> None:
    """Every weight then moves the rows, which transformers' zero biases and unit gains would not.

    The values are exact in f16, so that both formats hold the same numbers in half the space.
    """
    random = np.random.default_rng(seed)
    for name, parameter in sorted(model.named_parameters()):
        values = random.standard_normal(parameter.shape)
        if parameter.ndim > 1:
            values /= math.sqrt(max(math.prod(parameter.shape[1:]), 1))
        else:
            is_gain = not name.endswith("bias") and bool((parameter != 0).any())
            values = is_gain + 0.1 * values
        parameter.data = torch.from_numpy(np.asarray(values, np.float16))


def write_checkpoint(recipe: Recipe, folder: Path) -> None:
    torch.manual_seed(0)
    model = recipe["model"]()
    randomize(model, recipe.get("SEED", 0))
    model.half().save_pretrained(folder)
    recipe["processor"]().save_pretrained(folder)
    recipe.get("complete", lambda _: None)(folder)


def write_gguf(checkpoint: Path, path: Path) -> None:
    if "LLAMA_SOURCE" not in os.environ:
        raise ValueError("LLAMA_SOURCE must name llama.cpp's source folder; `make fixture` sets it")
    converter = Path(os.environ["LLAMA_SOURCE"]) / "convert_hf_to_gguf.py"
    options = ["--mmproj", "--outtype", "f16", "--model-name", "fixture", "--outfile", str(path)]
    done = subprocess.run(
        [sys.executable, converter, checkpoint, *options], capture_output=True, text=True
    )
    if done.returncode != 0:
        raise ValueError(f"llama.cpp's converter failed:\n{done.stderr}")


def write_rows(recipe: Recipe, folder: Path, name: str) -> dict[str, Any]:
    """Returns the input's entry in case.json."""
    rows_of = recipe.get("rows", lambda checkpoint, path: Reference(str(checkpoint)).rows(path))
    rows = np.asarray(rows_of(folder / "hf", INPUTS / name), np.float32)
    step = math.ceil(rows.size / MOST_VALUES)
    expected = Path(name).with_suffix(".npy").name
    np.save(folder / expected, rows[::step])
    return {
        "input": name,
        "expected": expected,
        "tolerance": TOLERANCE,
        "rows": len(rows),
        "step": step,
    }


def write_texts(recipe: Recipe, folder: Path) -> dict[str, Any]:
    """Returns what case.json says of a tower for text."""
    reference = TextReference(str(folder / "hf"))
    texts = recipe["TEXTS"]
    np.save(folder / "texts.npy", np.concatenate([reference.rows(text, True) for text in texts]))
    np.save(folder / "first-text.npy", reference.rows(texts[0], False))
    return {
        "texts": [{"text": text, "tokens": reference.tokens(text)} for text in texts],
        "logits": reference.logits(texts, INPUTS / recipe["INPUTS"][0]),
    }


def drop_tensors(checkpoint: Path, prefixes: tuple[str, ...]) -> None:
    weights = checkpoint / "model.safetensors"
    tensors = load_file(weights)
    kept = {n: t for n, t in tensors.items() if not n.removeprefix("model.").startswith(prefixes)}
    save_file(kept, weights, {"format": "pt"})
    (checkpoint / "generation_config.json").unlink(missing_ok=True)


def make(recipe: Recipe, folder: Path) -> None:
    write_checkpoint(recipe, folder / "hf")
    models = ["hf"]
    if recipe.get("HAS_GGUF", True):
        with tempfile.TemporaryDirectory() as scratch:
            source = folder / "hf"
            if "for_converter" in recipe:
                source = Path(scratch)
                recipe["for_converter"](folder / "hf", source)
            write_gguf(source, folder / "mmproj.gguf")
        models.insert(0, "mmproj.gguf")
    inputs = [write_rows(recipe, folder, name) for name in recipe["INPUTS"]]
    drop_tensors(folder / "hf", recipe.get("UNUSED", ("language_model.", "lm_head.")))
    reference = f"transformers {hf.__version__}, float32: {recipe['__doc__'].strip()}"
    case = {
        "reference": reference,
        "models": models,
        **recipe["FACTS"],
        "inputs": inputs,
        **(write_texts(recipe, folder) if "TEXTS" in recipe else {}),
    }
    (folder / "case.json").write_text(json.dumps(case, indent=1) + "\n")


def main(words: list[str]) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recipe", type=Path)
    parser.add_argument("folder", type=Path, help="must not exist yet")
    arguments = parser.parse_args(words)
    hf.logging.set_verbosity_error()
    hf.logging.disable_progress_bar()
    try:
        if arguments.folder.exists():
            raise ValueError(f"{arguments.folder} exists; remove it, or choose another folder")
        # A second tower's recipe imports the first's.
        sys.path.append(str(arguments.recipe.parent))
        recipe = runpy.run_path(str(arguments.recipe))
        if missing := {"model", "processor", "INPUTS", "FACTS"} - recipe.keys():
            raise ValueError(f"{arguments.recipe} must define {', '.join(sorted(missing))}")
        if not recipe["__doc__"]:
            raise ValueError(f"{arguments.recipe} needs a docstring that names the reference")
        # So that the folder appears whole or not at all.
        with tempfile.TemporaryDirectory(dir=arguments.folder.parent) as scratch:
            draft = Path(scratch) / "fixture"
            make(recipe, draft)
            draft.rename(arguments.folder)
    except (OSError, ValueError) as error:
        print(f"make_fixture: {error}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
