"""Runs llama.cpp's own programs, alone or with Percepta."""

import base64
import json
import os
import socket
import subprocess
import sys
import time
import urllib.request
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from measure import BUILD, PERCEPTA, ROOT, SCRATCH

SMOLVLM = "HuggingFaceTB/SmolVLM2-256M-Video-Instruct"
LOOPBACK = urllib.request.build_opener(urllib.request.ProxyHandler({}))
MARKER = "<__media__>"
PROCESSES: dict[str, int] = {}  # Of the servers, by their addresses.


@dataclass(frozen=True)
class Llama:
    """One build of llama.cpp in build/bench, and Percepta's libmtmd for it."""

    name: str
    version: str  # Of the llama-cpp-python that holds it, or of conda-forge's package.

    @property
    def source(self) -> Path:
        return SCRATCH / f"llama_cpp_python-{self.version}/vendor/llama.cpp"

    @property
    def programs(self) -> Path:
        return ROOT / "build/ggml/bin" if self == CONDA else SCRATCH / self.name / "bin"

    @property
    def swap(self) -> Path:
        return BUILD / f"mtmd-{self.name}"

    def environment(self) -> dict[str, str]:
        """llama-cpp-python runs from its source folder, on this build's libraries."""
        return os.environ | {
            "PYTHONPATH": str(self.source.parents[1]),
            "LLAMA_CPP_LIB_PATH": str(self.programs),
            "MTMD_CPP_LIB": str(self.programs),
            "LLAMA_MEDIA_MARKER": MARKER,
        }

    def launcher(self, ours: bool | str) -> list[str | Path]:
        """`ours` is True for Percepta's libmtmd alone, "device" for its device, or "either"."""
        if isinstance(ours, bool):
            return [self.swap / "with-percepta"] if ours else []
        choice = ["--only", ours] if ours == "device" else ["--libmtmd", str(self.swap)]
        return [PERCEPTA, "with", *choice]

    def server(
        self,
        language: Path,
        mmproj: Path,
        ours: bool | str,
        log: Path,
        *options: str,
        **variables: str,
    ) -> AbstractContextManager[str]:
        command: list[str | Path] = [*self.launcher(ours), self.programs / "llama-server"]
        command += ["-m", language, "--mmproj", mmproj, "-c", "4096", *options]
        command += ["--parallel", "1"] * ("--parallel" not in options)
        return serving(command, self.environment() | variables, log)


NEWEST = Llama("peer", "0.3.38")
CONDA = Llama("conda", "9222")
# These have no programs, and are unoptimised but for their kernels.
LIBRARIES = Llama(NEWEST.version, NEWEST.version)
OLDER = [Llama(version, version) for version in ("0.3.33", "0.3.36")]


def smolvlm_files() -> tuple[Path, Path]:
    """The language model, by llama.cpp's converter, and the mmproj, by Percepta's."""
    from huggingface_hub import snapshot_download

    language, mmproj = SCRATCH / "smolvlm2-language.gguf", SCRATCH / "smolvlm2-mmproj.gguf"
    if not mmproj.exists():
        checkpoint = snapshot_download(SMOLVLM, allow_patterns=["*.json", "*.txt", "model.safe*"])
        converter = [sys.executable, str(NEWEST.source / "convert_hf_to_gguf.py"), checkpoint]
        subprocess.run([*converter, "--outtype", "f16", "--outfile", language], check=True)
        subprocess.run([PERCEPTA, "convert", SMOLVLM, mmproj], check=True)
    return language, mmproj


@contextmanager
def serving(command: list[str | Path], environment: dict[str, str], log: Path) -> Iterator[str]:
    """Starts llama-server, and gives its address, which is on the loopback."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [*command, "--host", "127.0.0.1", "--port", str(port)]
    with (
        log.open("w") as file,
        subprocess.Popen(command, env=environment, stdout=file, stderr=file) as child,
    ):
        try:
            address = f"http://127.0.0.1:{port}"
            deadline = time.monotonic() + 120
            while not _is_ready(address):
                if child.poll() is not None or time.monotonic() > deadline:
                    child.kill()
                    raise RuntimeError(f"llama-server did not start:\n{log.read_text()}")
                time.sleep(0.1)
            PROCESSES[address] = child.pid
            yield address
        finally:
            child.terminate()


def _is_ready(address: str) -> bool:
    try:
        LOOPBACK.open(f"{address}/health").close()
    except OSError:
        return False
    return True


def post(address: str, route: str, body: object) -> Any:
    request = urllib.request.Request(
        f"{address}/{route}", json.dumps(body).encode(), {"Content-Type": "application/json"}
    )
    return json.load(LOOPBACK.open(request, timeout=1200))


def ask(address: str, file: bytes, before: str = "", tokens: int = 16, kind: str = "image") -> Any:
    """An OpenAI-style chat request about an image, or a video or audio file."""
    data = base64.b64encode(file).decode()
    media: dict[str, object] = {"type": f"input_{kind}", f"input_{kind}": {"data": data}}
    if kind == "image":
        media = {"type": "image_url", "image_url": {"url": f"data:image/jpeg;base64,{data}"}}
    content: list[object] = [{"type": "text", "text": before}] * bool(before)
    content += [media, {"type": "text", "text": "What is this?"}]
    messages = [{"role": "user", "content": content}]
    body = {"messages": messages, "max_tokens": tokens, "temperature": 0}
    return post(address, "v1/chat/completions", body)
