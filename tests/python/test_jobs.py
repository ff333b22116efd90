"""Folders and lists of inputs, into a folder with a manifest."""

import json
import os
import random
import re
import shutil
import signal
import subprocess
import time

import numpy as np
import pytest
from PIL import Image
from safetensors.numpy import load_file, save_file
from support import (
    INPUTS,
    PERCEPTA,
    PHOTO,
    SPEECH,
    copy_checkpoint,
    edit_json,
    encode,
    error,
    ffmpeg,
    model_of,
    read_gguf,
    refusal,
    run,
    speech,
    succeed,
    two_towers,
    write_gguf,
    write_wav,
)

MODEL = model_of("llava")


def job(*words, model=MODEL):
    return ["encode", "-m", model, "--precision", "f32", *words]


def manifest_of(folder):
    return [json.loads(line) for line in (folder / "manifest.jsonl").read_bytes().splitlines()]


@pytest.fixture
def photos(tmp_path):
    folder = tmp_path / "photos"
    (folder / "trip").mkdir(parents=True)
    for source, name in [
        ("photo.jpg", "a.jpg"),
        ("tall.png", "a.png"),
        ("small.png", "trip/a.jpg"),
    ]:
        shutil.copy(INPUTS / source, folder / name)
    return folder


@pytest.mark.parametrize("kind", ["npy", "safetensors"])
def test_a_folder_with_a_bad_file(kind, photos):
    (photos / "cut.jpg").write_bytes(PHOTO.read_bytes()[:9000])
    (photos / ".DS_Store").write_text("hidden")
    (photos / "trip/loop").symlink_to(photos)
    out = photos / "rows"
    for status, summary in [
        (1, "3 encoded in .* 1 failed"),
        (0, "0 encoded in .* 1 failed before"),
    ]:
        result = run(*job(photos, "-o", out, "--format", kind))
        assert result.returncode == status and "cut.jpg" in result.stderr
        assert re.search(summary, result.stdout)
    entries = {entry["input"]: entry for entry in manifest_of(out)}
    assert "error" in entries.pop(str(photos / "cut.jpg")) and len(entries) == 3
    for path, entry in entries.items():
        assert entry["output"] == f"{os.path.relpath(path, photos)}.{kind}"
        rows = (
            np.load(out / entry["output"])
            if kind == "npy"
            else load_file(out / entry["output"])["rows"]
        )
        assert rows.shape == (entry["rows"], entry["width"])
        assert error(rows, encode(MODEL, path)) < 1e-5


@pytest.mark.parametrize(
    "form", ["{}\n{}\n", "\ufeff{}\r\n\r\n{}", "{} \r\t{}\r \r", '"{}"\r\n"{}" \r\n']
)
def test_a_list(form, photos, tmp_path):
    (tmp_path / "list").write_bytes(form.format("photos/a.jpg", photos / "trip/a.jpg").encode())
    succeed(*job("--list", "list", "-o", "out"), cwd=tmp_path)
    assert [entry["output"] for entry in manifest_of(tmp_path / "out")] == [
        "a.jpg.npy",
        "trip/a.jpg.npy",
    ]


def test_lists_that_cannot_be_read(tmp_path):
    (tmp_path / "list").write_text(f"{PHOTO}\n", "utf-16")
    assert "UTF-8" in refusal(*job("--list", tmp_path / "list"))
    assert "No such file" in refusal(*job("--list", tmp_path / "none"))
    assert "no files" in refusal(*job("--list", "-"), input="\n")


def test_namesakes_keep_their_files_from_run_to_run(photos, tmp_path):
    names = [b"\xff.jpg", b"\xfe.jpg", b"A.JPG", ("é" * 125 + ".jpg").encode(), b'"\n.jpg']
    others = [shutil.copy(PHOTO, photos / os.fsdecode(name)) for name in names]
    succeed(*job(photos / "trip/a.jpg", "-o", f"{tmp_path}/out/"))
    for summary in ("5 copied", "7 finished before"):
        assert summary in succeed(
            *job(photos / "a.jpg", *others, photos / "trip/a.jpg", "-o", tmp_path / "out")
        )
    assert len({entry["output"].lower() for entry in manifest_of(tmp_path / "out")}) == 7
    assert error(np.load(tmp_path / "out/a.jpg.npy"), encode(MODEL, photos / "trip/a.jpg")) < 1e-5


def test_a_changed_input_or_a_lost_output_is_encoded_again(photos, tmp_path):
    out = tmp_path / "out"
    succeed(*job(photos, "-o", out))
    shutil.copy(INPUTS / "wide.png", photos / "a.jpg")
    (out / "a.png.npy").unlink()
    assert "1 finished before" in succeed(*job(photos, "-o", out))
    assert error(np.load(out / "a.jpg.npy"), encode(MODEL, photos / "a.jpg")) < 1e-5
    assert (out / "a.png.npy").exists()


@pytest.mark.exhaustive
def test_a_killed_run_resumes(tmp_path):
    (tmp_path / "in").mkdir()
    for index in range(300):
        (tmp_path / f"in/{index}.jpg").write_bytes(PHOTO.read_bytes() + bytes(index))
    out, words = tmp_path / "out", job(tmp_path / "in", "-o", tmp_path / "out")
    with subprocess.Popen([PERCEPTA, *words], stdout=subprocess.DEVNULL) as process:
        while len(list(out.glob("*.npy"))) < 10:
            assert process.poll() is None
            time.sleep(0.002)
        process.send_signal(signal.SIGSTOP)
        try:
            assert "another run" in refusal(*words)
        finally:
            process.kill()
    finished = {
        entry["output"]: (out / entry["output"]).stat().st_ino for entry in manifest_of(out)
    }
    assert 0 < len(finished) < 300
    with (out / "manifest.jsonl").open("a") as manifest:
        manifest.write('{"input":"/cut sho')
    (out / ".percepta-0.tmp").write_text("half")
    assert f"{len(finished)} finished before" in succeed(*words)
    assert len(manifest_of(out)) == 300 and len(list(out.iterdir())) == 302
    assert all((out / name).stat().st_ino == inode for name, inode in finished.items())
    wanted = encode(MODEL, PHOTO)
    assert all(error(np.load(path), wanted) < 1e-5 for path in out.glob("*.npy"))


def test_a_resume_needs_the_same_model_and_options(photos, tmp_path):
    keys, tensors = read_gguf(MODEL)
    model = write_gguf(tmp_path / "m.gguf", keys, tensors)
    words = [photos, "-o", tmp_path / "out"]
    succeed(*job(*words, model=model))
    assert "3 finished" in succeed(*job(*words, model=shutil.copy(model, tmp_path / "moved")))
    assert "background" in refusal(*job(*words, "--background", "black", model=model))
    assert "reduced_decoding" in refusal(*job(*words, "--reduced-decoding", model=model))
    assert "format" in refusal(*job(*words, "--format", "safetensors", model=model))
    tensors["v.blk.1.attn_q.weight"][17, 3] += 0.01
    assert "another model" in refusal(*job(*words, model=write_gguf(model, keys, tensors)))


@pytest.mark.parametrize("precision", ["f32", "int16", "int8"])
def test_auto_goes_on_in_the_precision_that_the_job_began_in(precision, photos, tmp_path):
    words = ["encode", "-m", MODEL, photos, "-o", tmp_path / "out"]
    succeed(*words, "--precision", precision)
    shutil.copy(PHOTO, photos / "new.jpg")
    assert json.loads(succeed(*words, "--json"))["precision"] == precision
    other = run(*words, "--precision", "bf16")  # It also warns where that is emulated.
    assert other.returncode == 1 and f'precision was "{precision}"' in other.stderr


def test_auto_chooses_anew_for_a_job_that_has_no_rows_yet(photos, tmp_path):
    words = ["encode", "-m", MODEL, photos, "-o", tmp_path / "out"]
    succeed(*words, "--precision", "int8")
    for path in [tmp_path / "out/manifest.jsonl", *(tmp_path / "out").rglob("*.npy")]:
        path.unlink()
    assert '"int8"' not in succeed(*words, "--json")


def current(folder):
    """Each output that is listed as current, with its input."""
    lines = manifest_of(folder)
    assert len({line["input"] for line in lines}) == len(lines)
    return {line["output"]: line["input"] for line in lines if "error" not in line}


def outputs(folder):
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*.npy"))


ALL = ["a.jpg.npy", "a.png.npy", "trip/a.jpg.npy"]


FIRST_FIELDS = ("input", "output", "stamp", "rows", "width", "prompt", "grids")


def as_the_first_release_wrote_it(folder):
    lines = [{k: v for k, v in line.items() if k in FIRST_FIELDS} for line in manifest_of(folder)]
    (folder / "manifest.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))


@pytest.mark.parametrize("way", ["moved", "linked", "copied without times", "stored and moved"])
def test_a_library_in_another_place_resumes(way, photos, tmp_path):
    out, place = tmp_path / "out", tmp_path / "elsewhere"
    succeed(*job(photos, "-o", out))
    if way == "stored and moved":
        as_the_first_release_wrote_it(out)
    if way == "linked":
        place.symlink_to(photos)
    elif way == "copied without times":
        shutil.copytree(photos, place, copy_function=shutil.copyfile)
        shutil.rmtree(photos)
    else:
        photos.rename(place)
    assert "0 encoded in" in succeed(*job(place, "-o", out))
    assert current(out) == {name: str(place / name.removesuffix(".npy")) for name in ALL}
    assert outputs(out) == ALL


def test_another_file_with_the_same_name_size_and_time_is_not_taken_for_a_move(tmp_path):
    out = tmp_path / "out"
    for colour in ("red", "blue"):
        (tmp_path / colour).mkdir()
        path = tmp_path / colour / "a.bmp"
        Image.new("RGB", (30, 30), colour).save(path)
        os.utime(path, (0, 0))
        assert "1 encoded" in succeed(*job(path.parent, "-o", out))
        (name,) = current(out)
        assert error(np.load(out / name), encode(MODEL, path)) < 1e-5
        path.unlink()


def test_rows_of_inputs_that_are_deleted_or_damaged_stay_until_they_are_pruned(photos, tmp_path):
    out = tmp_path / "out"
    succeed(*job(photos, "-o", out))
    shutil.rmtree(photos / "trip")
    (photos / "a.jpg").write_bytes(bytes(100))
    (out / "mine.npy").write_text("not Percepta's")
    for status in (1, 0):
        result = run(*job(photos, "-o", out))
        assert result.returncode == status and "2 inputs that were deleted" in result.stderr
        assert sorted(current(out)) == ["a.png.npy"]
        assert outputs(out) == sorted([*ALL, "mine.npy"])
    assert "excluded were deleted" in run(*job(photos, "-o", out, "--prune")).stderr
    assert outputs(out) == ["a.png.npy", "mine.npy"] and not (out / "trip").exists()
    assert len(manifest_of(out)) == 2
    assert "applies to a job" in refusal(*job(PHOTO, "--prune"), status=2)


def test_an_input_that_comes_back_has_its_rows_again(photos, tmp_path):
    out = tmp_path / "out"
    succeed(*job(photos, "-o", out))
    away = (photos / "trip").rename(tmp_path / "unmounted")
    succeed(*job(photos, "-o", out))
    assert sorted(current(out)) == ALL[:2]
    away.rename(photos / "trip")
    assert "3 finished before" in succeed(*job(photos, "-o", out))
    assert sorted(current(out)) == ALL


def test_inputs_of_an_earlier_run_stay_current_while_they_are_the_same(photos, tmp_path):
    out = tmp_path / "out"
    succeed(*job(photos, "-o", out))
    shutil.copy(INPUTS / "wide.png", photos / "a.png")
    succeed(*job(photos / "trip", "-o", out))
    assert sorted(current(out)) == ["a.jpg.npy", "trip/a.jpg.npy"]


def test_what_is_no_media_in_a_folder_is_skipped(photos, tmp_path):
    out = tmp_path / "out"
    (photos / "Thumbs.db").write_bytes(random.Random(0).randbytes(9000))
    (photos / "a.xmp").write_text("<x:xmpmeta/>")
    (photos / "empty").touch()
    (photos / "a.rtf").write_text("{\\rtf1 words}")
    shutil.copy(SPEECH, photos)
    ffmpeg("-i", PHOTO, "-s", "64x64", "-c:v", "mpeg4", photos / "silent.mov")
    for _ in range(2):
        said = succeed(*job(photos, "-o", out))
        assert (
            "0 failed, 6 skipped" in said and "(1 .db, 1 .mov, 1 .rtf, 1 .wav, 1 .xmp, 1 " in said
        )
        assert len(manifest_of(out)) == 3
    lines = [json.loads(line) for line in succeed(*job(photos, "-o", out, "--json")).splitlines()]
    assert len(lines) == 6 and all(line["skipped"] for line in lines)
    assert str(photos / "silent.mov") in [line["input"] for line in lines]
    heard = succeed(*job(photos, "-o", tmp_path / "sound", model=model_of("qwen2-audio")))
    assert "1 encoded" in heard and "0 failed, 8 skipped" in heard
    assert "neither an image" in refusal(*job(photos / "a.xmp", "-o", out))
    result = run(*job(photos / "trip", model=model_of("qwen2-audio")))
    assert result.returncode == 1 and "none of the files" in result.stderr


def test_several_folders_keep_their_names(photos, tmp_path):
    other = shutil.copytree(photos / "trip", tmp_path / "more")
    succeed(*job(f"{photos}/", other, "-o", tmp_path / "out"))
    assert outputs(tmp_path / "out") == ["more/a.jpg.npy", *(f"photos/{name}" for name in ALL)]


def test_an_output_that_cannot_be_made_fails_alone(photos, tmp_path):
    out = tmp_path / "out"
    (out / "a.jpg.npy").mkdir(parents=True)
    (out / "trip").touch()
    result = run(*job(photos, "-o", out))
    assert result.returncode == 1 and "1 encoded" in result.stdout and "2 failed" in result.stdout
    assert list(current(out)) == ["a.png.npy"]


def test_an_output_that_is_cut_short_is_made_again(photos, tmp_path):
    out = tmp_path / "out"
    succeed(*job(photos, "-o", out))
    os.truncate(out / "a.jpg.npy", 0)
    os.truncate(out / "a.png.npy", 1000)
    assert "2 encoded" in succeed(*job(photos, "-o", out))
    assert sorted(current(out)) == ALL


def test_rows_of_other_options_do_not_mix_without_the_manifest(photos, tmp_path):
    succeed(*job(photos, "-o", tmp_path / "out"))
    (tmp_path / "out/manifest.jsonl").unlink()
    assert "background" in refusal(*job(photos, "-o", tmp_path / "out", "--background", "black"))
    assert "3 encoded" in succeed(*job(photos, "-o", tmp_path / "out"))


def test_a_recordings_rows_are_stored_with_their_seconds(tmp_path):
    path = write_wav(tmp_path / "a.wav", speech(40 * 16000))
    succeed(*job(path, "-o", f"{tmp_path}/out/", model=model_of("music-flamingo")))
    (line,) = manifest_of(tmp_path / "out")
    assert line["seconds"] == 40
    assert line["windows"] == [
        {"seconds": [0, 30], "rows": 750},
        {"seconds": [30, 40], "rows": 250},
    ]


def test_a_failure_fails_the_run_again_once_its_file_has_changed(photos, tmp_path):
    words = job(photos, "-o", tmp_path / "out")
    for length in (9000, 9001):
        (photos / "cut.jpg").write_bytes(PHOTO.read_bytes()[:length])
        assert [run(*words).returncode for _ in range(2)] == [1, 0]


def test_a_failure_is_tried_again_under_other_limits(photos, tmp_path):
    assert "2 failed" in run(*job(photos, "-o", tmp_path / "out", "--max-pixels", 9000)).stdout
    assert "2 encoded" in succeed(*job(photos, "-o", tmp_path / "out"))


@pytest.mark.parametrize("family", ["gemma4-unified-audio", "whisper"])
def test_one_absurd_sample_fails_its_recording_alone(family, tmp_path):
    (tmp_path / "in").mkdir()
    samples = (speech() / 32768).astype("<f4")
    samples[100] = 1e30
    (tmp_path / "raw").write_bytes(samples.tobytes())
    source = ["-f", "f32le", "-ar", 16000, "-i", tmp_path / "raw"]
    ffmpeg(*source, "-c:a", "pcm_f32le", tmp_path / "in/a.wav")
    shutil.copy(SPEECH, tmp_path / "in/b.wav")
    result = run(*job(tmp_path / "in", "-o", tmp_path / "out", model=model_of(family)))
    assert "1 encoded" in result.stdout and "1 failed" in result.stdout
    assert "a.wav: one of its samples is 1e+30" in result.stderr


@pytest.mark.parametrize(
    "change",
    [
        {"width": 0},
        {"rows": -1},
        {"rows": 2**62, "width": 2**62},
        {"output": "../../elsewhere.npy"},
        {"times": "soon"},
        {"checksum": "none"},
        {"grids": "NESTED"},
    ],
    ids=str,
)
def test_a_line_that_makes_no_sense_gets_a_message(change, photos, tmp_path):
    out, model = tmp_path / "out", model_of("vit")
    words = job(photos, "-o", out, "--pool", model=model)
    succeed(*words)
    first, *rest = (json.dumps(line) + "\n" for line in manifest_of(out))
    damaged = json.dumps(json.loads(first) | change).replace('"NESTED"', "[" * 10**5 + "]" * 10**5)
    (out / "manifest.jsonl").write_text("".join([damaged, "\n", *rest]))
    for command in (words, ["search", out, "--like", PHOTO]):
        assert "manifest.jsonl: line 1 is damaged; remove it" in refusal(*command)
    (out / "manifest.jsonl").write_text("".join(rest))
    assert "1 encoded" in succeed(*words)


def test_settings_that_are_cut_or_another_programs(photos, tmp_path):
    out = tmp_path / "out"
    words = job(photos, "-o", out)
    succeed(*words)
    whole = (out / "job.json").read_text()
    for text in (whole[:40], '{"format_version": 2, "x": ' + "[" * 10**5 + "]" * 10**5 + "}"):
        (out / "job.json").write_text(text)
        assert "job.json is missing, invalid" in refusal(*words)
    (out / "job.json").write_text(whole.replace('"format_version": 2', '"format_version": 3'))
    assert "a later Percepta" in refusal(*words)

    shutil.rmtree(out)
    out.mkdir()
    (out / "job.json").write_text('{"mine": true}')
    assert "not Percepta's" in refusal(*words)
    (out / "job.json").write_text(whole[:40])  # A full disk could leave this of release 0.2's.
    assert "3 encoded" in succeed(*words)


def test_a_refusal_names_what_differs_and_an_unread_setting_does_not_count(photos, tmp_path):
    model = copy_checkpoint("siglip", tmp_path)
    words = job(photos, "-o", tmp_path / "out", model=model)
    succeed(*words)
    edit_json(model / "config.json", {"transformers_version": "9.0"})
    assert "3 finished before" in succeed(*words)
    edit_json(model / "preprocessor_config.json", {"image_mean": [0.25, 0.5, 0.5]})
    assert re.search(r"vision tower's processor.image_mean was .* now \[0.25", refusal(*words))


def test_a_tower_is_pinned_once_it_has_made_rows(tmp_path):
    def with_other_sound():
        return two_towers(tmp_path, lambda tensors: tensors["a.post_ln.bias"].fill(1))

    out = f"{tmp_path}/out/"
    succeed(*job(PHOTO, "-o", out, model=two_towers(tmp_path)))
    assert "1 encoded" in succeed(*job(PHOTO, SPEECH, "-o", out, model=with_other_sound()))
    message = refusal(*job(PHOTO, "-o", out, model=two_towers(tmp_path)))
    assert "another model" in message and "the audio tower's weights differ" in message


def test_of_the_language_models_table_only_the_row_that_is_used_counts(tmp_path):
    model = copy_checkpoint("pixtral", tmp_path)
    words = job(PHOTO, "-o", f"{tmp_path}/out/", model=model)
    succeed(*words)
    tensors = load_file(model / "model.safetensors")
    table = tensors["language_model.model.embed_tokens.weight"]
    rows = np.load(tmp_path / "out/photo.jpg.npy")
    is_line_break = [(row == rows).all(axis=1).any() for row in table]
    assert sum(is_line_break) == 1
    table[np.logical_not(is_line_break)] += 1
    save_file(tensors, model / "model.safetensors")
    assert "1 finished before" in succeed(*words)
    table[is_line_break] += 1
    save_file(tensors, model / "model.safetensors")
    assert "the vision tower's weights differ" in refusal(*words)


@pytest.mark.parametrize("end", ["\r", "\r\n"])
def test_a_manifest_with_other_line_ends(end, photos, tmp_path):
    words, manifest = job(photos, "-o", tmp_path / "out"), tmp_path / "out/manifest.jsonl"
    succeed(*words)
    lines = manifest.read_text().splitlines()
    manifest.write_bytes((end.join([*lines, "damaged"]) + end * 2).encode())
    assert "line 4 is damaged" in refusal(*words)
    manifest.write_bytes((end.join(lines) + end).encode())
    assert "3 finished before" in succeed(*words)
