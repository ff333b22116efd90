"""Times Percepta beside its peers, interleaved, and prints a table of the ratios.

Each round runs every contender once, in a process of its own. A contender with several settings
tries them all in the first round, and keeps the fastest. A peer that is then far behind sits out
the other rounds, which would take hours and decide nothing. So does one that fails, as some do for
lack of memory; the table says so, and so does the exit status.
"""

import argparse
import json
import sys
from dataclasses import dataclass, field
from pathlib import Path

from chart import draw_chart
from contenders import Contender, entrant, nearest_precision, run_heat
from measure import PERCEPTA, SCRATCH, Command, engine, machine, note, table
from workloads import WORKLOADS, Workload, llama_timer

PEERS = ["llama.cpp", "PyTorch", "OpenVINO", "ONNX Runtime"]
HEATS = ["default", "int8", "avx2", "avx2-int8", "one-thread"]


@dataclass
class Entries:
    """Makes the contenders for one workload, and the files that they need."""

    workload: Workload
    given: argparse.Namespace
    llama_settings: dict[bool, list[Command]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        chosen = engine(self.given.device)
        self.wide, self.threads = chosen["precision"], chosen["threads"]
        self.model, self.source = self.workload.model(SCRATCH), self.workload.input(SCRATCH)

    def heat(self, name: str) -> list[Contender]:
        """Percepta, and then the peers that it is compared with."""
        if name == "one-thread":
            return [self.ours(self.wide, threads=1)]
        is_held = name.startswith("avx2")
        precision = "int8" if name.endswith("int8") else "int16" if is_held else self.wide
        theirs = nearest_precision("llama.cpp", precision, is_held)
        files = {"bf16": ["f16", "bf16"], "int8": ["q8_0"]}.get(theirs, ["f16"])
        has_others = self.workload.has_torch_tower and name != "avx2-int8"
        others = self.given.peers if has_others else []
        return [
            self.ours(precision, is_held),
            *([self.ours("f32", is_held)] if precision == "int16" else []),
            *(
                self.llama(matrices, is_held)
                for matrices in files
                if "llama.cpp" in self.given.peers
            ),
            *(self.python(peer, precision, is_held) for peer in others if peer != "llama.cpp"),
        ]

    def ours(self, precision: str, is_held: bool = False, threads: int = 0) -> Contender:
        warm_ups, runs = self.workload.counts
        command = [PERCEPTA, "bench", "-m", self.model, self.source, "--json"]
        command += ["--precision", precision, "--device", self.given.device]
        command += ["-t", threads or self.threads, "--warm-ups", warm_ups, "-n", runs]
        command += ["--profile"] * (self.given.device == "cpu")
        return entrant(
            "Percepta", f" {precision}" + ", one thread" * (threads == 1), command, is_held
        )

    def llama(self, matrices: str, is_held: bool) -> Contender:
        timer = [*llama_timer(self.workload, matrices), self.threads]
        contender = entrant("llama.cpp", f", {matrices} file", timer, is_held)
        # Whether flash attention pays depends on the build, but not on the file.
        either: list[Command] = [[flash, *self.workload.counts] for flash in (0, 1)]
        contender.settings = self.llama_settings.setdefault(is_held, either)
        return contender

    def python(self, peer: str, precision: str, is_held: bool) -> Contender:
        precision = nearest_precision(peer, precision, is_held)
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
        return entrant(peer, f" {precision}", command, is_held)


def report(heats: dict[str, list[list[Contender]]]) -> str:
    """A peer's ratio is to the Percepta of its heat, and a Percepta's to the first."""

    def column(of_workload: list[list[Contender]]) -> dict[str, str]:
        first, cells = of_workload[0][0], {}
        for ours, *peers in of_workload:
            gain = "" if ours is first else f", {first.ratio_to(ours):.2f} as fast"
            cells[f"**{ours.name}**"] = f"**{ours.seconds:.2f} s**{gain}"
            cells |= {peer.name: peer.beside(ours) for peer in peers}
        for ours, *_ in of_workload:
            if "peak_tflops" in ours.results[0]:
                share = ours.median("tflops") / max(r["peak_tflops"] for r in ours.results)
                cells[f"Share of the peak, {ours.name.removeprefix('Percepta ')}"] = f"{share:.0%}"
        for ours, *_ in of_workload[:2]:
            used = f"{ours.median('peak_rss_mb'):.0f} ({ours.median('weights_mb'):.0f})"
            cells[f"Peak memory (weights alone), MB, {ours.name.removeprefix('Percepta ')}"] = used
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
