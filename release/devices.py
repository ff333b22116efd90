"""Cross-builds the ggml device for the systems that have no other package, and zips each."""

import argparse
import re
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
LIBRARY = "libggml-percepta"
FOR_A_SHELL = (
    "    export GGML_BACKEND_PATH=/path/to/{file}\n    export MTMD_BACKEND_DEVICE=Percepta"
)


@dataclass(frozen=True)
class System:
    name: str
    in_words: str
    cmake_name: str
    zig_target: str
    testing: str
    suffix: str = ".so"
    commands: str = FOR_A_SHELL


SYSTEMS = [
    System(
        "windows-x86_64",
        "Windows on x86-64",
        "Windows",
        "x86_64-windows-gnu",
        "This build has been run under Wine, and not yet on Windows itself.",
        ".dll",
        '    $env:GGML_BACKEND_PATH = "C:\\path\\to\\{file}"\n'
        '    $env:MTMD_BACKEND_DEVICE = "Percepta"',
    ),
    System(
        "linux-aarch64",
        "Linux on Arm",
        "Linux",
        "aarch64-linux-gnu.2.28",
        "This build has been run under qemu, and not yet on a real Arm machine.",
    ),
    System(
        "macos-arm64",
        "macOS on Arm",
        "Darwin",
        "aarch64-macos.13.0",
        "This build has never been run. Metal is probably faster, so it is for those who need the\n"
        "GPU's memory. If a browser fetched it, run: xattr -d com.apple.quarantine *.so",
    ),
]


def build(system: System, work: Path) -> Path:
    folder = work / f"device-{system.name}"
    settings = {
        "PERCEPTA_DEVICE_ONLY": "ON",
        "CMAKE_SYSTEM_NAME": system.cmake_name,
        "CMAKE_SYSTEM_PROCESSOR": system.name.split("-")[1],
        "CMAKE_TOOLCHAIN_FILE": ROOT / "release/device/zig.cmake",
        "CMAKE_PROJECT_INCLUDE": ROOT / "tests/cross/headers.cmake",
        "HEADERS_FROM": work / "prefix/include",
        "ZIG": work / "zig/ziglang/zig",
        "ZIG_TARGET": system.zig_target,
    }
    # conda's flags are for this machine.
    cmake = ["env", "-uCFLAGS", "-uCXXFLAGS", "-uCPPFLAGS", "-uLDFLAGS", "cmake"]
    defines = [f"-D{name}={value}" for name, value in settings.items()]
    subprocess.run([*cmake, "-GNinja", "-S", ROOT, "-B", folder, *defines], check=True)
    subprocess.run([*cmake, "--build", folder], check=True)
    return folder / f"{LIBRARY}{system.suffix}"


def pack(system: System, library: Path, work: Path, output: Path) -> None:
    (version,) = re.findall(r"Percepta VERSION (\S+)", (ROOT / "CMakeLists.txt").read_text())
    folder = library.with_name(f"ggml-percepta-{version}-{system.name}")
    shutil.rmtree(folder, ignore_errors=True)
    for name in ("fmt", "highway"):
        shutil.copytree(work / "prefix/notices" / name, folder / "licenses" / name)
    runtime = work / "zig/ziglang/lib"
    shutil.copy(ROOT / "LICENSE", folder / "licenses/Percepta.txt")
    shutil.copy(runtime / "libcxx/LICENSE.TXT", folder / "licenses/libc++.txt")
    if system.cmake_name == "Windows":
        shutil.copy(runtime / "libc/mingw/COPYING", folder / "licenses/MinGW-w64.txt")
    for file in (library, ROOT / "src/ggml_device/sitecustomize.py"):
        shutil.copy(file, folder)
    note = (ROOT / "release/device/README.txt").read_text()
    commands = system.commands.format(file=library.name)
    (folder / "README.txt").write_text(
        note.format(system=system.in_words, commands=commands, testing=system.testing)
    )
    print(shutil.make_archive(str(output / folder.name), "zip", folder.parent, folder.name))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path, help="the folder that has prefix/ and zig/")
    parser.add_argument("output", type=Path)
    arguments = parser.parse_args()
    work = arguments.work.resolve()
    for system in SYSTEMS:
        pack(system, build(system, work), work, arguments.output.resolve())


if __name__ == "__main__":
    main()
