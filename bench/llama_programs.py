"""Runs llama.cpp's own programs, with its libmtmd or with Percepta's."""

import base64
import json
import os
import socket
import subprocess
import sys
import time
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from measure import BUILD, PERCEPTA, SCRATCH

BINDINGS = SCRATCH / "llama_cpp_python-0.3.36"
SOURCE = BINDINGS / "vendor/llama.cpp"
PROGRAMS = SCRATCH / "llama/bin"
SMOLVLM = "HuggingFaceTB/SmolVLM-256M-Instruct"
LOOPBACK = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def environment(ours: bool) -> dict[str, str]:
    swap = {"LD_LIBRARY_PATH": BUILD / "mtmd", "MTMD_CPP_LIB": BUILD / "mtmd"}
    paths = {"PYTHONPATH": BINDINGS, "LLAMA_CPP_LIB_PATH": PROGRAMS, "MTMD_CPP_LIB": PROGRAMS}
    return os.environ | {
        name: str(path) for name, path in (paths | swap if ours else paths).items()
    }


def smolvlm_files() -> tuple[Path, Path]:
    """The language model, by llama.cpp's converter, and the mmproj, by Percepta's."""
    from huggingface_hub import snapshot_download

    language, mmproj = SCRATCH / "smolvlm-language.gguf", SCRATCH / "smolvlm-mmproj.gguf"
    if not mmproj.exists():
        checkpoint = snapshot_download(SMOLVLM, allow_patterns=["*.json", "*.txt", "model.safe*"])
        converter = [sys.executable, str(SOURCE / "convert_hf_to_gguf.py"), checkpoint]
        subprocess.run([*converter, "--outtype", "f16", "--outfile", language], check=True)
        subprocess.run([PERCEPTA, "convert", SMOLVLM, mmproj], check=True)
    return language, mmproj


@contextmanager
def server(language: Path, mmproj: Path, ours: bool, log: Path, *options: str) -> Iterator[str]:
    """Gives llama-server's address, on the loopback."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command: list[str | Path] = [
        PROGRAMS / "llama-server",
        "-m",
        language,
        "--mmproj",
        mmproj,
        "-c",
        "4096",
    ]
    command += ["--host", "127.0.0.1", "--port", str(port), "--parallel", "1", *options]
    with (
        log.open("w") as file,
        subprocess.Popen(command, env=environment(ours), stdout=file, stderr=file) as child,
    ):
        try:
            address = f"http://127.0.0.1:{port}"
            while not _is_ready(address):
                if child.poll() is not None:
                    raise RuntimeError(f"llama-server ended:\n{log.read_text()}")
                time.sleep(0.1)
            yield address
        finally:
            child.terminate()


def _is_ready(address: str) -> bool:
    try:
        LOOPBACK.open(f"{address}/health").close()
    except OSError:
        return False
    return True


def ask(address: str, picture: bytes, before: str = "", tokens: int = 16) -> Any:
    """An OpenAI-style chat request."""
    url = f"data:image/jpeg;base64,{base64.b64encode(picture).decode()}"
    content: list[object] = [{"type": "text", "text": before}] * bool(before)
    content += [
        {"type": "image_url", "image_url": {"url": url}},
        {"type": "text", "text": "What is this?"},
    ]
    body = {
        "messages": [{"role": "user", "content": content}],
        "max_tokens": tokens,
        "temperature": 0,
    }
    request = urllib.request.Request(
        f"{address}/v1/chat/completions",
        json.dumps(body).encode(),
        {"Content-Type": "application/json"},
    )
    return json.load(LOOPBACK.open(request))
