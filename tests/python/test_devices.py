"""The families on ggml's devices."""

import json
import subprocess

import numpy as np
import pytest
from support import (
    CASES,
    FIXTURES,
    PHOTO,
    absent,
    check_case,
    encode,
    error,
    model_of,
    refusal,
    run,
    succeed,
)

PRECISIONS = {"ggml-cpu": "f32", "vulkan": "bf16", "metal": "bf16", "cann": "bf16"}


@pytest.mark.parametrize("device", PRECISIONS)
def test_rows(device):
    if device not in {entry["device"] for entry in json.loads(succeed("devices", "--json"))}:
        absent(device)
    for family, case in CASES.items():
        model, entry = case["models"][0], case["inputs"][0]
        check_case(FIXTURES / family, model, [entry], PRECISIONS[device], "--device", device)


# Shows ggml's CPU device to Percepta as a GPU.
AS_A_GPU = """
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdbool.h>
#include <string.h>

int ggml_backend_dev_type(void* device) {
  Dl_info caller;
  dladdr(__builtin_return_address(0), &caller);
  int type = ((int (*)(void*))dlsym(RTLD_NEXT, __func__))(device);
  return type == 0 && strstr(caller.dli_fname, "libpercepta") ? 1 : type;
}
"""
FIRST_BACK_END_WITHOUT_NORM = """
const char* ggml_op_desc(const void* tensor);

bool ggml_backend_supports_op(void* backend, const void* tensor) {
  static void* first;
  if (!first) first = backend;
  if (backend == first && strcmp(ggml_op_desc(tensor), "NORM") == 0) return false;
  return ((bool (*)(void*, const void*))dlsym(RTLD_NEXT, __func__))(backend, tensor);
}
"""
ONE_WRONG_RESULT = """
void ggml_backend_tensor_get(const void* tensor, float* data, size_t offset, size_t size) {
  ((void (*)(const void*, void*, size_t, size_t))dlsym(RTLD_NEXT, __func__))(
      tensor, data, offset, size);
  data[size / sizeof(float) - 1] += 1;
}
"""


def mock_gpu(fault, folder):
    if "ggml-cpu" not in succeed("devices"):
        absent("ggml-cpu")
    compiler = ["cc", "-shared", "-fPIC", "-x", "c", "-", "-o", folder / "mock.so"]
    subprocess.run(compiler, input=AS_A_GPU + fault, text=True, check=True)
    return folder / "mock.so"


def test_a_device_that_multiplies_wrongly_is_refused(tmp_path):
    mock = mock_gpu(ONE_WRONG_RESULT, tmp_path)
    words = ["encode", "-m", model_of("llava"), PHOTO, "--device", "ggml-cpu"]
    assert "multiplies matrices wrongly" in refusal(*words, status=2, env={"LD_PRELOAD": mock})


def test_an_op_that_the_device_lacks_runs_on_the_host(tmp_path):
    mock = mock_gpu(FIRST_BACK_END_WITHOUT_NORM, tmp_path)
    rows, model = tmp_path / "rows.npy", model_of("llava")
    words = ["encode", "-m", model, PHOTO, "-o", rows, "--device", "ggml-cpu", "--precision", "f32"]
    assert run(*words).stderr == ""
    result = run(*words, env={"LD_PRELOAD": mock})
    assert result.returncode == 0, result.stderr
    assert result.stderr.count("ggml's NORM at these sizes, so that runs on the host") == 1
    assert error(np.load(rows), encode(model, PHOTO)) < 1e-5
