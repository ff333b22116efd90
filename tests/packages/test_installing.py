"""The packages in dist/, on a Debian that has no compiler and none of their libraries."""

import json
import os
import platform
import re
import shutil
import subprocess
import sys
import tarfile
import time
import zipfile
from pathlib import Path

import numpy as np
import pytest
from llama_programs import CONDA, LIBRARIES, MARKER, OLDER, serving
from mtmd_support import ON_DEVICE, OURS, complete, question, result_of
from packaging.metadata import Metadata
from support import PHOTO, ROOT, encode, error, inspect, model_of
from workloads import write_language_model

DIST = ROOT / "dist"
WHEELS = sorted(DIST.glob("*.whl"))
(ARCHIVE,) = DIST.glob("*.tar.gz")
JOBS = {"photo.heic": "vit", "speech.mp3": "whisper", "clip.mp4": "vit"}
HAS_CUDA = platform.machine() == "x86_64"
needs_cuda = pytest.mark.skipif(not HAS_CUDA, reason="only the packages for x86-64 have CUDA")


def inside(root, script):
    """With /proc, from which the loader learns where a program is."""
    command = ["unshare", f"--mount-proc={root}/proc", "chroot", root, "sh", "-ec"]
    subprocess.run(
        [*command, f"cd /root; {script}"], env={"PATH": "/usr/sbin:/usr/bin"}, check=True
    )


def assert_encodes(root, command, began):
    for name, family in (JOBS | {"ios18.heic": "vit", "scan.pdf": "vit"}).items():
        inside(root, f"{command} encode -m {family} {name} --precision f32 -o {name}.npy")
    print(f"\n{time.monotonic() - began:.1f} s from starting to install {command}")
    for name, family in JOBS.items():
        wanted = encode(model_of(family), root / "root" / name)
        # Decoders of other versions round differently.
        assert error(np.load(root / f"root/{name}.npy"), wanted) < 5e-3, name


def assert_does_without_a_driver(root: Path, command: str) -> None:
    """Only a command that has the CUDA back end can name the driver as what is missing."""
    home = root / "root"
    inside(root, f"{command} devices --json >devices; {command} inspect vit --json >inspected")
    listed = json.loads((home / "devices").read_text())
    assert [device["device"] for device in listed] == ["cpu", "reference"]
    assert json.loads((home / "inspected").read_text())["device"] == "cpu"
    inside(root, f"{command} encode -m vit photo.heic --device cuda 2>refusal || test $? = 2")
    cause = "no working NVIDIA driver for CUDA 13" if HAS_CUDA else "this machine lacks it"
    assert cause in (home / "refusal").read_text()


def dynamic_entries(binary: Path, kind: str) -> list[str]:
    listed = subprocess.check_output(["objdump", "-p", binary], text=True)
    return re.findall(rf"(?m)^\s+(?:{kind})\s+(\S+)", listed)


def assert_serves_llama_cpp(command, folder):
    """The newest build gets the libmtmd, and the older ones the device."""
    asked = question(model_of("llava"), folder, PHOTO)
    for build in (*OLDER, LIBRARIES):
        ours = result_of(build, "rows_in_any_version", launcher=[command, "with"], **asked)
        assert (OURS if build == LIBRARIES else ON_DEVICE) in ours["log"], ours["log"]
        theirs = result_of(build, "rows_in_any_version", ours=False, **asked)["rows"]
        wanted = encode(model_of("llava"), PHOTO) if build == LIBRARIES else theirs
        assert error(ours["rows"], wanted) < 2e-2


def test_two_commands_give_conda_forges_server_the_device(bare_debian):
    home = bare_debian / "root/llama"
    home.mkdir()
    shutil.copy(ARCHIVE, home)
    subprocess.run(["cp", "-a", CONDA.programs.parent, home / "conda"], check=True)
    mmproj = shutil.copy(model_of("qwen2.5-vl"), home / "mmproj.gguf")
    write_language_model(home / "model.gguf", inspect(mmproj)["picture"]["width"])
    inside(bare_debian, "cd llama; tar -xf percepta-*.tar.gz --strip-components=1")
    rooted = ["unshare", f"--mount-proc={bare_debian}/proc", "chroot", bare_debian, "env", "-C"]
    replies = []
    for launcher in ([], ["bin/percepta", "with"]):
        server = [*rooted, "/root/llama", *launcher, "conda/bin/llama-server"]
        command = [*server, "-m", "model.gguf", "--mmproj", "mmproj.gguf"]
        with serving(command, CONDA.environment(), home / "log") as address:
            began = time.monotonic()
            replies.append(complete(address, f"a{MARKER}b", [PHOTO], 4))
            print(
                f"\n{time.monotonic() - began:.2f} s for an answer from {[*launcher, server[-1]]}"
            )
    assert ON_DEVICE in (home / "log").read_text()
    assert error(replies[1][0], replies[0][0]) < 2e-3 and replies[0][1] == replies[1][1]


def test_the_device_needs_only_the_c_library(tmp_path):
    subprocess.run(["tar", "-C", tmp_path, "--strip-components=1", "-xf", ARCHIVE], check=True)
    listed = subprocess.check_output(["objdump", "-p", tmp_path / "lib/libggml-percepta.so"])
    needed = re.findall(r"NEEDED\s+(\S+?)\.so", listed.decode())
    assert all(re.fullmatch("lib(c|m|dl|pthread)|ld-linux.*", name) for name in needed), needed


def test_the_archive(bare_debian):
    shutil.copy(ARCHIVE, bare_debian / "root")
    began = time.monotonic()
    inside(bare_debian, "tar -xf percepta-*.tar.gz; mv percepta-*/ 'any name'")
    assert_encodes(bare_debian, "'any name/bin/percepta'", began)
    assert_does_without_a_driver(bare_debian, "'any name/bin/percepta'")


def test_the_wheel(debian_with_python):
    root = debian_with_python
    (wheel,) = DIST.glob("*-cp311-*.whl")
    began = time.monotonic()
    # Fetched out here, where pip knows this machine's index.
    fetch = [
        "download",
        "-q",
        "--python-version=3.11",
        "--only-binary=:all:",
        "-d",
        root / "wheels",
    ]
    subprocess.run([sys.executable, "-m", "pip", *fetch, wheel], check=True)
    inside(root, "python3 -m venv env; env/bin/pip install -q --no-index -f /wheels percepta")
    assert_encodes(root, "env/bin/percepta", began)
    assert_does_without_a_driver(root, "env/bin/percepta")
    script = (
        "import numpy, percepta;"
        "rows = percepta.Encoder('vit', precision='f32').encode('photo.heic');"
        "assert (rows == numpy.load('photo.heic.npy')).all()"
    )
    inside(root, f'env/bin/python -c "{script}"')


@pytest.mark.parametrize("wheel", WHEELS, ids=lambda wheel: wheel.name.split("-")[2])
def test_each_wheel_is_manylinux_and_works_in_its_python(wheel, tmp_path):
    # The libmtmd is left out, since it needs the libraries of the llama.cpp that loads it.
    tools = ROOT / "build/dist/tools/bin"
    subprocess.run([tools / "wheel", "unpack", "-d", tmp_path / "audit", wheel], check=True)
    (tree,) = (tmp_path / "audit").iterdir()
    shutil.rmtree(tree / "percepta/lib/percepta-llama")
    subprocess.run([tools / "wheel", "pack", "-d", tmp_path / "audit", tree], check=True)
    audit = [tools / "auditwheel", "show", tmp_path / "audit" / wheel.name]
    said = " ".join(subprocess.check_output(audit, text=True).split())
    assert int(re.search(r'platform tag: "manylinux_2_(\d+)', said)[1]) <= 28
    minor = wheel.name.split("-")[2].removeprefix("cp3")
    python = ROOT / "build/dist" / ("tools" if minor == "12" else f"python3.{minor}") / "bin/python"
    subprocess.run([python, "-m", "pip", "install", "-q", "--target", tmp_path, wheel], check=True)
    script = (
        "import sys, numpy, percepta;"
        "numpy.save('a', percepta.Encoder(sys.argv[1]).encode(sys.argv[2]))"
    )
    subprocess.run([python, "-c", script, model_of("vit"), PHOTO], cwd=tmp_path, check=True)
    assert error(np.load(tmp_path / "a.npy"), encode(model_of("vit"), PHOTO)) < 2e-2
    assert_serves_llama_cpp(tmp_path / "percepta/bin/percepta", tmp_path)


def test_the_packages_are_small_and_list_what_they_bundle():
    assert len(WHEELS) == 2
    for package in (*WHEELS, ARCHIVE):
        assert package.stat().st_size < 80e6
    for wheel in map(zipfile.Path, WHEELS):
        folder = wheel / "percepta/share/doc/percepta"
        page = (folder / "THIRD-PARTY.md").read_text()
        names = re.findall(r"(?m)^\| (\S+) \| \d", page)
        assert {"FFmpeg", "libheif", "GLib", "openssl"} <= set(names)
        assert ("cuda-cudart" in names) == HAS_CUDA
        assert all((folder / "licenses" / name).exists() for name in names)
        library = (wheel / "percepta/lib/libpercepta.so").read_bytes()
        assert b"--enable-gpl" not in library and b"x265_encoder_open" not in library


@pytest.mark.parametrize("wheel", WHEELS, ids=lambda wheel: wheel.name.split("-")[2])
def test_a_wheel_declares_its_libraries_licences_and_the_lgpls_sources_are_offered(wheel):
    (info,) = (path for path in zipfile.Path(wheel).iterdir() if path.name.endswith(".dist-info"))
    metadata = Metadata.from_email((info / "METADATA").read_text())
    assert all((info / "licenses" / file).is_file() for file in metadata.license_files)
    page = (info / "licenses/THIRD-PARTY.md").read_text()
    libraries = re.findall(r"(?m)^\| (\S+) \| (\d\S*) \| (.*?) \|", page)
    declared = set(re.split(r"[ ()]+", metadata.license_expression))
    assert all(set(licence.split()) <= declared for _, _, licence in libraries)

    with tarfile.open(next(DIST.glob("*-library-sources.tar"))) as sources:
        offered = " ".join(sources.getnames()).lower()
    under_lgpl = {name.lower(): version for name, version, terms in libraries if "LGPL" in terms}
    assert {"ffmpeg", "glib", "libexif", "libvips"} <= under_lgpl.keys()
    for name, version in under_lgpl.items():
        assert re.search(rf"{name.removeprefix('lib')}[\d.]*_{version}\.orig", offered), name


@pytest.mark.parametrize("package", [*WHEELS, ARCHIVE], ids=lambda package: package.name)
def test_no_binary_needs_nvidias_libraries_or_the_builds_folders(
    package: Path, tmp_path: Path
) -> None:
    shutil.unpack_archive(package, tmp_path, "zip" if package in WHEELS else "gztar")
    binaries = [*tmp_path.rglob("*.so*"), *tmp_path.rglob("bin/percepta")]
    assert len(binaries) > 3
    for binary in binaries:
        names = [binary.name, *dynamic_entries(binary, "NEEDED")]
        assert not [name for name in names if re.match("lib(cuda|cublas|nv)", name)], binary
        for paths in dynamic_entries(binary, "RPATH|RUNPATH"):
            assert all(path.startswith("$ORIGIN") for path in paths.split(":")), binary
        assert b"build/dist/cuda" not in binary.read_bytes(), binary


@needs_cuda
def test_the_wheel_finds_the_cublas_that_its_extra_installs(tmp_path: Path) -> None:
    tools = ROOT / "build/dist/tools/bin"
    (wheel,) = DIST.glob("*-abi3-*.whl")
    install = ["install", "-q", "--target", tmp_path, f"{wheel}[cuda]"]
    subprocess.run([tools / "python", "-m", "pip", *install], check=True)
    # The back end opens cuBLASLt only once it has found a GPU. The loader searches the same folders
    # for a library that is needed, so this copy is made to need it.
    library = tmp_path / "percepta/lib/libpercepta.so"
    (name,) = set(re.findall(rb"libcublasLt\.so\.\d+", library.read_bytes()))
    subprocess.run([tools / "patchelf", "--add-needed", name, library], check=True)
    listed = subprocess.check_output(["ldd", library], text=True)
    (found,) = re.findall(r"libcublasLt\S+ => (\S+)", listed)
    assert Path(found).resolve().is_relative_to(tmp_path / "nvidia"), listed


def test_programs_build_against_the_archive(tmp_path):
    subprocess.run(["tar", "-C", tmp_path, "--strip-components=1", "-xf", ARCHIVE], check=True)
    script = """cmake -S "$0/examples" -B built -DCMAKE_PREFIX_PATH="$PWD" && cmake --build built
        cc "$0/examples/encode.c" $(pkg-config --cflags --libs percepta) -Wl,-rpath,"$PWD/lib"
        built/prompt "$1" "$2" && ./a.out "$1" "$2" rows.npy"""
    subprocess.run(
        ["sh", "-ec", script, ROOT, model_of("llava"), PHOTO],
        cwd=tmp_path,
        env=os.environ | {"PKG_CONFIG_PATH": "lib/pkgconfig"},
        check=True,
    )
    assert error(np.load(tmp_path / "rows.npy"), encode(model_of("llava"), PHOTO)) < 2e-2
    assert_serves_llama_cpp(tmp_path / "bin/percepta", tmp_path)
