"""Times Percepta beside its peers, interleaved, and prints a table of the ratios.

Each round runs every contender once, in a process of its own. A contender with several settings
tries them all in the first round, and keeps the fastest. A peer that is then far behind sits out
the other rounds, which would take hours and decide nothing. So does one that fails, as some do for
lack of memory; the table says so, and so does the exit status.
"""

import argparse
import json
import math
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from chart import draw_chart
from measure import (
    PERCEPTA,
    SCRATCH,
    Command,
    Result,
    RunFailed,
    engine,
    machine,
    note,
    result_of,
    table,
)
from workloads import WORKLOADS, Workload, llama_timer

PEERS = ["llama.cpp", "PyTorch", "OpenVINO", "ONNX Runtime"]
HEATS = ["default", "int8", "avx2", "one-thread"]
FAR_BEHIND = 1.35


@dataclass
class Contender:
    name: str
    command: Command
    # The words that may follow. Contenders that share this list also share the choice.
    settings: list[Command] = field(default_factory=lambda: [[]])
    results: list[Result] = field(default_factory=list)

    def run(self) -> None:
        began = time.monotonic()
        tried = [(result_of([*self.command, *self.settings[0]]), self.settings[0])]
        patience = time.monotonic() - began
        for setting in self.settings[1:]:
            try:
                tried.append((result_of([*self.command, *setting], patience), setting))
            except subprocess.TimeoutExpired:
                note(f"  {self.name}: gave up a slower setting")
        result, setting = min(tried, key=lambda pair: float(pair[0]["encode_ms"]))
        self.settings[:] = [setting]
        self.results.append(result)
        note(f"  {self.name}: {result['encode_ms'] / 1e3:.2f} s")

    def median(self, key: str) -> float:
        return float(statistics.median(result[key] for result in self.results))

    @property
    def seconds(self) -> float:
        return self.median("encode_ms") / 1e3 if self.results else math.nan

    def beside(self, ours: "Contender") -> str:
        if not self.results:
            return "failed"
        return f"{self.seconds:.2f} s ({self.seconds / ours.seconds:.2f}×)"


@dataclass
class Entries:
    """Makes the contenders for one workload, and the files that they need."""

    workload: Workload
    given: argparse.Namespace
    llama_settings: dict[str, list[Command]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        chosen = engine(self.given.device)
        self.wide, self.threads = chosen["precision"], chosen["threads"]
        self.model, self.source = self.workload.model(SCRATCH), self.workload.input(SCRATCH)

    def heat(self, name: str) -> list[Contender]:
        """Percepta, and then the peers that it is compared with."""
        if name == "one-thread":
            return [self.ours(f"{self.wide}, one thread", self.wide, threads=1)]
        if name == "avx2":
            ours = self.ours("f32, AVX2", "f32", "PERCEPTA_ISA=avx2")
            return [ours, *self.llama("f16", ", AVX2", f"LD_LIBRARY_PATH={SCRATCH}/peer-avx2/bin")]
        precision = "int8" if name == "int8" else self.wide
        files = {"f32": ["f16"], "bf16": ["f16", "bf16"], "int8": ["q8_0"]}[precision]
        others = self.given.peers if self.workload.has_torch_tower else []
        return [
            self.ours(precision, precision),
            *(contender for matrices in files for contender in self.llama(matrices)),
            *(self.python(peer, precision) for peer in others if peer != "llama.cpp"),
        ]

    def ours(self, label: str, precision: str, *variables: str, threads: int = 0) -> Contender:
        warm_ups, runs = self.workload.counts
        command = ["env", *variables, PERCEPTA, "bench", "-m", self.model, self.source, "--json"]
        command += ["--precision", precision, "--device", self.given.device]
        command += ["-t", threads or self.threads, "--warm-ups", warm_ups, "-n", runs]
        return Contender(
            f"Percepta {label}", command + ["--profile"] * (self.given.device == "cpu")
        )

    def llama(self, matrices: str, label: str = "", *variables: str) -> Iterator[Contender]:
        if "llama.cpp" in self.given.peers:
            timer = ["env", *variables, *llama_timer(self.workload, matrices), self.threads]
            # Whether flash attention pays depends on the build, but not on the file.
            either: list[Command] = [[flash, *self.workload.counts] for flash in (0, 1)]
            settings = self.llama_settings.setdefault(label, either)
            yield Contender(f"llama.cpp, {matrices} file{label}", timer, settings)

    def python(self, peer: str, precision: str) -> Contender:
        if (peer, precision) == ("ONNX Runtime", "bf16"):
            precision = "f32"  # It has no bf16 products on x86.
        command = [sys.executable, Path(__file__).with_name("time_python.py"), peer]
        # They compile kernels and lay out weights in their first run, so it never counts.
        command += [
            self.workload.name,
            precision,
            SCRATCH,
            self.threads,
            1,
            self.workload.counts[1],
        ]
        return Contender(f"{peer} {precision}", command)


def report(heats: dict[str, list[list[Contender]]]) -> str:
    """A peer's ratio is to the Percepta of its heat, and a Percepta's to the first."""

    def column(of_workload: list[list[Contender]]) -> dict[str, str]:
        first, cells = of_workload[0][0], {}
        for ours, *peers in of_workload:
            gain = "" if ours is first else f", {first.seconds / ours.seconds:.2f} as fast"
            cells[f"**{ours.name}**"] = f"**{ours.seconds:.2f} s**{gain}"
            cells |= {peer.name: peer.beside(ours) for peer in peers}
        for ours, *_ in of_workload:
            if "peak_tflops" in ours.results[0]:
                share = ours.median("tflops") / max(r["peak_tflops"] for r in ours.results)
                cells[f"Share of the peak, {ours.name.removeprefix('Percepta ')}"] = f"{share:.0%}"
        for ours, *_ in of_workload[:2]:
            used = f"{ours.median('peak_rss_mb'):.0f} ({ours.median('weights_mb'):.0f})"
            cells[f"MB (of weights), {ours.name.removeprefix('Percepta ')}"] = used
        return cells

    columns = [column(of_workload) for of_workload in heats.values()]
    rows = dict.fromkeys(row for cells in columns for row in cells)
    return table(["", *heats], [[row, *(cells.get(row, "") for cells in columns)] for row in rows])


def save(heats: dict[str, list[list[Contender]]], cpu: str, rounds: int) -> None:
    fields = {name: [c for heat in of_one for c in heat] for name, of_one in heats.items()}
    results = {name: {c.name: c.results for c in field} for name, field in fields.items()}
    times = {name: {c.name: c.seconds for c in field} for name, field in fields.items()}
    (SCRATCH / "peers.json").write_text(json.dumps(results, indent=1))
    (SCRATCH / "peers.md").write_text(f"{cpu}; rounds: {rounds}\n\n{report(heats)}\n")
    draw_chart(times, cpu, SCRATCH / "peers.svg")


def run_heat(heat: list[Contender], is_first_round: bool) -> list[str]:
    """Returns the names of the peers that failed."""
    ours, *peers = heat
    ours.run()
    failed = []
    for peer in peers:
        if is_first_round or peer.seconds < FAR_BEHIND * ours.seconds:
            try:
                peer.run()
            except RunFailed as failure:
                note(str(failure))
                failed.append(peer.name)
    return failed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=PEERS)
    parser.add_argument("--heats", nargs="+", choices=HEATS, default=HEATS)
    parser.add_argument("--device", choices=["cpu", "ggml-cpu"], default="cpu")
    parser.add_argument("--rounds", type=int, default=3)
    given = parser.parse_args()
    SCRATCH.mkdir(exist_ok=True)
    heats, failed = {}, []
    for name in given.workloads:
        heats[name] = list(map(Entries(WORKLOADS[name], given).heat, given.heats))
        for number in range(1, given.rounds + 1):
            note(f"{name}, round {number} of {given.rounds}")
            for heat in heats[name]:
                failed += [f"{peer} on {name}" for peer in run_heat(heat, number == 1)]
        # After each workload, since the whole takes hours and may be interrupted.
        save(heats, machine(given.device), given.rounds)
    print((SCRATCH / "peers.md").read_text(), end="")
    note(f"wrote peers.md, peers.json and peers.svg in {SCRATCH}")
    if failed:
        sys.exit(f"failed: {'; '.join(failed)}")


if __name__ == "__main__":
    main()
