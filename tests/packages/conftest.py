import shutil
import subprocess

import pytest
from PIL import Image
from support import AWKWARD, INPUTS, PHOTO, SPEECH, ffmpeg, model_of


def bootstrap(root, *options):
    subprocess.run(["debootstrap", "--variant=minbase", *options, "bookworm", root], check=True)
    assert not list(root.glob("usr/bin/*cc")) and not list(root.glob("usr/lib/*/libglib*"))
    home = root / "root"
    for family in ("vit", "whisper"):
        shutil.copytree(model_of(family), home / family)
    shutil.copy(INPUTS / "photo.heic", home)
    shutil.copy(AWKWARD / "gain-map-shared.heic", home / "ios18.heic")
    Image.open(PHOTO).save(home / "scan.pdf")
    ffmpeg("-i", SPEECH, home / "speech.mp3")
    ffmpeg("-i", INPUTS / "clip-224x224.mkv", "-c:v", "libx264", home / "clip.mp4")
    return root


@pytest.fixture(scope="session")
def bare_debian(tmp_path_factory):
    return bootstrap(tmp_path_factory.mktemp("bare"))


@pytest.fixture(scope="session")
def debian_with_python(tmp_path_factory):
    return bootstrap(tmp_path_factory.mktemp("python"), "--include=python3-venv")
