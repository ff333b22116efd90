"""Makes the manylinux wheels, the archive and the libraries' sources from build-wheels' wheels."""

import argparse
import importlib.resources
import json
import platform
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import notices
from packaging.licenses import canonicalize_license_expression

PLATFORM = f"manylinux_2_28_{platform.machine()}"
# manylinux takes these for granted, but a minimal system lacks them, or has them too old.
BUNDLED_TOO = ("libatomic", "libexpat", "libz.")
# NVIDIA's wheel puts cuBLASLt in this folder, which is given from that of our wheel's libpercepta.
PIP_CUBLAS = "$ORIGIN/../../nvidia/cu13/lib"


def run(*words: str | Path, cwd: Path | None = None) -> None:
    subprocess.run(words, check=True, stdout=subprocess.DEVNULL, cwd=cwd)


def repair(wheel: Path, output: Path) -> None:
    """auditwheel has no option to bundle more, so a copy of it runs with a stricter policy."""
    with tempfile.TemporaryDirectory() as scratch:
        copy = Path(scratch) / "auditwheel"
        shutil.copytree(str(importlib.resources.files("auditwheel")), copy)
        path = copy / "policy/manylinux-policy.json"
        policies = json.loads(path.read_text())
        for policy in policies:
            policy["lib_whitelist"] = [
                name for name in policy["lib_whitelist"] if not name.startswith(BUNDLED_TOO)
            ]
        path.write_text(json.dumps(policies))
        options = ["--plat", PLATFORM, "--only-plat", "--wheel-dir", str(output)]
        # The libmtmd uses those of the llama.cpp that it is loaded into.
        options += ["--exclude", "libllama.so.*", "--exclude", "libggml*.so.*"]
        run(
            sys.executable, "-m", "auditwheel", "repair", *options, wheel.resolve(), cwd=copy.parent
        )


def add_run_path(library: Path, folder: str) -> None:
    """patchelf's --add-rpath makes a RUNPATH, which the bundled libraries would not inherit."""
    paths = subprocess.check_output(["patchelf", "--print-rpath", library], text=True).strip()
    run("patchelf", "--force-rpath", "--set-rpath", f"{paths}:{folder}", library)


def unpack_repaired(wheel: Path, work: Path, scratch: Path) -> Path:
    """Unpacks the wheel with the shared libraries that it needs, under names of their own."""
    repair(wheel, scratch)
    run("wheel", "unpack", "--dest", scratch, next(scratch.glob("*.whl")))
    tree = next(path for path in scratch.iterdir() if path.is_dir())
    # auditwheel leaves the build's run path on a file that needs none of the bundled libraries.
    run("patchelf", "--remove-rpath", tree / "percepta/lib/libggml-percepta.so")
    if (work / "cuda").exists():
        add_run_path(tree / "percepta/lib/libpercepta.so", PIP_CUBLAS)
    return tree


def libraries_in(tree: Path, work: Path) -> list[notices.Library]:
    bundled = [path.name for path in (tree / "percepta.libs").iterdir()]
    bundled = [name for name in bundled if not name.startswith("libpdfium")]
    prebuilt = [*notices.from_conda(Path(sys.prefix), bundled), notices.pdfium(work / "pdfium")]
    if (work / "cuda").exists():
        prebuilt.append(notices.cuda_runtime(work / "cuda"))
    return notices.merged(notices.built_from_source(work / "prefix"), prebuilt)


def declare_licences(tree: Path, libraries: list[notices.Library]) -> None:
    """Writes the libraries' terms into the package, and into the metadata that pip shows."""
    notices.write(libraries, tree / "percepta/share/doc/percepta")
    (info,) = tree.glob("*.dist-info")
    texts = info / "licenses"
    notices.write(libraries, texts)
    files = sorted(path.relative_to(texts) for path in texts.rglob("*") if path.is_file())
    fields, description = (info / "METADATA").read_text().split("\n\n", 1)
    lines = [line for line in fields.splitlines() if not line.startswith("License")]
    expression = canonicalize_license_expression(notices.licence_expression(libraries))
    lines += [f"License-Expression: {expression}", *(f"License-File: {file}" for file in files)]
    (info / "METADATA").write_text("\n".join([*lines, "", description]))


def write_archive(tree: Path, output: Path) -> None:
    """The wheel's own binaries, laid out as `cmake --install` does."""
    folder = tree.parent / f"{tree.name}-linux-{platform.machine()}"
    for part in ("bin", "include", "lib", "share"):
        shutil.copytree(tree / "percepta" / part, folder / part)
    shutil.copytree(tree / "percepta.libs", folder / "lib/percepta")

    library = (folder / "lib/libpercepta.so").rename(folder / "lib/libpercepta.so.0")
    (folder / "lib/libpercepta.so").symlink_to(library.name)
    command = folder / "bin/percepta"
    run("patchelf", "--set-soname", library.name, library)
    run("patchelf", "--replace-needed", "libpercepta.so", library.name, command)
    run("patchelf", "--force-rpath", "--set-rpath", "$ORIGIN/percepta", library)
    run(
        "patchelf",
        "--force-rpath",
        "--set-rpath",
        "$ORIGIN/../lib:$ORIGIN/../lib/percepta",
        command,
    )
    for mtmd in folder.glob("lib/percepta-llama/libmtmd.so*"):
        run("patchelf", "--replace-needed", "libpercepta.so", library.name, mtmd)
        run("patchelf", "--force-rpath", "--set-rpath", "$ORIGIN/..:$ORIGIN/../percepta", mtmd)
    archive = output / f"{folder.name}.tar.gz"
    run("tar", "--owner=0", "--group=0", "-czf", archive, "-C", folder.parent, folder.name)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path, help="the folder that build-wheels worked in")
    parser.add_argument("output", type=Path)
    arguments = parser.parse_args()
    arguments.output.mkdir(exist_ok=True)
    for wheel in sorted(arguments.work.glob("wheels/*.whl")):
        with tempfile.TemporaryDirectory() as scratch:
            tree = unpack_repaired(wheel, arguments.work, Path(scratch))
            libraries = libraries_in(tree, arguments.work)
            declare_licences(tree, libraries)
            run("wheel", "pack", "--dest-dir", arguments.output, tree)
            if "-abi3-" in wheel.name:
                write_archive(tree, arguments.output)
                sources = arguments.output / f"{tree.name}-library-sources.tar"
                notices.write_sources(libraries, arguments.work / "downloads", sources)
    for package in sorted(arguments.output.iterdir()):
        print(f"{package}: {package.stat().st_size / 1e6:.0f} MB")


if __name__ == "__main__":
    main()
