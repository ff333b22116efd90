"""Times a photo library, from 12-megapixel JPEGs to pooled SigLIP vectors, beside the peers.

Percepta is timed as a job, from the start of its process to the end. A contender's cosine is that
of its vectors to Percepta's in f32 at full decoding, which are transformers'.
"""

import argparse
import shutil
import subprocess
import sys
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np
from contenders import Contender, entrant, nearest_precision, run_heat
from library_peer import RUNTIMES, Floats
from measure import (
    PERCEPTA,
    SCRATCH,
    Command,
    Result,
    engine,
    machine,
    milliseconds,
    note,
    result_of,
    table,
)
from photos import MODEL, library

VECTORS = SCRATCH / "vectors"
BATCHES = (1, 4)


def run_job(photos: list[Path], output: Path, command: Command, _timeout: float | None) -> Result:
    folder = VECTORS / "job"
    shutil.rmtree(folder, ignore_errors=True)
    taken = milliseconds(lambda: result_of([*command, *photos, "-o", f"{folder}/"]))
    np.save(output, np.concatenate([np.load(folder / f"{photo.name}.npy") for photo in photos]))
    return {"encode_ms": taken}


def vectors_of(contender: Contender) -> Path:
    return VECTORS / f"{contender.name}.npy"


@dataclass
class Entries:
    photos: list[Path]
    is_held: bool
    settings: dict[tuple[str, str], list[Command]] = field(default_factory=dict)

    def heat(self, precision: str, decoding: str) -> list[Contender]:
        """Percepta, and then the peers that it is compared with."""
        peers = [
            self.peer(name, nearest_precision(name, precision, self.is_held), decoding)
            for name in RUNTIMES
        ]
        return [self.ours(precision, decoding), *peers]

    def entrant(self, program: str, precision: str, decoding: str, command: Command) -> Contender:
        label = f" {precision}" + ", reduced decoding" * (decoding == "reduced")
        return entrant(program, label, command, self.is_held)

    def ours(self, precision: str, decoding: str) -> Contender:
        command = [
            "HF_HUB_OFFLINE=1",
            PERCEPTA,
            "encode",
            "-m",
            MODEL,
            "--pool",
            "--json",
            "--precision",
            precision,
        ]
        command += ["--reduced-decoding"] * (decoding == "reduced")
        contender = self.entrant("Percepta", precision, decoding, command)
        contender.measure = partial(run_job, self.photos, vectors_of(contender))
        return contender

    def peer(self, name: str, precision: str, decoding: str) -> Contender:
        command = [sys.executable, Path(__file__).with_name("library_peer.py"), name, precision]
        contender = self.entrant(name, precision, decoding, [*command, decoding])
        contender.command = [
            *contender.command,
            vectors_of(contender),
            len(self.photos),
            engine()["threads"],
        ]
        contender.settings = self.settings.setdefault(
            (name, precision), [[batch] for batch in BATCHES]
        )
        return contender


def cells(contender: Contender, ours: Contender, exact: Floats) -> list[str]:
    if not contender.results:
        return [contender.name, "failed", "", ""]
    vectors = np.load(vectors_of(contender)).astype(np.float64)
    lengths = np.linalg.norm(vectors, axis=1) * np.linalg.norm(exact.astype(np.float64), axis=1)
    cosines = np.sum(vectors * exact, 1) / lengths
    return [
        f"**{ours.name}**" if contender is ours else contender.name,
        f"{len(exact) / contender.seconds:.2f}",
        "" if contender is ours else f"{contender.ratio_to(ours):.2f}×",
        f"{cosines.mean():.6f} ({cosines.min():.6f})",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--photos", type=int, default=48, help=f"a multiple of {max(BATCHES)}")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--avx2", action="store_true", help="hold every contender to AVX2")
    given = parser.parse_args()
    VECTORS.mkdir(parents=True, exist_ok=True)
    subprocess.run(
        [PERCEPTA, "encode", "-m", MODEL, "--pool", *library(1)], check=True, stdout=sys.stderr
    )  # Downloads it.
    entries = Entries(library(given.photos), given.avx2)
    baseline = entries.ours("f32", "full")
    baseline.run()
    exact = np.load(vectors_of(baseline))
    usual = "int16" if given.avx2 else engine()["precision"]
    heats = [
        entries.heat(*kind) for kind in ((usual, "full"), ("int8", "full"), (usual, "reduced"))
    ]
    failed = []
    for number in range(1, given.rounds + 1):
        note(f"the library, round {number} of {given.rounds}")
        failed += [peer for heat in heats for peer in run_heat(heat, number == 1)]
    heading = ["", "Photos a second", "Percepta is as fast", "Mean cosine (worst)"]
    rows = [cells(contender, heat[0], exact) for heat in heats for contender in heat]
    print(f"{machine()}; rounds: {given.rounds}\n\n{table(heading, rows)}")
    if failed:
        sys.exit(f"failed: {'; '.join(failed)}")


if __name__ == "__main__":
    main()
