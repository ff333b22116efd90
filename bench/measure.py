"""What the benchmarks share: the built programs, a folder for large files, and reports."""

import json
import os
import re
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parents[1]
BUILD = Path(os.environ.get("PERCEPTA_BUILD", ROOT / "build"))
PERCEPTA = BUILD / "percepta"
SCRATCH = ROOT / "build/bench"
FIXTURES = ROOT / "tests/fixtures"

Command = Sequence[object]
Result = dict[str, Any]


class RunFailed(SystemExit):
    """Ends the benchmark with its message, unless that can do without the run."""


def result_of(command: Command, timeout: float | None = None) -> Result:
    """The JSON on the last line that the command prints."""
    words = [str(word) for word in command]
    done = subprocess.run(words, capture_output=True, text=True, timeout=timeout)
    if done.returncode != 0:
        raise RunFailed(f"{' '.join(words)} failed with status {done.returncode}:\n{done.stderr}")
    result: Result = json.loads(done.stdout.splitlines()[-1])
    return result


def milliseconds(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return 1e3 * (time.perf_counter() - began)


def kept(path: Path, write: Callable[[Path], object]) -> Path:
    """Writing a model takes minutes and several files, so its folder appears only when whole."""
    if not path.exists():
        partial = path.parent.with_name(f"{path.parent.name}.partial")
        shutil.rmtree(partial, ignore_errors=True)
        partial.mkdir()
        write(partial / path.name)
        partial.rename(path.parent)
    return path


def engine(device: str = "cpu") -> Result:
    """The precision, kernels and threads that Percepta chooses here."""
    return result_of(
        [PERCEPTA, "inspect", FIXTURES / "llava/mmproj.gguf", "--device", device, "--json"]
    )


def machine(device: str = "cpu") -> str:
    cpu = Path("/proc/cpuinfo")
    name = re.search(r"model name\s*: (.*)", cpu.read_text()) if cpu.exists() else None
    chosen = engine(device)
    return f"{name[1] if name else 'CPU'} ({chosen['kernels']}), {chosen['threads']} threads"


def table(heading: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [heading, ["---"] * len(heading), *rows]
    return "\n".join(f"| {' | '.join(map(str, cells))} |" for cells in lines)


def note(text: str) -> None:
    print(text, file=sys.stderr, flush=True)
