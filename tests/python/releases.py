"""Lays out what earlier releases stored, with the files that it was made of."""

import json
import os
import shutil

from libraries import MODEL, lines_of
from support import AWKWARD, FIXTURES, INPUTS, model_of, two_towers

SOURCES = {"clip.mkv": "clip-224x224.mkv", "photo.jpg": "tall.png"}
# The model and the options of each job of release 0.2.
OF_SECOND_RELEASE = {
    "all.npy": (MODEL, {"pool": True}),
    "colours.npy": (MODEL, {"pool": True}),
    "glimmer": (model_of("onyx"), {"max_tokens": 8}),
    "inkling": (model_of("inkling2"), {}),
    "rows": (model_of("qwen2-vl"), {"max_tokens": 16}),
}


def options_of(name):
    """As keywords of an Encoder."""
    return OF_SECOND_RELEASE[name][1] if name in OF_SECOND_RELEASE else {}


def restore(name, folder):
    """Returns the output, the library and the words of the command that resumes it."""
    library = folder / "library"
    if name in OF_SECOND_RELEASE:
        output = shutil.copytree(FIXTURES / "release-2", folder / "stored") / name
        model = OF_SECOND_RELEASE[name][0]
    else:
        output = shutil.copytree(FIXTURES / name, folder / "rows")
        model = two_towers(folder) if "two" in name else model_of("llava")
    words = ["-m", model]
    for option, value in options_of(name).items():
        words += ["--" + option.replace("_", "-"), *[value] * (value is not True)]
    for path in sorted(folder.rglob("*.jsonl"), reverse=True):
        text = path.read_text().replace('"/photos', '"/library')
        path.write_text(text.replace('"/library', json.dumps(str(library))[:-1]))
    job = output if output.is_dir() else output.with_suffix(".npy.job")
    for line in lines_of(job / "manifest.jsonl"):
        path = library / os.path.relpath(line["input"], library)
        path.parent.mkdir(parents=True, exist_ok=True)
        source = INPUTS / SOURCES.get(path.name, path.name)
        shutil.copy(source if source.exists() else AWKWARD / path.name, path)
        os.utime(path, ns=(int(line["stamp"].split()[1]),) * 2)
    if output.is_file():
        output.touch()  # A run wrote the array last.
    return output, library, ["encode", *words, library, "-o", output]


def write_format_1_job(folder, fingerprint, model, lines, **options):
    """The job.json and the manifest of release 0.1, whose lines have no digest."""
    settings = {"format_version": 1, "model": str(model), "fingerprint": fingerprint}
    settings |= {"precision": "f32", "min_tokens": 0, "max_tokens": 0, "pool": False}
    settings |= {"background": [255, 255, 255], "format": "npy", **options}
    fields = ("input", "output", "stamp", "rows", "width", "prompt", "grids")
    lines = [json.dumps({key: line[key] for key in fields}) + "\n" for line in lines]
    (folder / "job.json").write_text(json.dumps(settings, indent=1))
    (folder / "manifest.jsonl").write_text("".join(lines))
