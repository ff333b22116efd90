"""A build without FFmpeg and libcurl."""

import shutil
import subprocess

import numpy as np
from support import (
    BUILD,
    CASES,
    FIXTURES,
    INPUTS,
    PHOTO,
    SPEECH,
    check_case,
    model_of,
    refusal,
    run,
)


def test_it_links_neither():
    headers = subprocess.check_output(["objdump", "-p", BUILD / "libpercepta.so"], text=True)
    assert "libvips" in headers and "libav" not in headers and "libcurl" not in headers


def test_pictures_give_the_references_rows():
    check_case(FIXTURES / "llava", model_of("llava"), CASES["llava"]["inputs"], "f32")


def test_the_rest_is_refused_with_the_option_that_adds_it():
    assert "PERCEPTA_FFMPEG=ON" in refusal("encode", "-m", model_of("whisper"), SPEECH)
    assert "PERCEPTA_HUB=ON" in refusal("encode", "-m", "owner/name", PHOTO, status=2)


def test_a_clip_is_skipped_in_a_folder_and_fails_alone_if_it_is_named(tmp_path):
    clip = INPUTS / "clip-224x224.mkv"
    (tmp_path / "in").mkdir()
    for path in (clip, PHOTO):
        shutil.copy(path, tmp_path / "in")
    words = ["encode", "-m", model_of("vit"), clip, "in", "--pool", "-o", "all.npy"]
    result = run(*words, cwd=tmp_path)
    assert result.returncode == 1 and "1 failed, 1 skipped" in result.stdout
    assert str(clip) in result.stderr and "PERCEPTA_FFMPEG=ON" in result.stderr
    assert len(np.load(tmp_path / "all.npy")) == 1
