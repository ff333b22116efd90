"""Builds, checks and times the CUDA back end, on a machine with a GPU and no network.

It needs the folder that `make gpu-bundle` makes; docs/devices.md lists the rest. Each stage is
saved as it ends. The exit status is 1 if any fails, or if there is no GPU.
"""

import argparse
import contextlib
import json
import os
import select
import shlex
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
BUNDLE = ROOT / "build/gpu-bundle"
CORES = len(os.sched_getaffinity(0))
TIMINGS = [["smolvlm"], ["llava"], ["gemma3"], ["qwen2.5-vl"], ["qwen2.5-vl", "--new-sizes"]]
TIMING_SECONDS = 60  # Are kept for those, however long the stages before them take.
# Between them these launch every kernel. The sanitizer's tools for races are slow, and get fewer.
SANITIZED = {
    "memcheck": "*/bf16:*Attention*/f32:*Convolutions/f32:*Patches*/f32",
    "racecheck": "*WideHeads*:*InWindows*/bf16:*IntoAProduct/bf16:*GatedMlp*",
    "synccheck": "*WideHeads*:*InWindows*/bf16:*GatedMlp*",
}

Command = Sequence[object]
Process = subprocess.Popen[str]


class StageFailed(Exception):
    pass


class Report:
    """The results so far, in results.json and report.md."""

    def __init__(self, folder: Path, is_emulated: bool) -> None:
        self.folder = folder
        self.saving = threading.Lock()
        self.results: dict[str, Any] = {"emulated": is_emulated, "stages": {}, "timings": []}

    def run(self, name: str, stage: Callable[[], object]) -> bool:
        began = time.monotonic()
        try:
            stage()
            outcome = "passed"
        except (StageFailed, OSError) as error:
            outcome = f"FAILED: {error}"
        self.add_stage(name, outcome, time.monotonic() - began)
        return outcome == "passed"

    def add_stage(self, name: str, outcome: str, seconds: float = 0) -> None:
        with self.saving:
            self.results["stages"][name] = {"outcome": outcome, "seconds": round(seconds)}
            print(f"{name}: {outcome} ({seconds:.0f} s)", flush=True)
            (self.folder / "results.json").write_text(json.dumps(self.results, indent=1) + "\n")
            (self.folder / "report.md").write_text(self.text())

    def has_failed(self) -> bool:
        return any(s["outcome"].startswith("FAILED") for s in self.results["stages"].values())

    def text(self) -> str:
        lines = [f"# {self.results.get('gpu', 'No GPU')}", "", "| Stage | Outcome | Seconds |"]
        lines.append("|---|---|---|")
        for name, stage in self.results["stages"].items():
            lines.append(f"| {name} | {stage['outcome']} | {stage['seconds']} |")
        lines += ["", "| Workload | Percepta | PyTorch eager | torch.compile | A batch |"]
        lines.append("|---|---|---|---|---|")
        lines += [f"| {' | '.join(cells_of(timing))} |" for timing in self.results["timings"]]
        return "\n".join(lines) + "\n"


def cells_of(timing: dict[str, Any]) -> Iterator[str]:
    yield timing["workload"] + ", new sizes" * timing["new_sizes"]
    yield f"{timing['ms']['percepta']:.2f} ms"
    for peer in ("eager", "compiled"):
        if peer in timing["ms"]:
            yield f"{timing['ms'][peer]:.2f} ms, {timing['speed_up'][peer]:.2f}x ours"
        else:
            yield timing["compile_failure"]
    if batch := timing.get("batch"):
        share = batch["tflops"] / batch["matrix_tflops"]
        yield f"{batch['ms']:.1f} ms, {share:.0%} of {batch['matrix_tflops']:.3g} TFLOP/s"
    else:
        yield ""


class Stages:
    def __init__(self, report: Report, seconds: float, is_emulated: bool) -> None:
        self.report, self.is_emulated = report, is_emulated
        self.deadline = time.monotonic() + seconds
        self.build_folder = ROOT / "build" / ("gpu-rehearsal" if is_emulated else "gpu")
        self.seconds_kept = TIMING_SECONDS
        self.processes: list[Process] = []
        paths = [self.build_folder / "python", BUNDLE / "python", os.environ.get("PYTHONPATH")]
        self.environment = os.environ | {
            "PYTHONPATH": os.pathsep.join(str(path) for path in paths if path),
            "PERCEPTA_BUILD": str(self.build_folder),
            "PERCEPTA_TEST_REQUIRE": "cuda",
            "OMP_WAIT_POLICY": "passive",
        }

    def seconds_left(self) -> float:
        return max(self.deadline - time.monotonic(), 0)

    def start(
        self, log: str, command: Command, variables: Mapping[str, str] = {}, talks: bool = False
    ) -> Process:
        words = [str(word) for word in command]
        with (self.report.folder / f"{log}.log").open("a") as file:
            print("$", shlex.join(words), file=file, flush=True)
            process = subprocess.Popen(
                words,
                cwd=ROOT,
                env={**self.environment, **variables},
                stdin=subprocess.PIPE if talks else subprocess.DEVNULL,
                stdout=subprocess.PIPE if talks else file,
                stderr=file,
                text=True,
                start_new_session=True,
            )
        self.processes.append(process)
        return process

    def finish(self, log: str, process: Process, line: str | None = None, spare: float = 0) -> str:
        """It is stopped if it would leave fewer than `spare` seconds."""
        try:
            output, _ = process.communicate(line, max(self.seconds_left() - spare, 0))
        except subprocess.TimeoutExpired:
            stop(process)
            raise StageFailed(f"the time ran out; see {log}.log") from None
        if process.returncode != 0:
            raise StageFailed(f"exit status {process.returncode}; see {log}.log")
        return output

    def call(self, log: str, command: Command, variables: Mapping[str, str] = {}) -> None:
        self.finish(log, self.start(log, command, variables), spare=self.seconds_kept)

    def find_gpu(self) -> None:
        if not BUNDLE.is_dir():
            raise StageFailed(
                "build/gpu-bundle is missing; run `make gpu-bundle`, and copy it here"
            )
        if self.is_emulated:
            self.report.results["gpu"] = "Emulated on the CPU: these times mean nothing"
            return
        query = ["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"]
        try:
            cards = self.finish("build", self.start("build", query, talks=True))
        except (StageFailed, FileNotFoundError):
            raise StageFailed("nvidia-smi finds no GPU, or is not installed") from None
        self.report.results["gpu"] = cards.strip().replace("\n", "; ")

    def build(self) -> None:
        options: dict[str, object] = {
            f"PERCEPTA_{name}": "OFF" for name in ("CPU", "IO", "CLI", "TEXT")
        }
        options |= {f"PERCEPTA_{name}": "ON" for name in ("CUDA", "PYTHON", "TESTS")}
        options |= {"CMAKE_PREFIX_PATH": BUNDLE, "Python_EXECUTABLE": sys.executable}
        options |= {
            "PERCEPTA_CUDA_EMULATED": self.is_emulated,
            "CMAKE_CUDA_ARCHITECTURES": "native",
        }
        definitions = [f"-D{name}={value}" for name, value in options.items()]
        self.call("build", ["cmake", "-G", "Ninja", "-B", self.build_folder, *definitions])
        targets = ["_native", "test_api", "test_cuda", "test_ops"]
        self.call("build", ["cmake", "--build", self.build_folder, "-j", CORES, "-t", *targets])

    def test_ops(self) -> None:
        ctest = ["ctest", "-j", 4, "--output-on-failure", "--no-tests=error"]
        self.call("ops", [*ctest, "--test-dir", self.build_folder, "-R", "cuda|api.devices"])

    def test_families(self) -> None:
        pytest = [sys.executable, "-m", "pytest", "-q", "-n", max(CORES // 4, 1)]
        self.call("families", [*pytest, "tests/python/test_cuda.py"])

    def sanitize(self, tool: str) -> None:
        """No kernel is left out, since racecheck itself crashes in those of cuBLASLt that are."""
        sanitizer = ["compute-sanitizer", "--tool", tool, "--error-exitcode", "1"]
        suite = [self.build_folder / "test_ops", f"--gtest_filter={SANITIZED[tool]}"]
        for wgmma in ("on", "off"):
            variables = {"PERCEPTA_TEST_DEVICE": "cuda", "PERCEPTA_CUDA_FUSION": "on"}
            self.call(tool, [*sanitizer, *suite], variables | {"PERCEPTA_CUDA_WGMMA": wgmma})

    def start_timing(self, words: list[str]) -> Process:
        """It compiles, and then waits for its turn on a quiet machine."""
        command = [sys.executable, "bench/gpu.py", *words, "--wait"]
        command += ["--compile-seconds", f"{max(self.seconds_left() * 0.6, 1):.0f}"]
        return self.start("timing", command + ["--emulated"] * self.is_emulated, talks=True)

    def await_readiness(self, process: Process) -> None:
        """One that is late is stopped, so that the others still get their turn."""
        assert process.stdout
        if not select.select(
            [process.stdout], [], [], max(self.seconds_left() - TIMING_SECONDS, 0)
        )[0]:
            stop(process)

    def time(self, process: Process) -> None:
        output = self.finish("timing", process, "go\n")
        self.report.results["timings"].append(json.loads(output.splitlines()[-1]))

    def run_all(self) -> None:
        report = self.report
        if not report.run("GPU", self.find_gpu) or not report.run("build", self.build):
            return
        # What tells most comes first, in case the time runs out.
        timings = [self.start_timing(words) for words in TIMINGS]
        report.run("op suite", self.test_ops)
        for process in timings:
            self.await_readiness(process)
        for words, process in zip(TIMINGS, timings, strict=True):
            report.run(f"timing {' '.join(words)}", partial(self.time, process))
        self.seconds_kept = 0
        checks: dict[str, Callable[[], None]] = {"families": self.test_families}
        if self.is_emulated:
            report.add_stage("compute-sanitizer", "not run, since it needs a real GPU")
        else:
            checks |= {tool: partial(self.sanitize, tool) for tool in SANITIZED}
        with ThreadPoolExecutor() as pool:
            list(pool.map(report.run, checks, checks.values()))


def stop(process: Process) -> None:
    with contextlib.suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where the results and logs go")
    parser.add_argument("--seconds", type=float, default=570, help="when all that is left stops")
    parser.add_argument("--emulated", action="store_true", help="rehearse without a GPU")
    given = parser.parse_args()
    given.folder.mkdir(parents=True, exist_ok=True)
    report = Report(given.folder, given.emulated)
    stages = Stages(report, given.seconds, given.emulated)
    try:
        stages.run_all()
    finally:
        for process in stages.processes:
            if process.poll() is None:
                stop(process)
    print(report.text())
    return int(report.has_failed())


if __name__ == "__main__":
    sys.exit(main())
