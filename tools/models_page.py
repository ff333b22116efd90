"""Prints docs/models.md from what `percepta families` says, and from llama.cpp's source."""

import argparse
import json
import re
import subprocess
from pathlib import Path
from typing import Any

# These make speech or music, or describe a voice for those that do.
OUTPUTS = re.compile(r".*_(gen|spkenc)|soprano|kokoro|tiny_voca|chatterbox")
INPUTS = {"picture": "images", "sound": "audio", "text": "text"}

PAGE = """# Models

Percepta runs the image, audio and text encoders of these models. If a line has a GGUF projector
type, Percepta reads that model's `mmproj` file. If it says yes under Checkpoints, Percepta reads
the model's Hugging Face folder, or downloads it by name. `percepta families` prints the same list.
[Families](families.md) has notes on single families, and [Video](video.md#what-each-model-takes)
says which of a family's models take video.

Every family matches its reference implementation on a tiny model with random weights. The last
column names the trained models on which it has also been compared with transformers.

| Models | Input | Family | GGUF projector type | Checkpoints | Trained weights |
|---|---|---|---|---|---|
{rows}

## Missing

Percepta does not support these projector types of llama.cpp 1.0, and its error names the type.
Under [`percepta with`](llama-cpp.md), llama.cpp still runs them.

- Encoders: {encoders}.
- Generators of speech or music: {outputs}.

<!-- `make models-page` writes this page. -->"""


def quoted(names: list[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def row_of(family: dict[str, Any]) -> str:
    cells = [
        ", ".join(family["models"]),
        INPUTS[family["modality"]] + ", video" * family["takes_video"],
        family["family"],
        quoted(family["projectors"]),
        "yes" if family["reads_checkpoints"] else "no",
        ", ".join(family["trained_weights"]) or "not yet",
    ]
    return f"| {' | '.join(cells)} |"


def page(percepta: Path, llama: Path) -> str:
    families = json.loads(subprocess.check_output([percepta, "families", "--json"]))
    families.sort(key=lambda family: (family["models"][0].lower(), family["modality"]))
    headers = "".join(path.read_text() for path in (llama / "tools/mtmd").glob("*.h"))
    theirs = set(re.findall(r'\{ *PROJECTOR_TYPE_\w+, *"(.*?)"', headers))
    if not theirs:
        raise SystemExit(f"{llama} names no projector types; give llama.cpp's source folder")
    missing = sorted(theirs.difference(*(family["projectors"] for family in families)))
    return PAGE.format(
        rows="\n".join(map(row_of, families)),
        encoders=quoted([name for name in missing if not OUTPUTS.fullmatch(name)]),
        outputs=quoted([name for name in missing if OUTPUTS.fullmatch(name)]),
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("percepta", type=Path)
    parser.add_argument("llama", type=Path, help="llama.cpp's source folder")
    print(page(**vars(parser.parse_args())))
