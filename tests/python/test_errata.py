"""Rows that an earlier release made wrongly are found, told of, and put right."""

import hashlib
import json
import shutil

import numpy as np
import percepta
import pytest
from clips import H264, numbered, write_clip
from libraries import files_in, write_photos
from PIL import Image
from releases import write_format_1_job
from support import (
    AWKWARD,
    CASES,
    FIXTURES,
    INPUTS,
    PHOTO,
    SPEECH,
    encode,
    ffmpeg,
    model_of,
    read_gguf,
    run,
    speech,
    succeed,
    write_gguf,
    write_wav,
)
from test_jobs import job, manifest_of

LEDGER = json.loads((FIXTURES / "expected-rows.json").read_text())


def digest_of(folder):
    digest = hashlib.sha256()
    for entry in json.loads((folder / "case.json").read_text())["inputs"]:
        digest.update((folder / entry["expected"]).read_bytes() + repr(entry["tolerance"]).encode())
    for path in sorted(folder.glob("*text*.npy")):
        digest.update(path.read_bytes())
    return digest.hexdigest()[:16]


def test_expected_rows_change_only_with_the_rules():
    for path in FIXTURES.rglob("case.json"):
        name, digest = path.parent.relative_to(FIXTURES).as_posix(), digest_of(path.parent)
        assert [*LEDGER.get(name, {}).values()][-1:] == [digest], (
            f"add {digest} to {name}'s line in expected-rows.json, under the current version of "
            f"the rules; if rows have changed, raise that version and add an erratum"
        )


@pytest.mark.parametrize(
    ("name", "rules"), [(name, int(rules)) for name in LEDGER for rules in [*LEDGER[name]][1:]]
)
def test_each_change_of_expected_rows_has_an_erratum(name, rules, tmp_path):
    case = json.loads((FIXTURES / name / "case.json").read_text())
    entry, model = case["inputs"][0], FIXTURES / name / case["models"][0]
    words = job(INPUTS / entry["input"], *entry.get("args", []), "-o", tmp_path, model=model)
    succeed(*words)
    (line,) = manifest_of(tmp_path)
    # Some errata concern only the inputs whose prompt has changed.
    older = {"rules": rules - 1, "prompt": []}
    (tmp_path / "manifest.jsonl").write_text(json.dumps(line | older) + "\n")
    result = run(*words)
    assert "wrong rows of 1 input" in result.stderr and "1 encoded" in result.stdout
    assert "0 encoded" in succeed(*words)


def with_keys(family, keys, folder):
    own, tensors = read_gguf(model_of(family))
    return write_gguf(folder / "m.gguf", own | keys, tensors)


def float_tiff(folder):
    Image.open(PHOTO).convert("F").point(lambda level: level / 255).save(folder / "wrong.tif")


def two_pages(folder):
    photo = Image.open(INPUTS / "small.png")
    photo.save(folder / "wrong.tif", save_all=True, append_images=[photo.rotate(180)])


def two_tracks(folder):
    ffmpeg("-i", SPEECH, "-i", SPEECH, "-map", 0, "-map", 1, "-c:a", "flac", folder / "wrong.mka")


def large_photo(folder):
    shutil.copy(PHOTO, folder / "wrong.jpg")


# Each has a family, the keys that its GGUF is given and its fingerprint in format 1, what makes the
# wrong input, an input whose rows were right, and a word of the reason.
OF_THE_FIRST_RELEASE = {
    "floats": ("llava", {}, None, float_tiff, PHOTO, "TIFF of floats"),
    "pages": ("llava", {}, None, two_pages, PHOTO, "TIFF's first page"),
    "tracks": ("qwen2-audio", {}, None, two_tracks, SPEECH, "audio tracks"),
    "minicpm": ("minicpm-v", {}, None, large_photo, None, "MiniCPM-V"),
    "moondream": (
        "llava",
        {"general.name": "moondream2"},
        "9273e038f0f36bc9",
        large_photo,
        None,
        "moon",
    ),
    "omni": (
        "qwen2.5-vl",
        {"clip.projector_type": "qwen2.5o"},
        "36998ef3f01ed1fa",
        large_photo,
        None,
        "markers",
    ),
    "pixels": (
        "qwen2-vl",
        {"clip.vision.image_max_pixels": 20000},
        "56017202baa56a2b",
        large_photo,
        INPUTS / "small.png",
        "own limits",
    ),
}


@pytest.mark.parametrize("name", OF_THE_FIRST_RELEASE)
def test_the_first_releases_wrong_rows(name, tmp_path):
    family, keys, fingerprint, make_wrong, right, reason = OF_THE_FIRST_RELEASE[name]
    library, out = tmp_path / "library", tmp_path / "out"
    library.mkdir()
    make_wrong(library)
    (wrong,) = library.iterdir()
    if right:
        shutil.copy(right, library)
    model = with_keys(family, keys, tmp_path) if keys else model_of(family)
    # That release passed over the keys. Its other faults are stood in for by negated rows.
    succeed(*job(library, "-o", out, model=model_of(family)))
    np.save(out / f"{wrong.name}.npy", -np.load(out / f"{wrong.name}.npy"))
    fingerprint = fingerprint or CASES[family]["fingerprints"][model.name]
    write_format_1_job(out, fingerprint, model, manifest_of(out))

    before = files_in(out)
    with pytest.warns(percepta.PerceptaWarning, match=f"wrong rows of 1 input, since .*{reason}"):
        percepta.load(out)
    assert files_in(out) == before

    # The wrong input is not even named.
    result = run(*job(library / (right or wrong).name, "-o", out, model=model))
    assert reason in result.stderr and "1 encoded" in result.stdout
    assert np.array_equal(np.load(out / f"{wrong.name}.npy"), encode(model, wrong))
    again = run(*job(library, "-o", out, model=model))
    assert again.stderr == "" and "0 encoded" in again.stdout


def test_search_warns_until_the_job_is_resumed(tmp_path):
    (tmp_path / "library").mkdir()
    float_tiff(tmp_path / "library")
    model, out = model_of("vit"), tmp_path / "out"
    words = job(tmp_path / "library", "-o", out, "--pool", model=model)
    succeed(*words)
    fingerprint = CASES["vit"]["fingerprints"]["hf --pool"]
    write_format_1_job(out, fingerprint, model, manifest_of(out), pool=True)
    result = run("search", out, "--like", PHOTO)
    assert "wrong.tif" in result.stdout and "TIFF of floats" in result.stderr
    succeed(*words)
    assert run("search", out, "--like", PHOTO).stderr == ""


def under_older_rules(library, out, model, *words):
    """Returns the command that resumes the job."""
    command = job(library, "-o", out, *words, model=model)
    succeed(*command)
    lines = [json.dumps(line | {"rules": 3}) + "\n" for line in manifest_of(out)]
    (out / "manifest.jsonl").write_text("".join(lines))
    return command


def wrong_files_of(family, folder):
    """Makes the files that were read wrongly, whose names start with "wrong", and some others."""
    if family == "whisper":
        for name, sign in (("wrong.wav", -1), ("stereo.wav", 1)):
            write_wav(folder / name, np.stack([speech() // 2, speech() // 2 * sign], axis=1))
    elif family == "deepseek-ocr2":
        shutil.copy(INPUTS / "crop-300x196.png", folder / "wrong.png")
        shutil.copy(INPUTS / "wide.png", folder)
    elif family == "llava-next":
        shutil.copy(INPUTS / "small.png", folder / "wrong.png")
        shutil.copy(PHOTO, folder)
    else:
        for name in ("camera.dng", "p3.heic", "pq.avif", "pq.mp4", "middle-cut.mov", "no-vui.mkv"):
            shutil.copy(AWKWARD / name, folder / f"wrong-{name}")
        Image.open(PHOTO).save(folder / "wrong.tif", dpi=(204, 98))
        Image.open(PHOTO).save(folder / "scan.tif", dpi=(300, 300))
        write_clip(folder / "wrong-interlaced.mp4", numbered(4), *H264, "-flags", "+ildct")
        write_clip(folder / "wrong-hd.mp4", numbered(1, 1280, 720))
        for name in ("plain.mp4", "plain.mkv"):
            write_clip(folder / name, numbered(30))


@pytest.mark.parametrize("family", ["whisper", "deepseek-ocr2", "llava-next", "vit"])
def test_an_erratum_takes_only_the_files_that_it_concerns(family, tmp_path):
    (library := tmp_path / "library").mkdir()
    wrong_files_of(family, library)
    command = under_older_rules(library, tmp_path / "out", model_of(family))
    encoded = {json.loads(line)["input"] for line in succeed(*command, "--json").splitlines()}
    assert encoded == set(map(str, library.glob("wrong*")))


def test_reading_looks_into_only_so_many_files_and_says_so(tmp_path):
    write_photos(tmp_path / "photos", 300)
    command = under_older_rules(tmp_path / "photos", tmp_path / "out", model_of("vit"), "--pool")
    with pytest.warns(percepta.PerceptaWarning, match="44 inputs have not been checked"):
        percepta.load(tmp_path / "out")
    assert "0 encoded" in succeed(*command)
    assert run("search", tmp_path / "out", "--like", PHOTO).stderr == ""
