"""The installed package, and the rules between the layers."""

import os
import re
import subprocess

import numpy as np
import pytest
from support import BUILD, PHOTO, ROOT, encode, model_of

MAY_USE = {
    "base": [],
    "formats": ["base"],
    "media": ["base"],
    "graph": ["base"],
    "backends": ["graph", "base"],
    "nn": ["graph", "formats", "base"],
    "families": ["nn", "media", "graph", "formats", "base"],
    "runtime": ["families", "backends", "nn", "media", "graph", "formats", "base"],
    "io": ["media", "base"],
    "api": ["percepta", "runtime", "io", "media", "formats", "base"],
    "cli": ["percepta"],
    "mtmd": ["percepta"],
}


def test_layers_depend_downward_only():
    for path in (ROOT / "src").rglob("*"):
        if path.suffix in (".h", ".cpp"):
            layer = path.relative_to(ROOT / "src").parts[0]
            assert set(re.findall(r'#include "(\w+)/', path.read_text())) <= {
                layer,
                *MAY_USE[layer],
            }, path


def shell(command, folder, **env):
    return subprocess.run(
        command,
        shell=True,
        cwd=folder,
        env=os.environ | env,
        stdout=subprocess.PIPE,
        text=True,
        check=True,
    ).stdout


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("prefix")
    shell('cmake --install "$BUILD" --prefix "$PWD"', folder, BUILD=str(BUILD))
    return folder


def test_the_examples_build_outside_the_tree_with_cmake(prefix, tmp_path):
    shell(
        'cmake -S "$ROOT/examples" -B . -DCMAKE_PREFIX_PATH="$PREFIX" && cmake --build .',
        tmp_path,
        ROOT=str(ROOT),
        PREFIX=str(prefix),
    )
    prompt = subprocess.check_output([tmp_path / "prompt", model_of("qwen2-vl"), PHOTO], text=True)
    assert prompt.startswith("<|vision_start|>[345 rows")


def test_the_c_example_builds_with_pkg_config(prefix, tmp_path):
    library = next(prefix.rglob("pkgconfig")).parent
    shell(
        'cc -std=c99 -Wall -Wpedantic -Werror "$ROOT/examples/encode.c" '
        "$(pkg-config --cflags --libs percepta) -o encode",
        tmp_path,
        ROOT=str(ROOT),
        PKG_CONFIG_PATH=str(library / "pkgconfig"),
    )
    subprocess.run(
        [tmp_path / "encode", model_of("llava"), PHOTO, tmp_path / "rows.npy"],
        env=os.environ | {"LD_LIBRARY_PATH": str(library)},
        check=True,
    )
    assert np.array_equal(
        np.load(tmp_path / "rows.npy"), encode(model_of("llava"), PHOTO, precision="auto")
    )


def test_the_installed_command_finds_its_library(prefix):
    assert shell("bin/percepta --version", prefix).startswith("percepta ")
