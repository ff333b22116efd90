"""Each way of installing, then the main job from outside the checkout."""

import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
from support import BUILD, PHOTO, ROOT, encode, model_of

ENVIRONMENT = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}


def call(folder, *words):
    subprocess.run(words, cwd=folder, env=ENVIRONMENT, check=True)


def assert_does_the_job(folder, command):
    shutil.copy(model_of("llava"), folder)
    shutil.copy(PHOTO, folder)
    call(folder, command, "encode", "-m", "mmproj.gguf", "photo.jpg", "-o", "rows.npy")
    assert np.allclose(
        np.load(folder / "rows.npy"), encode(model_of("llava"), PHOTO, precision="auto"), atol=1e-4
    )
    libraries = subprocess.check_output(
        ["ldd", next(p for p in folder.rglob("bin/percepta") if p.read_bytes()[:4] == b"\x7fELF")],
        text=True,
    )
    assert str(BUILD) not in libraries


def assert_installs(folder, requirement, *options):
    call(folder, sys.executable, "-m", "venv", "env")
    call(folder, "env/bin/pip", "install", "-q", requirement, *options)
    assert_does_the_job(folder, "env/bin/percepta")
    script = (
        "import numpy, percepta\n"
        "rows = percepta.Encoder('mmproj.gguf').encode('photo.jpg')\n"
        "assert (rows == numpy.load('rows.npy')).all()"
    )
    call(folder, "env/bin/python", "-c", script)
    assert next(folder.rglob("percepta/py.typed"))


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    """Where pip keeps the wheel that it builds from a commit."""
    folder = tmp_path_factory.mktemp("git")
    commit = subprocess.check_output(["git", "rev-parse", "HEAD"], cwd=ROOT, text=True).strip()
    assert_installs(folder, f"git+{ROOT.as_uri()}@{commit}", "--cache-dir", folder / "cache")
    return folder / "cache"


def test_from_a_git_url_and_then_from_its_wheel(cache, tmp_path):
    assert_installs(tmp_path, shutil.copy(next(cache.rglob("percepta-*.whl")), tmp_path))


@pytest.mark.parametrize(("kind", "unpack"), [("TGZ", ["tar", "-xf"]), ("DEB", ["dpkg-deb", "-x"])])
def test_cpack(kind, unpack, tmp_path):
    call(tmp_path, "cpack", "--config", BUILD / "CPackConfig.cmake", "-G", kind, "-B", "made")
    package = next((tmp_path / "made").glob("percepta*"))
    shutil.rmtree(tmp_path / "made/_CPack_Packages")
    call(tmp_path, *unpack, package, *["."] * (kind == "DEB"))
    assert_does_the_job(tmp_path, next(tmp_path.rglob("bin/percepta")))
