"""The cross-built devices in dist/, each in a llama.cpp that this folder's project has built for
its system in build/bench. Where that is not this machine's, Wine or qemu runs it."""

import os
import platform
import shutil
import subprocess
import sys
import zipfile

import numpy as np
import pytest
from measure import FIXTURES, ROOT, SCRATCH
from workloads import write_language_model, write_wide_projector

HERE = {
    ("win32", "AMD64"): "windows-x86_64",
    ("linux", "aarch64"): "linux-aarch64",
    ("darwin", "arm64"): "macos-arm64",
}.get((sys.platform, platform.machine()))
ARM = "/usr/aarch64-linux-gnu"
EMULATORS = {
    "windows-x86_64": ["wine"],
    # The C library must be the one that goes with the loader, and a machine may have two.
    "linux-aarch64": ["qemu-aarch64", "-L", ARM, "-E", f"LD_LIBRARY_PATH={ARM}/lib"],
}
MINGW = "/usr/lib/gcc/x86_64-w64-mingw32/12-posix;/usr/x86_64-w64-mingw32/lib"


@pytest.fixture(scope="module", params=[HERE] if HERE else EMULATORS)
def rows_on(request, tmp_path_factory):
    """Gives a projector's rows, the language model's logits and the log."""
    system, folder = request.param, tmp_path_factory.mktemp("device")
    (package,) = ROOT.glob(f"dist/ggml-percepta-*-{system}.zip")
    zipfile.ZipFile(package).extractall(folder)
    (library,) = folder.glob("*/libggml-percepta.*")
    assert library.name in (library.parent / "README.txt").read_text()
    client = shutil.which("rows_client", path=SCRATCH / system / "bin") or (
        SCRATCH / system / "bin/rows_client.exe"
    )
    wine = {"WINEPREFIX": str(folder / "wine"), "WINEPATH": MINGW, "WINEDEBUG": "-all"}

    def run(mmproj, width, source, flash, **variables):
        if variables:
            variables |= {"GGML_BACKEND_PATH": str(library), "MTMD_BACKEND_DEVICE": "Percepta"}
        language, output = write_language_model(folder / "language.gguf", width), folder / "rows"
        words = [client, mmproj, language, str(int(flash)), "2", "1", output, source]
        done = subprocess.run(
            [*([] if HERE else EMULATORS[system]), *words],
            env=os.environ | wine | variables,
            input="",
            capture_output=True,
            text=True,
            errors="replace",
        )
        assert done.returncode == 0, done.stderr
        return *(np.fromfile(f"{output}{end}", np.float32) for end in ("", ".logits")), done.stderr

    return run


def check(rows_on, arguments, tolerances):
    wanted, logits, _ = rows_on(*arguments, flash=False)
    for index, (precision, tolerance) in enumerate(tolerances):
        rows, same_logits, log = rows_on(*arguments, index % 2 == 0, PERCEPTA_PRECISION=precision)
        assert "the device encodes in" in log and "on 2 threads" in log
        assert np.linalg.norm(rows - wanted) < tolerance * np.linalg.norm(wanted)
        assert np.array_equal(same_logits, logits)


@pytest.mark.parametrize(
    ("family", "source"),
    [("llava", "small.png"), ("qwen2.5-vl", "small.png"), ("gemma4-audio", "speech.wav")],
)
def test_a_fixture_has_llama_cpps_rows(rows_on, family, source):
    width = np.load(next((FIXTURES / family).glob("**/*.npy"))).shape[1]
    arguments = FIXTURES / family / "mmproj.gguf", width, FIXTURES / "inputs" / source
    check(rows_on, arguments, [("auto", 2e-2), ("f32", 2e-3)])


def test_every_precision_on_weights_whose_pages_are_given_back(rows_on, tmp_path):
    arguments = (
        write_wide_projector(tmp_path / "wide.gguf", 128),
        576,
        FIXTURES / "inputs/small.png",
    )
    check(rows_on, arguments, [("f32", 2e-3), ("int16", 2e-3), ("bf16", 2e-2), ("int8", 5e-2)])
