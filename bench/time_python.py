"""Times a workload's tower in PyTorch, OpenVINO or ONNX Runtime, and prints JSON.

They start from ready pixels and, but for Qwen2.5-VL, leave the projector out, in their favour.
"""

import argparse
import json
import os
import resource
import statistics
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from measure import kept, milliseconds
from torch_towers import Tower
from workloads import WORKLOADS, Workload

Run = Callable[[], object]


def in_pytorch(workload: Workload, precision: str, threads: int, _folder: Path) -> Run:
    torch.set_num_threads(threads)
    dtype = torch.bfloat16 if precision == "bf16" else torch.float32
    tower = Tower(workload).to(dtype)
    if precision == "int8":
        torch.ao.quantization.quantize_dynamic(tower, {torch.nn.Linear}, inplace=True)
    pixels = torch.randn(tower.input_shape, dtype=dtype)
    run: Run = torch.inference_mode()(lambda: tower(pixels))
    return run


def exported(workload: Workload, folder: Path) -> Path:
    def write(path: Path) -> None:
        tower = Tower(workload)
        torch.onnx.export(tower, (torch.randn(tower.input_shape),), path, verbose=False)

    return kept(folder / f"{workload.name}-onnx/tower.onnx", write)


def random_input(shape: list[int]) -> Any:
    return np.random.default_rng(0).standard_normal(shape, dtype=np.float32)


def in_onnxruntime(workload: Workload, precision: str, threads: int, folder: Path) -> Run:
    import onnxruntime
    from onnxruntime.quantization import quantize_dynamic

    path = wide = exported(workload, folder)
    if precision == "int8":
        path = kept(
            folder / f"{workload.name}-onnx-int8/tower.onnx",
            lambda to: quantize_dynamic(wide, to, ["MatMul"], per_channel=True),
        )
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
    feed = {port.name: random_input(port.shape) for port in session.get_inputs()}
    return lambda: session.run(None, feed)


def in_openvino(workload: Workload, precision: str, threads: int, folder: Path) -> Run:
    os.environ["CI"] = "true"  # Turns their telemetry off.
    import nncf
    import openvino

    def write(path: Path) -> None:
        model = openvino.convert_model(exported(workload, folder))
        if precision == "int8":
            samples = nncf.Dataset([random_input(list(model.input().shape))])
            # Only speed counts here, so the steps that mend its accuracy are left out.
            plain = nncf.AdvancedQuantizationParameters(
                disable_bias_correction=True,
                smooth_quant_alphas=nncf.AdvancedSmoothQuantParameters(matmul=-1),
            )
            kind = nncf.ModelType.TRANSFORMER
            model = nncf.quantize(model, samples, model_type=kind, advanced_parameters=plain)
        openvino.save_model(model, path)

    suffix = "-int8" if precision == "int8" else ""
    path = kept(folder / f"{workload.name}-openvino{suffix}/tower.xml", write)
    settings = {"PERFORMANCE_HINT": "LATENCY", "INFERENCE_NUM_THREADS": threads}
    if precision != "int8":
        settings["INFERENCE_PRECISION_HINT"] = precision
    compiled = openvino.Core().compile_model(path, "CPU", settings)
    feed = random_input(list(compiled.input().shape))
    return lambda: compiled(feed, share_outputs=True)


RUNTIMES = {"PyTorch": in_pytorch, "OpenVINO": in_openvino, "ONNX Runtime": in_onnxruntime}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runtime", choices=RUNTIMES)
    parser.add_argument("workload", choices=WORKLOADS)
    parser.add_argument("precision", choices=["f32", "bf16", "int8"])
    parser.add_argument("folder", type=Path, help="where converted models are kept")
    for name in ("threads", "warm_ups", "runs"):
        parser.add_argument(name, type=int)
    given = parser.parse_args()
    workload = WORKLOADS[given.workload]
    run = RUNTIMES[given.runtime](workload, given.precision, given.threads, given.folder)
    times = [milliseconds(run) for _ in range(given.warm_ups + given.runs)][given.warm_ups :]
    memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6
    print(json.dumps({"encode_ms": statistics.median(times), "peak_rss_mb": memory}))


if __name__ == "__main__":
    main()
