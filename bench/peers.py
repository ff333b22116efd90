"""Times Percepta beside its peers, interleaved, and prints a table of the ratios.

Each round runs every contender once, in a process of its own. A contender with several settings
tries them all in the first round, and keeps the fastest.
"""

import argparse
import json
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from chart import draw_chart
from measure import PERCEPTA, SCRATCH, Command, Result, engine, machine, note, result_of, table
from workloads import WORKLOADS, Workload, write_language_model

PEERS = ["llama.cpp", "PyTorch", "OpenVINO", "ONNX Runtime"]


@dataclass
class Contender:
    name: str
    settings: list[Command]
    results: list[Result] = field(default_factory=list)

    def run(self) -> None:
        began = time.monotonic()
        tried = [(result_of(self.settings[0]), self.settings[0])]
        patience = 1.1 * (time.monotonic() - began)
        for command in self.settings[1:]:
            try:
                tried.append((result_of(command, patience), command))
            except subprocess.TimeoutExpired:
                note(f"  {self.name}: gave up a slower setting")
        result, command = min(tried, key=lambda pair: float(pair[0]["encode_ms"]))
        self.settings = [command]
        self.results.append(result)
        note(f"  {self.name}: {result['encode_ms'] / 1e3:.2f} s")

    def median(self, key: str) -> float:
        return float(statistics.median(result[key] for result in self.results))


def contenders(workload: Workload, given: argparse.Namespace) -> Iterator[Contender]:
    """Percepta in its default precision comes first."""
    chosen = engine(given.device)
    wide, threads = chosen["precision"], chosen["threads"]
    precisions = [wide] + ["int8"] * given.int8
    model, source = workload.model(SCRATCH), workload.input(SCRATCH)
    warm_ups, runs = workload.counts
    for precision in precisions:
        options = ["--precision", precision, "--warm-ups", warm_ups, "-n", runs]
        options += ["--profile"] * (given.device == "cpu")
        command = [PERCEPTA, "bench", "-m", model, source, "--json", *options]
        command += ["--device", given.device]
        yield Contender(f"Percepta {precision}", [command])
    if "llama.cpp" in given.peers:
        width = result_of([PERCEPTA, "inspect", model, source, "--json"])["width"]
        partner = write_language_model(SCRATCH / "language.gguf", width)
        for matrices in ["f16"] + ["bf16"] * (wide == "bf16"):
            files = [workload.model(SCRATCH, matrices.upper()), partner, source]
            timer = [given.llama / "time_llama", *files, threads]
            settings: list[Command] = [[*timer, flash, warm_ups, runs] for flash in (0, 1)]
            yield Contender(f"llama.cpp, {matrices} file", settings)
    offered = {"PyTorch": [wide], "OpenVINO": precisions, "ONNX Runtime": ["f32", *precisions[1:]]}
    for peer in [peer for peer in given.peers if peer in offered]:
        for precision in offered[peer]:
            script = [sys.executable, Path(__file__).with_name("time_python.py")]
            command = [*script, peer, workload.name, precision, SCRATCH, threads, warm_ups, runs]
            yield Contender(f"{peer} {precision}", [command])


def report(fields: dict[str, list[Contender]]) -> str:
    ours = [field[0] for field in fields.values()]

    def time_row(same: tuple[Contender, ...]) -> list[str]:
        cells = [same[0].name]
        for contender, own in zip(same, ours, strict=True):
            taken = contender.median("encode_ms")
            ratio = "" if contender is own else f" ({taken / own.median('encode_ms'):.2f}×)"
            cells.append(f"{taken / 1e3:.2f} s{ratio}")
        return cells

    def share(own: Contender) -> str:
        if "peak_tflops" not in own.results[0]:
            return ""
        return f"{own.median('tflops') / own.median('peak_tflops'):.0%}"

    def memory(own: Contender) -> str:
        return f"{own.median('peak_rss_mb'):.0f} ({own.median('weights_mb'):.0f}) MB"

    rows = [time_row(same) for same in zip(*fields.values(), strict=True)]
    rows.append(["Percepta's share of the peak", *map(share, ours)])
    rows.append(
        ["its decoding and preprocessing", *(f"{o.median('prepare_ms'):.0f} ms" for o in ours)]
    )
    rows.append(["its memory (its weights)", *map(memory, ours)])
    return table(["", *fields], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=PEERS)
    parser.add_argument("--device", choices=["cpu", "ggml-cpu"], default="cpu")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--int8", action="store_true", help="also time everybody's int8")
    parser.add_argument("--llama", type=Path, default=SCRATCH / "llama", help="its build folder")
    given = parser.parse_args()
    SCRATCH.mkdir(exist_ok=True)
    fields = {}
    for name in given.workloads:
        fields[name] = list(contenders(WORKLOADS[name], given))
        for number in range(1, given.rounds + 1):
            note(f"{name}, round {number} of {given.rounds}")
            for contender in fields[name]:
                contender.run()
    results = {name: {c.name: c.results for c in field} for name, field in fields.items()}
    (SCRATCH / "peers.json").write_text(json.dumps(results, indent=1))
    times = {name: {c.name: c.median("encode_ms") / 1e3 for c in f} for name, f in fields.items()}
    draw_chart(times, machine(given.device), SCRATCH / "peers.svg")
    print(f"{machine(given.device)}; rounds: {given.rounds}\n\n{report(fields)}")
    note(f"wrote peers.json and peers.svg in {SCRATCH}")


if __name__ == "__main__":
    main()
