"""Prints docs/models.md from what `percepta families` says, and from llama.cpp's source."""

import argparse
import json
import re
import subprocess
from pathlib import Path
from typing import Any

# These make speech or music, or describe a voice for those that do.
OUTPUTS = re.compile(r".*_(gen|spkenc)|soprano|kokoro|tiny_voca|chatterbox")

PAGE = """# Models

Percepta runs the picture, sound and text encoders of these models. Give it the model's `mmproj`
file if a GGUF projector type is listed, or its Hugging Face folder or name if it reads checkpoints.
`percepta families` prints the same list. [Families](families.md) has the particulars and the speed,
and [Video](video.md#what-each-model-takes) says which of a family's models take clips.

Each family equals its reference on a tiny model with random weights. The last column names the
trained models on which it has also been compared with transformers.

| Models | Input | Family | GGUF projector type | Checkpoints | Trained weights |
|---|---|---|---|---|---|
{rows}

## Missing

These projector types of llama.cpp 1.0 are refused, with a message that names them.

- Encoders: {encoders}.
- For speech or music as output, which Percepta does not make: {outputs}.

<!-- `make models-page` writes this page. -->"""


def quoted(names: list[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def row_of(family: dict[str, Any]) -> str:
    cells = [
        ", ".join(family["models"]),
        family["modality"] + ", video" * family["takes_video"],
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
