"""Times one workload on a GPU in bf16, in turns with PyTorch, and prints JSON.

PyTorch starts from pixels on the GPU and, but for Qwen2.5-VL, leaves the projector out, in its
favour. Percepta's time has planning and the upload, but not resizing. The rows stay on the GPU.
"""

import argparse
import itertools
import json
import signal
import statistics
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import published
import torch
from measure import FIXTURES, SCRATCH, Result, milliseconds, note
from percepta import Encoder, _native
from percepta._layout import layout_of
from torch_towers import Tower
from workloads import WORKLOADS, Workload

Size = tuple[int, int]
Timer = Callable[[Size], float]

PRODUCTS_IN_A_ROW = 4
CELL = 112  # Qwen2.5-VL's windows, in pixels.


@dataclass(frozen=True)
class Scale:
    torch_device: str
    rounds: int
    batch: int
    product_side: int
    cells: range  # Along each side of a picture of a new size.


FULL = Scale("cuda", 20, 16, 8192, range(5, 12))
REHEARSAL = Scale("cpu", 1, 2, 256, range(1, 4))


class Miniature(Workload):
    """The family's fixture, for emulation."""

    @property
    def tower(self) -> published.Tower:
        return published.Tower(32, 64, 2, 1)

    def model(self, folder: Path, matrices: str = "f16") -> Path:
        return FIXTURES / self.family / "mmproj.gguf"


class Ours:
    """Goes below the package, which does not set preprocessing apart."""

    def __init__(self, workload: Workload) -> None:
        encoder = Encoder(workload.model(SCRATCH), device="cuda", precision="bf16", cache_bytes=0)
        encoder.load()
        self.kernels, self.model = encoder.kernels, encoder._model
        self.random = np.random.default_rng(1)
        self.batch = 1
        self.flops = 0.0

    def __call__(self, size: Size) -> float:
        shape = (self.batch, size[1], size[0], 3)
        pictures = self.random.integers(0, 256, shape, np.uint8)
        plans: list[_native.Plan] = []
        planning = milliseconds(lambda: plans.extend(map(self.model.plan_pixels, pictures)))
        for plan in plans:
            plan.prepare()
        layout = layout_of(plans[0])
        self.flops = self.batch * layout.flops
        targets = [_native.Target(self.model.allocate(*layout.shape)) for _ in plans]
        return planning + milliseconds(lambda: _native.encode(plans, targets, None))


def time_in_torch(work: Callable[[], Any], device: str) -> float:
    wait = torch.get_device_module(device).synchronize
    wait()
    with torch.inference_mode():
        return milliseconds(lambda: (work(), wait()))


def torch_timer(module: Any, shape_of: Callable[[Size], tuple[int, ...]], device: str) -> Timer:
    def timer(size: Size) -> float:
        pixels = torch.randn(shape_of(size), dtype=torch.bfloat16, device=device)
        return time_in_torch(lambda: module(pixels), device)

    return timer


def matrix_tflops(scale: Scale) -> float:
    side = scale.product_side
    x = torch.randn(side, side, dtype=torch.bfloat16, device=scale.torch_device)

    def several() -> None:  # In a row, so that the wait for the first counts little.
        for _ in range(PRODUCTS_IN_A_ROW):
            x @ x.T

    best = min(time_in_torch(several, scale.torch_device) for _ in range(5))
    return PRODUCTS_IN_A_ROW * 2 * side**3 / best / 1e9


def warm_up(timer: Timer, size: Size) -> None:
    for _ in range(4):  # Both sides capture their CUDA graphs by the third run.
        timer(size)


def why_not_compiled(timer: Timer, size: Size, seconds: float) -> str | None:
    def give_up(*_: object) -> None:
        raise TimeoutError(f"not compiled within {seconds:.0f} s")

    signal.signal(signal.SIGALRM, give_up)
    signal.setitimer(signal.ITIMER_REAL, seconds, 5)  # Again, since PyTorch may swallow one.
    try:
        warm_up(timer, size)
    except Exception as error:
        return f"{type(error).__name__}: {error}".splitlines()[0]
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
    return None


def new_sizes(scale: Scale) -> list[Size]:
    """Each has a number of patches of its own, and so is a new shape to PyTorch too."""
    by_area = {a * b: (CELL * a, CELL * b) for a, b in itertools.product(scale.cells, repeat=2)}
    sizes = list(by_area.values())
    return [sizes[index] for index in np.random.default_rng(0).permutation(len(sizes))]


def compare(workload: Workload, scale: Scale, given: argparse.Namespace) -> Result:
    tower = Tower(workload).to(scale.torch_device, torch.bfloat16)
    usual = (workload.side, workload.side)
    first, *sizes = new_sizes(scale) if given.new_sizes else [usual] * (1 + scale.rounds)

    def shape_of(size: Size) -> tuple[int, ...]:
        if given.new_sizes:
            return size[0] * size[1] // 14**2, tower.input_shape[1]
        return tuple(tower.input_shape)

    # A CUDA graph would have to be recorded anew for each size, and cuDNN's attention planned anew.
    torch.backends.cuda.enable_cudnn_sdp(not given.new_sizes)
    options = {"dynamic": True} if given.new_sizes else {"mode": "reduce-overhead"}
    compiled = torch_timer(torch.compile(tower, **options), shape_of, scale.torch_device)
    ours = Ours(workload)
    timers: dict[str, Timer] = {
        "percepta": ours,
        "eager": torch_timer(tower, shape_of, scale.torch_device),
    }
    result: Result = {"workload": workload.name, "new_sizes": given.new_sizes}
    if failure := why_not_compiled(compiled, first, given.compile_seconds):
        result["compile_failure"] = failure
    else:
        timers["compiled"] = compiled

    if given.wait:
        print("ready", flush=True)
        sys.stdin.readline()
    for timer in timers.values():
        warm_up(timer, first)
    rounds = [{name: timer(size) for name, timer in timers.items()} for size in sizes]
    note(f"{workload.name}: {rounds}")
    result["kernels"] = ours.kernels
    result["ms"] = {name: statistics.median(times[name] for times in rounds) for name in timers}
    result["speed_up"] = {
        name: statistics.median(times[name] / times["percepta"] for times in rounds)
        for name in timers
        if name != "percepta"
    }
    if not given.new_sizes:
        ours.batch = scale.batch
        warm_up(ours, usual)
        batch_ms = statistics.median(ours(usual) for _ in range(1 + scale.rounds // 4))
        result["batch"] = {
            "pictures": scale.batch,
            "ms": batch_ms,
            "tflops": ours.flops / batch_ms / 1e9,
            "matrix_tflops": matrix_tflops(scale),
        }
    return result


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "workload", choices=[name for name, w in WORKLOADS.items() if w.side and w.has_torch_tower]
    )
    parser.add_argument("--new-sizes", action="store_true", help="give each picture another size")
    parser.add_argument("--compile-seconds", type=float, default=240)
    parser.add_argument("--wait", action="store_true", help="once ready, wait for a line of input")
    parser.add_argument("--emulated", action="store_true", help="rehearse with tiny models")
    given = parser.parse_args()
    if given.new_sizes and given.workload != "qwen2.5-vl":
        parser.error("only qwen2.5-vl has pieces of any size")
    workload = WORKLOADS[given.workload]
    if given.emulated:
        workload = Miniature(workload.name, workload.family, CELL, workload.counts)
    SCRATCH.mkdir(parents=True, exist_ok=True)
    print(json.dumps(compare(workload, REHEARSAL if given.emulated else FULL, given)))


if __name__ == "__main__":
    main()
