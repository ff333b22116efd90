"""One binary of the ggml device, in unmodified builds of llama.cpp."""

import os
import re
import subprocess
import sys

import numpy as np
import pytest
from llama_programs import CONDA, LIBRARIES, MARKER
from measure import SCRATCH
from mtmd_support import (
    ON_DEVICE,
    complete,
    other_unknown_projector,
    question,
    resident_megabytes,
    unknown_projector,
)
from support import BUILD, CASES, INPUTS, PHOTO, SOUND, SPEECH, error, model_of, succeed
from workloads import write_wide_projector

DEVICE = {
    "GGML_BACKEND_PATH": str(BUILD / "libggml-percepta.so"),
    "MTMD_BACKEND_DEVICE": "Percepta",
}
PICTURE = INPUTS / "small.png"
# The newest llama.cpp cannot encode these fixtures. Most are smaller than sizes that it assumes.
REFUSED = {"gemma3n", "gemma3n-audio", "hunyuan-vl", "lfm2-audio", "minicpm-ocr", "minicpm-v4.6"}
REFUSED |= {"minicpm-v4.7", "mllama", "onyx", "parakeet", "qwen3-omni", "qwen3-omni-audio"}
REFUSED |= {"voxtral-realtime"}


class Client:
    """Runs rows_client on one projector."""

    def __init__(self, build, mmproj, folder, width=None):
        self.program = SCRATCH / build.name / "bin/rows_client"
        self.files = [mmproj, question(mmproj, folder, width=width)["language"]]
        self.output = folder / "rows"

    def command(self, *inputs, flash=False, threads=1, loads=1):
        numbers = map(str, (int(flash), threads, loads))
        return [self.program, *self.files, *numbers, self.output, *inputs]

    def run(self, *inputs, variables=None, **options):
        """Returns the rows, or None if it fails, and keeps its log and the logits."""
        done = subprocess.run(
            self.command(*inputs, **options),
            env=os.environ | (variables or {}),
            input=b"",
            capture_output=True,
        )
        self.log = done.stderr.decode(errors="replace")
        if done.returncode != 0:
            return None
        self.logits = np.fromfile(f"{self.output}.logits", np.float32)
        return np.fromfile(self.output, np.float32)

    def check(self, wanted, *inputs, tolerance=2e-2, threads=1, **variables):
        logits = self.logits
        for flash in (True, False):
            rows = self.run(*inputs, flash=flash, threads=threads, variables=DEVICE | variables)
            assert rows is not None and ON_DEVICE in self.log, self.log
            assert error(rows, wanted) < tolerance
            assert np.array_equal(self.logits, logits)


@pytest.mark.parametrize("family", [name for name in CASES if model_of(name).is_file()])
def test_every_fixture_has_llama_cpps_rows(any_llama, family, tmp_path):
    client, source = (
        Client(any_llama, model_of(family), tmp_path),
        [PICTURE, SPEECH][family in SOUND],
    )
    wanted = client.run(source)
    if wanted is None:
        assert any_llama != LIBRARIES or family in REFUSED, client.log
        pytest.skip("this llama.cpp cannot encode the fixture by itself")
    client.check(wanted, source)


@pytest.mark.parametrize(
    ("make", "width"), [(unknown_projector, 48), (other_unknown_projector, 32)]
)
def test_a_projector_that_percepta_lacks(any_llama, make, width, tmp_path):
    client = Client(any_llama, make(tmp_path), tmp_path, width)
    inputs = [PICTURE, INPUTS / "wide.png", PICTURE]
    client.check(client.run(*inputs), *inputs)
    assert "unsupported operators" not in client.log


@pytest.fixture(scope="module")
def wide(tmp_path_factory):
    return write_wide_projector(tmp_path_factory.mktemp("wide") / "wide.gguf", tile=256)


@pytest.mark.parametrize("matrices", ["f32", "bf16", "q8_0", "q4_k"])
def test_a_file_of_any_type(wide, matrices, tmp_path):
    """llama.cpp rounds the activations for a narrow file, so it is given the same values in f32."""
    succeed("quantize", wide, tmp_path / "narrow.gguf", matrices)
    succeed("convert", tmp_path / "narrow.gguf", tmp_path / "widened.gguf", "f32")
    client = Client(LIBRARIES, tmp_path / "widened.gguf", tmp_path)
    wanted = client.run(PICTURE)
    client.files[0] = tmp_path / "narrow.gguf"
    client.check(wanted, PICTURE, tolerance=2e-3, PERCEPTA_PRECISION="f32")


def test_the_precisions(wide, tmp_path):
    client, errors = Client(LIBRARIES, wide, tmp_path), {}
    exact = client.run(PICTURE, variables=DEVICE | {"PERCEPTA_PRECISION": "f32"})
    for precision in ("int16", "bf16", "int8"):
        rows = client.run(PICTURE, variables=DEVICE | {"PERCEPTA_PRECISION": precision})
        assert f"{ON_DEVICE} {precision}" in client.log
        errors[precision] = error(rows, exact)
    assert 0 < errors["int16"] < errors["bf16"] < errors["int8"] < 5e-2
    assert client.run(PICTURE, variables=DEVICE | {"PERCEPTA_PRECISION": "f8"}) is None
    assert "PERCEPTA_PRECISION is 'f8'" in client.log


@pytest.mark.parametrize("threads", [1, 3])
def test_it_takes_llama_cpps_threads(any_llama, threads, tmp_path):
    client = Client(any_llama, model_of("llava"), tmp_path)
    wanted = client.run(PICTURE, threads=threads)
    client.check(wanted, PICTURE, threads=threads, OMP_WAIT_POLICY="passive")
    assert re.search(rf"{ON_DEVICE} .* on {threads} thread", client.log)


@pytest.mark.parametrize("matrices", ["f16", "q8_0"])
def test_it_holds_one_copy_of_the_weights_and_frees_it(wide, matrices, tmp_path):
    succeed("quantize", wide, tmp_path / "a.gguf", matrices)
    command, memory = (
        Client(LIBRARIES, tmp_path / "a.gguf", tmp_path).command(PICTURE, flash=True, loads=3),
        [],
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    for variables in ({}, DEVICE):
        with subprocess.Popen(command, env=os.environ | variables, bufsize=0, **pipes) as child:
            for load in range(3):
                assert child.stdout.readline() == b"freed\n"
                if load == 2:
                    memory.append(
                        [resident_megabytes(child.pid, of) for of in ("VmHWM", "RssAnon")]
                    )
                child.stdin.write(b"\n")
    (peak_alone, left_alone), (peak, left) = memory
    weights = wide.stat().st_size / 1e6
    assert peak < peak_alone + 0.8 * weights and left < left_alone + 0.4 * weights


def test_conda_forges_server_gives_the_same_answers(tmp_path):
    model, log, replies = model_of("qwen2.5-vl"), tmp_path / "log", []
    language = question(model, tmp_path)["language"]
    for ours in (False, "either"):
        with CONDA.server(language, model, ours, log, "-t", "1") as address:
            replies.append([complete(address, f"a{MARKER}b", [p], 4) for p in (PICTURE, PHOTO)])
    for (alone, tokens), (logs, same_tokens) in zip(*replies, strict=True):
        assert error(logs, alone) < 2e-3 and tokens == same_tokens
    assert "gets Percepta's ggml device" in log.read_text() and ON_DEVICE in log.read_text()
    assert "unsupported operators" not in log.read_text()


HOST = """
#include <dlfcn.h>
void* load(const char* path) {
  void* (*start)(void) = dlsym(dlopen(path, RTLD_NOW), "ggml_backend_init");
  void* volatile registry = start();
  return registry;
}
"""
GGML = CONDA.programs.parent / "lib/libggml.so"


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ("", ""),
        (None, "it has no function ggml_log_internal"),
        ("unsigned long ggml_tensor_overhead(void) { return 400; }", "its tensor has a layout"),
        (
            "int* ggml_backend_reg_get(long i) { static int version = 4; return &version; }",
            "its interface has version 4",
        ),
        (  # ggml has moved this function without raising its version.
            "int ggml_backend_graph_compute_async(int (**table)(void)) { return table[11](); }",
            "its table of a back end has a layout",
        ),
    ],
)
def test_it_declines_a_ggml_that_it_does_not_know(code, cause, tmp_path):
    """The host is a library that hides one of ggml's functions with its own, or has no ggml."""
    ggml = [] if code is None else ["-Wl,--no-as-needed", GGML, f"-Wl,-rpath,{GGML.parent}"]
    command = ["cc", "-shared", "-fPIC", "-o", tmp_path / "host.so", *ggml, "-x", "c", "-"]
    subprocess.run(command, input=HOST + (code or ""), text=True, check=True)
    script = "import ctypes as c, sys; f = c.CDLL(sys.argv[1]).load; f.restype = c.c_void_p;"
    script += "print(f(sys.argv[2].encode()) is not None)"
    words = [sys.executable, "-c", script, tmp_path / "host.so", DEVICE["GGML_BACKEND_PATH"]]
    done = subprocess.run(words, capture_output=True, text=True, check=True)
    assert done.stdout == f"{not cause}\n"
    assert (f"declines this ggml, since {cause}" in done.stderr) == bool(cause), done.stderr
