"""Times ONNX Runtime or OpenVINO, with Pillow, from photographs to SigLIP's vectors.

Each thread takes a few photographs at a time through both. Loading the model is not timed.
"""

import argparse
import json
import os
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from measure import SCRATCH, kept, milliseconds
from numpy.typing import NDArray
from photos import MODEL, library, resized

Floats = NDArray[np.float32]
Model = Callable[[Floats], Floats]


def pixels_of(paths: list[Path], is_reduced: bool) -> Floats:
    pixels = np.stack([np.asarray(resized(path, is_reduced)) for path in paths])
    return np.ascontiguousarray(pixels.transpose(0, 3, 1, 2), np.float32) / np.float32(127.5) - 1


def export(path: Path) -> None:
    import torch
    import transformers

    tower = transformers.SiglipVisionModel.from_pretrained(MODEL).eval()
    whole = tower.forward
    tower.forward = lambda pixels: whole(pixels).pooler_output
    example = (torch.zeros(2, 3, 224, 224),)
    torch.onnx.export(tower, example, path, dynamic_shapes=[{0: "batch"}], verbose=False)


def exported() -> Path:
    return kept(SCRATCH / "siglip-onnx/tower.onnx", export)


def in_onnxruntime(precision: str, _threads: int, _batch: int) -> Model:
    import onnxruntime

    def quantize(to: Path) -> None:
        from onnxruntime.quantization import quantize_dynamic

        quantize_dynamic(exported(), to, ["MatMul"], per_channel=True)

    is_int8 = precision == "int8"
    path = kept(SCRATCH / "siglip-onnx-int8/tower.onnx", quantize) if is_int8 else exported()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
    return lambda pixels: session.run(None, {session.get_inputs()[0].name: pixels})[0]


def in_openvino(precision: str, threads: int, batch: int) -> Model:
    os.environ["CI"] = "true"  # Turns their telemetry off.
    import openvino

    def write(path: Path) -> None:
        import nncf

        model = openvino.convert_model(exported())
        if precision == "int8":
            samples = nncf.Dataset([pixels_of([photo], True) for photo in library(8)])
            model = nncf.quantize(model, samples, model_type=nncf.ModelType.TRANSFORMER)
        openvino.save_model(model, path, compress_to_fp16=False)

    suffix = "-int8" if precision == "int8" else ""
    core = openvino.Core()
    model = core.read_model(kept(SCRATCH / f"siglip-openvino{suffix}/tower.xml", write))
    model.reshape([batch, 3, 224, 224])
    settings: dict[str, Any] = {"NUM_STREAMS": threads, "INFERENCE_NUM_THREADS": threads}
    if precision != "int8":
        settings["INFERENCE_PRECISION_HINT"] = precision
    compiled = core.compile_model(model, "CPU", settings)
    own = threading.local()

    def run(pixels: Floats) -> Floats:
        if not hasattr(own, "request"):
            own.request = compiled.create_infer_request()
        vectors: Floats = own.request.infer(pixels)[0]
        return vectors

    return run


RUNTIMES = {"ONNX Runtime": in_onnxruntime, "OpenVINO": in_openvino}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runtime", choices=RUNTIMES)
    parser.add_argument("precision", choices=["f32", "bf16", "int8"])
    parser.add_argument("decoding", choices=["full", "reduced"])
    parser.add_argument("output", type=Path)
    for name in ("photos", "threads", "batch"):
        parser.add_argument(name, type=int)
    given = parser.parse_args()
    model = RUNTIMES[given.runtime](given.precision, given.threads, given.batch)
    paths = library(given.photos)
    batches = [paths[first : first + given.batch] for first in range(0, len(paths), given.batch)]
    with ThreadPoolExecutor(given.threads) as pool:

        def encode(batch: list[Path]) -> Floats:
            return model(pixels_of(batch, given.decoding == "reduced"))

        def encode_all() -> None:
            np.save(given.output, np.concatenate(list(pool.map(encode, batches))))

        list(pool.map(encode, batches[: given.threads]))  # They compile kernels in their first run.
        print(json.dumps({"encode_ms": milliseconds(encode_all)}))


if __name__ == "__main__":
    main()
