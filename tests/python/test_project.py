"""The installed package, and the rules between the layers."""

import os
import re
import subprocess

import numpy as np
import pytest
from support import BUILD, PHOTO, ROOT, encode, model_of

# What a layer includes may in turn include only what the layer itself may.
MAY_USE = {
    "os": [],
    "base": [],
    "formats": ["base"],
    "media": ["base"],
    "graph": ["base"],
    "backends": ["graph", "base"],
    "nn": ["graph", "formats", "base"],
    "tokenizers": ["formats", "base"],
    "families": ["nn", "media", "tokenizers", "graph", "formats", "base"],
    "io": ["media", "base"],
    "store": ["formats", "io", "media", "base"],
    "describe": ["percepta"],
    "server": ["describe", "percepta"],
    "launcher": ["percepta"],
    "ggml_device": ["backends", "graph", "formats", "base"],
    "cli": ["server", "launcher", "describe", "percepta"],
    "mtmd": ["percepta"],
    "percepta": [],
}
MAY_USE["runtime"] = ["families", "backends", *MAY_USE["families"]]
MAY_USE["frontends"] = ["percepta", "io", "runtime", *MAY_USE["runtime"]]
MAY_USE["api"] = ["store", "frontends", *MAY_USE["frontends"]]
for layer in MAY_USE.keys() - {"percepta", "mtmd"}:
    MAY_USE[layer].append("os")
# These headers need no library.
FOR_EVERY_LAYER = {f"base/{name}.h" for name in ("bytes", "gate", "numbers", "stopwatch", "text")}
SOURCES = {
    path.relative_to(root).as_posix(): path
    for root in (ROOT / "src", ROOT / "include")
    for path in root.rglob("*")
    if path.suffix in (".h", ".hpp", ".cpp", ".cu", ".cuh")
}


def reached_from(name, reached):
    """All of the project's files that this one includes, directly or not."""
    for quote, included in re.findall(r'#\s*include\s*(["<])(.*?)[">]', SOURCES[name].read_text()):
        assert quote == "<" or included in SOURCES or included.startswith("hwy/"), (name, included)
        if included in SOURCES and included not in reached:
            reached.add(included)
            reached_from(included, reached)
    return reached


def test_layers_depend_downward_only():
    for name in SOURCES:
        layer = name.split("/")[0]
        for included in reached_from(name, set()) - FOR_EVERY_LAYER:
            assert included.split("/")[0] in [layer, *MAY_USE[layer]], (name, included)


def test_only_the_list_of_devices_knows_a_back_end_and_only_families_a_family():
    for name in SOURCES:
        for included in reached_from(name, set()):
            if backend := re.match(r"backends/\w+/", included):
                assert (
                    name.startswith(backend[0])
                    or name == "runtime/device.cpp"
                    or (name.startswith("ggml_device/") and backend[0] == "backends/cpu/")
                ), (name, included)
            if re.match(r"families/\w+/", included):
                assert re.match(r"families/\w+/", name), (name, included)


def test_only_one_layer_knows_which_system_it_is_on():
    particular = re.compile(r'__linux__|__APPLE__|_WIN32|"/proc/|"/sys/|<linux/|<windows')
    posix = re.compile(r"#include <(unistd|fcntl|pthread|sched|dlfcn|sys/\w+)\.h>")
    for name, path in SOURCES.items():
        if not name.startswith(("os/", "percepta/")):
            assert not particular.search(path.read_text()), name
        if not name.startswith(("os/", "cli/", "server/", "launcher/", "mtmd/", "backends/cuda/")):
            assert not posix.search(path.read_text()), name


def anchors_of(page):
    headings = re.findall(r"(?m)^#+ (.*)", page.read_text())
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_the_manuals_links_lead_somewhere():
    for page in (*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")):
        for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists() and (not anchor or anchor in anchors_of(target)), (page, anchor)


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
