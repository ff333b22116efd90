"""Programs that are timed against each other, each in a process of its own."""

import math
import statistics
import subprocess
import time
from collections.abc import Callable
from dataclasses import dataclass, field

from measure import ROOT, SCRATCH, Command, Result, RunFailed, engine, note, result_of

FAR_BEHIND = 2


@dataclass
class Contender:
    name: str
    command: Command
    # The words that may follow. Contenders that share this list also share the choice.
    settings: list[Command] = field(default_factory=lambda: [[]])
    results: list[Result] = field(default_factory=list)
    measure: Callable[[Command, float | None], Result] = result_of

    def run(self) -> None:
        began = time.monotonic()
        tried = [(self.measure([*self.command, *self.settings[0]], None), self.settings[0])]
        patience = time.monotonic() - began
        for setting in self.settings[1:]:
            try:
                tried.append((self.measure([*self.command, *setting], patience), setting))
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

    def ratio_to(self, ours: "Contender") -> float:
        """Of the rounds that both ran, since the machine's speed drifts from round to round."""
        pairs = zip(self.results, ours.results, strict=False)
        return float(statistics.median(a["encode_ms"] / b["encode_ms"] for a, b in pairs))

    def beside(self, ours: "Contender") -> str:
        if not self.results:
            return "failed"
        return f"{self.seconds:.2f} s ({self.ratio_to(ours):.2f}×)"


def run_heat(heat: list[Contender], is_first_round: bool) -> list[str]:
    """Returns the names of the peers that failed."""
    ours, *peers = heat
    ours.run()
    failed = []
    for peer in peers:
        is_ours = peer.name.startswith("Percepta")
        has_kept_up = len(peer.results) == len(ours.results) - 1
        if is_first_round or (has_kept_up and (is_ours or peer.ratio_to(ours) < FAR_BEHIND)):
            try:
                peer.run()
            except RunFailed as failure:
                note(str(failure))
                failed.append(peer.name)
    return failed


def held_to_avx2(program: str) -> list[str]:
    """The environment variables that keep it from all later instructions."""
    if program == "Percepta":
        return ["PERCEPTA_ISA=avx2"]
    if program == "llama.cpp":
        return [f"LD_LIBRARY_PATH={SCRATCH}/peer-avx2/bin"]
    if engine()["kernels"].startswith("avx2,"):
        return []
    library, source = SCRATCH / "avx2_only.so", ROOT / "bench/avx2_only.c"
    subprocess.run(["cc", "-D_GNU_SOURCE", "-shared", "-fPIC", "-o", library, source], check=True)
    return [f"LD_PRELOAD={library}"]


def entrant(program: str, label: str, command: Command, is_held: bool) -> Contender:
    variables = held_to_avx2(program) if is_held else []
    return Contender(program + label + ", AVX2" * is_held, ["env", *variables, *command])


def fastest_floats(is_held: bool = False) -> str:
    has_bf16 = engine()["kernels"].startswith(("avx512-bf16,", "avx512-zen,", "amx,", "neon-i8mm,"))
    return "bf16" if has_bf16 and not is_held else "f32"


def nearest_precision(peer: str, ours: str, is_held: bool) -> str:
    """No peer has int16, and ONNX Runtime has no bf16 products on x86."""
    nearest = fastest_floats(is_held) if ours == "int16" else ours
    return "f32" if (peer, nearest) == ("ONNX Runtime", "bf16") else nearest
