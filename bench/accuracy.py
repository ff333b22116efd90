"""Measures what the lower precisions and the quantized types cost, on trained weights.

The pictures are scikit-image's samples: photographs, microscopy, textures and text. The sounds are
Debian's samples of speech, and its desktop's chimes.
"""

import argparse
import json
import shutil
import subprocess
import tempfile
from importlib.resources import files
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from measure import PERCEPTA, machine, note, result_of, table
from numpy.typing import NDArray

SMOLVLM = "HuggingFaceTB/SmolVLM-256M-Instruct"
WHISPER = "openai/whisper-small"
PLAIN = ["facebook/dinov2-small", "google/vit-base-patch16-224", "google/siglip-base-patch16-224"]
MODELS = [*PLAIN, SMOLVLM, WHISPER]
PRECISIONS = ["int16", "bf16", "int8"]
TYPES = ["f16", "q8_0", "q6_k", "q5_k", "q5_1", "q5_0", "q4_k", "q4_1", "q4_0", "q3_k", "q2_k"]
SAMPLES = Path(str(files("skimage") / "data"))
PICTURES = sorted(path for path in SAMPLES.iterdir() if path.suffix in (".png", ".jpg"))
SOUNDS = sorted(
    [
        *Path("/usr/share/pocketsphinx/test/data").glob("[cl]*/*.wav"),
        *Path("/usr/share/sounds/alsa").glob("*.wav"),
        *Path("/usr/share/sounds/freedesktop/stereo").glob("[cp]*.oga"),
    ]
)
FEW = [SAMPLES / name for name in ("astronaut.png", "coffee.png", "page.png")]

Results = list[NDArray[np.float32]]


def untiled_smolvlm(folder: Path) -> Path:
    """One piece for each picture, in place of up to 17."""
    for name in ("config.json", "model.safetensors"):
        (folder / name).symlink_to(hf_hub_download(SMOLVLM, name))
    settings = json.loads(Path(hf_hub_download(SMOLVLM, "preprocessor_config.json")).read_text())
    settings["do_image_splitting"] = False
    (folder / "preprocessor_config.json").write_text(json.dumps(settings))
    return folder


def rows_of(model: str | Path, inputs: list[Path], precision: str, scratch: Path) -> Results:
    note(f"{model}, {precision}")
    command = [PERCEPTA, "encode", "-m", model, "--precision", precision, "-o", f"{scratch}/rows/"]
    subprocess.run([str(word) for word in command + inputs], check=True, stdout=subprocess.PIPE)
    results = [np.load(scratch / f"rows/{path.name}.npy") for path in inputs]
    shutil.rmtree(scratch / "rows")
    return results


def distance(results: Results, exact: Results) -> str:
    """The mean cosine of the rows, and in brackets that of the worst input."""
    cosines = [
        np.mean(np.sum(a * b, 1) / np.linalg.norm(a, axis=1) / np.linalg.norm(b, axis=1))
        for a, b in zip(results, exact, strict=True)
    ]
    return f"{np.mean(cosines):.4f} ({np.min(cosines):.4f})"


def errors(results: Results, exact: Results) -> str:
    """The mean relative error of an input's rows, and in brackets the worst."""
    each = [np.linalg.norm(a - b) / np.linalg.norm(b) for a, b in zip(results, exact, strict=True)]
    return f"{np.mean(each):.1e} ({np.max(each):.1e})".replace("e-0", "e-")


def precisions(models: list[str], smolvlm: Path, scratch: Path) -> str:
    lines = []
    for name in models:
        model = smolvlm if name == SMOLVLM else name
        inputs = SOUNDS if "whisper" in name else PICTURES
        exact = rows_of(model, inputs, "f32", scratch)
        lower = [rows_of(model, inputs, precision, scratch) for precision in PRECISIONS]
        cells = [errors(results, exact) for results in lower]
        lines.append([name, len(inputs), *cells, distance(lower[-1], exact)])
    return table(["Model", "Inputs", *PRECISIONS, "Cosine in int8"], lines)


def types(smolvlm: Path, scratch: Path) -> str:
    exact, file, lines = rows_of(smolvlm, FEW, "f32", scratch), scratch / "model.gguf", []
    for kind in TYPES:
        written = result_of([PERCEPTA, "convert", smolvlm, file, kind, "--json"])
        rows = distance(rows_of(file, FEW, "f32", scratch), exact)
        lines.append([kind, f"{written['bytes'] / 1e6:.0f}", f"{written['error']:.4f}", rows])
    return table(["Type", "MB", "Error of the weights", "Cosine of the rows"], lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", default=MODELS, help="for the precisions")
    models = parser.parse_args().models
    print(machine())
    with tempfile.TemporaryDirectory() as checkpoint, tempfile.TemporaryDirectory() as scratch:
        smolvlm = untiled_smolvlm(Path(checkpoint))
        print(f"\n{types(smolvlm, Path(scratch))}", flush=True)
        print(f"\n{precisions(models, smolvlm, Path(scratch))}")


if __name__ == "__main__":
    main()
