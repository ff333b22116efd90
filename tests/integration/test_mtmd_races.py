"""Percepta's libmtmd, device and runtime under ThreadSanitizer, for `make test-mtmd-tsan`."""

import os
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from llama_programs import MARKER, NEWEST
from mtmd_support import ON_DEVICE, OURS, altered, complete, question
from support import FIXTURES, INPUTS, PHOTO

pytestmark = pytest.mark.skipif("LLAMA_SANITIZED" not in os.environ, reason="it needs that build")
SWAP = Path(os.environ.get("LLAMA_SANITIZED", "")).resolve() / "mtmd-peer"
FILES = [PHOTO, INPUTS / "clip-224x224.mkv", INPUTS / "tall.png", INPUTS / "small.png"]
SUPPRESSIONS = Path(__file__).with_name("tsan-suppressions.txt")
VARIABLES = {
    "TSAN_OPTIONS": f"ignore_noninstrumented_modules=1 suppressions={SUPPRESSIONS}",
    "LD_LIBRARY_PATH": str(SWAP),
}


def test_threads_of_one_program(tmp_path):
    model = FIXTURES / "video/qwen3-vl/mmproj.gguf"
    command = [SWAP / "parallel_client", question(model, tmp_path)["language"], model, *FILES]
    done = subprocess.run(command, env=os.environ | VARIABLES, capture_output=True, text=True)
    assert done.returncode == 0 and "ThreadSanitizer" not in done.stderr, done.stderr


@pytest.mark.parametrize("way", ["libmtmd", "device"])
def test_four_slots_of_the_server(way, tmp_path):
    """With the libmtmd, LLaVA's clip goes to llama.cpp's own library meanwhile."""
    model, log = altered("llava", tmp_path), tmp_path / "log"
    runtime = ["clang-22", "-print-file-name=libclang_rt.tsan-x86_64.so"]
    variables = VARIABLES | {"LD_PRELOAD": subprocess.check_output(runtime, text=True).strip()}
    if way == "device":
        variables |= {"LD_LIBRARY_PATH": "", "MTMD_BACKEND_DEVICE": "Percepta"}
        variables["GGML_BACKEND_PATH"] = str(SWAP.parent / "libggml-percepta.so")
    language, options = question(model, tmp_path)["language"], ["--parallel", "4", "-lv", "4"]
    with (
        NEWEST.server(language, model, False, log, *options, **variables) as address,
        ThreadPoolExecutor(4) as pool,
    ):
        list(pool.map(lambda path: complete(address, f"a{MARKER}b", [path], 4), FILES * 2))
    assert (ON_DEVICE if way == "device" else OURS) in log.read_text()
    assert "ThreadSanitizer" not in log.read_text()
