"""Gives llama-cpp-python's projectors to Percepta's ggml device.

Python runs this as it starts, if its folder is on PYTHONPATH. llama-cpp-python neither loads the
library in GGML_BACKEND_PATH nor reads MTMD_BACKEND_DEVICE, so its call that opens a projector is
wrapped to do both.
"""

import ctypes
import functools
import importlib.machinery
import importlib.util
import os
import sys
from pathlib import Path
from typing import Any

DEVICE = "Percepta"
GPU_TYPES = (1, 2)


@functools.lru_cache
def _ggml() -> Any:
    """The ggml that llama-cpp-python has loaded, with the device in it."""
    core: Any = sys.modules["llama_cpp.llama_cpp"]
    ggml = core.load_shared_library("ggml", core._base_path)
    ggml.ggml_backend_dev_by_name.restype = ggml.ggml_backend_dev_by_type.restype = ctypes.c_void_p
    ggml.ggml_backend_load(os.fsencode(os.environ["GGML_BACKEND_PATH"]))
    return ggml


def _wants_device(params: Any) -> bool:
    """A projector that would be on a GPU stays there, unless the variable names the device."""
    named = os.environ.get("MTMD_BACKEND_DEVICE")
    if named == DEVICE or not params.use_gpu:
        return True
    has_gpu = any(map(_ggml().ggml_backend_dev_by_type, GPU_TYPES))
    return not (named or getattr(params, "device", None) or has_gpu)


def _wrap(bindings: Any) -> None:
    open_projector = bindings.mtmd_init_from_file

    def open_on_device(path: bytes, model: Any, params: Any, /) -> Any:
        device = _ggml().ggml_backend_dev_by_name(DEVICE.encode())
        if not device or not _wants_device(params):
            cause = "the projector stays on its GPU" if device else "the device declined this ggml"
            print(f"percepta: the device is NOT in use: {cause}", file=sys.stderr)
            return open_projector(path, model, params)
        chosen = type(params).from_buffer_copy(params)
        chosen.use_gpu, chosen.device = True, device
        named = os.environ.get("MTMD_BACKEND_DEVICE")
        os.environ["MTMD_BACKEND_DEVICE"] = DEVICE  # An older libmtmd has no field for the device.
        try:
            return open_projector(path, model, chosen)
        finally:
            if named is None:
                del os.environ["MTMD_BACKEND_DEVICE"]
            else:
                os.environ["MTMD_BACKEND_DEVICE"] = named

    bindings.mtmd_init_from_file = open_on_device


class _Finder:
    """Wraps the bindings once they have been imported, if they ever are."""

    @staticmethod
    def find_spec(name: str, path: Any, _target: Any = None, /) -> Any:
        if name != "llama_cpp.mtmd_cpp":
            return None
        spec: Any = importlib.machinery.PathFinder.find_spec(name, path)
        if spec is not None:
            run = spec.loader.exec_module

            def run_and_wrap(module: Any) -> None:
                run(module)
                _wrap(module)

            spec.loader.exec_module = run_and_wrap
        return spec


def _run_hidden_sitecustomize() -> None:
    """Python runs only the first module of this name, and a system may have one of its own."""
    others = [folder for folder in sys.path if Path(folder) != Path(__file__).parent]
    spec: Any = importlib.machinery.PathFinder.find_spec("sitecustomize", others)
    if spec is not None:
        spec.loader.exec_module(importlib.util.module_from_spec(spec))


if "GGML_BACKEND_PATH" in os.environ:
    sys.meta_path.insert(0, _Finder())
_run_hidden_sitecustomize()
