"""Loads `percepta serve` with many clients, between runs of a local job and of Infinity.

Each request is one picture, and no server caches. Every reply is held against the job's vector.
"""

import argparse
import base64
import http.client
import json
import os
import re
import socket
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from contenders import held_to_avx2
from library_peer import Floats
from measure import PERCEPTA, ROOT, SCRATCH, Command, machine, milliseconds, note, table
from photos import MODEL, library
from PIL import Image, ImageOps

HOST = "127.0.0.1"


@dataclass
class Run:
    name: str
    rate: float
    errors: list[float]  # Of each reply, relative to the job's vector.
    megabytes: list[float]  # After each tenth of the run.


def write_pictures(folder: Path, side: int) -> list[Path]:
    paths = [folder / photo.name for photo in library(48)]
    for photo, path in zip(library(48), paths, strict=True):
        ImageOps.contain(Image.open(photo), (side, side)).save(path, quality=90)
    return paths


def run_job(paths: list[Path], copies: int, output: Path) -> Run:
    """Its time to start and load is taken off, as the servers' is."""

    def seconds(count: int) -> float:
        with tempfile.TemporaryDirectory(dir=output.parent) as folder:
            for number in range(count):
                os.link(paths[number % len(paths)], f"{folder}/{number:06}.jpg")
            array = Path(folder) / "all.npy"
            command = [
                PERCEPTA,
                "encode",
                "-m",
                MODEL,
                "--pool",
                "--normalize",
                folder,
                "-o",
                array,
            ]
            taken = milliseconds(
                lambda: subprocess.run(list(map(str, command)), check=True, capture_output=True)
            )
            array.replace(output)
        return taken / 1e3

    starting = seconds(1)
    count = copies * len(paths)
    return Run("A local job", (count - 1) / (seconds(count) - starting), [0], [])


def ask(connection: http.client.HTTPConnection, path: str, body: bytes | None = None) -> bytes:
    connection.request("POST" if body else "GET", path, body, {"Content-Type": "application/json"})
    reply = connection.getresponse()
    content = reply.read()
    if reply.status != 200:
        raise ConnectionError(f"{path} gave {reply.status}: {content[:200]!r}")
    return content


@contextmanager
def serving(command: Command) -> Iterator[tuple[int, int]]:
    """The server's port and process, once it is ready."""
    with socket.create_server((HOST, 0)) as probe:
        port = probe.getsockname()[1]
    words = [*map(str, command), "--host", HOST, "--port", str(port)]
    with (SCRATCH / f"server-{port}.log").open("w") as log:
        process = subprocess.Popen(words, stdout=log, stderr=log, cwd=SCRATCH)
    try:
        while process.poll() is None:
            with suppress(ConnectionError):
                ask(http.client.HTTPConnection(HOST, port), "/health")
                break
            time.sleep(0.2)
        else:
            raise SystemExit(f"{' '.join(words)} has failed; see {log.name}")
        yield port, process.pid
    finally:
        process.terminate()
        process.wait()


def megabytes_of(process: int) -> float:
    status = Path(f"/proc/{process}/status").read_text()
    return int(re.findall(r"VmRSS:\s*(\d+)", status)[0]) / 1e3


def load(
    name: str,
    server: tuple[int, int],
    bodies: list[bytes],
    wanted: Floats,
    clients: int,
    seconds: float,
) -> Run:
    port, process = server
    ask(http.client.HTTPConnection(HOST, port), "/v1/embeddings", bodies[0])  # To warm it up.
    began = time.monotonic()

    def client(index: int) -> list[float]:
        connection, errors = http.client.HTTPConnection(HOST, port), []
        while time.monotonic() < began + seconds:
            index = (index + 1) % len(bodies)
            (item,) = json.loads(ask(connection, "/v1/embeddings", bodies[index]))["data"]
            vector = np.frombuffer(base64.b64decode(item["embedding"]), np.float32)
            errors.append(float(np.linalg.norm(vector - wanted[index])))
        return errors

    with ThreadPoolExecutor(clients) as pool:
        results = pool.map(client, range(clients))
        megabytes = []
        for _ in range(10):
            time.sleep(seconds / 10)
            megabytes.append(megabytes_of(process))
        errors = [error for of_client in results for error in of_client]
    return Run(name, len(errors) / (time.monotonic() - began), errors, megabytes)


def body_of(path: Path) -> bytes:
    url = "data:image/jpeg;base64," + base64.b64encode(path.read_bytes()).decode()
    fields = {"model": MODEL, "input": [url], "modality": "image", "encoding_format": "base64"}
    return json.dumps(fields).encode()


def infinity(is_held: bool) -> Command:
    """On a CPU it runs pictures in f32, whatever its --dtype."""
    program = ROOT / "build/venv-infinity/bin/infinity_emb"
    options = ["--model-id", MODEL, "--device", "cpu", "--engine", "torch"]
    options += ["--no-bettertransformer", "--url-prefix", "/v1", "--log-level", "warning"]
    held = held_to_avx2("Infinity") if is_held else []
    return ["env", "DO_NOT_TRACK=1", *held, program, "v2", *options]


def report(runs: list[Run], ours: Run) -> str:
    rows = [
        [
            run.name,
            f"{run.rate:.2f}",
            "" if run is ours else f"{ours.rate / run.rate:.2f}",
            f"{len(run.errors)}, {max(run.errors):.1e}" if run.megabytes else "",
            " ".join(f"{amount:.0f}" for amount in run.megabytes),
        ]
        for run in runs
    ]
    heading = ["", "Images a second", "The server is as fast", "Replies, worst error", "MB"]
    of_jobs = statistics.mean(run.rate for run in runs if not run.megabytes)
    summary = f"The server has {ours.rate / of_jobs:.0%} of the jobs' mean rate."
    return f"{table(heading, rows)}\n\n{summary}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clients", type=int, default=32)
    parser.add_argument("--seconds", type=float, default=300, help="of Percepta's server")
    parser.add_argument("--side", type=int, default=640, help="the pictures' longer one")
    parser.add_argument("--avx2", action="store_true", help="hold every contender to AVX2")
    given = parser.parse_args()
    peer_command = infinity(given.avx2)  # First, since it asks Percepta what the CPU has.
    if given.avx2:
        os.environ["PERCEPTA_ISA"] = "avx2"
    runs: list[Run] = []

    def add(run: Run) -> Run:
        note(f"{run.name}: {run.rate:.2f} a second")
        runs.append(run)
        return run

    with tempfile.TemporaryDirectory(dir=library(1)[0].parents[1]) as folder:
        paths, vectors = write_pictures(Path(folder), given.side), Path(folder) / "vectors.npy"
        copies = max(1, round(run_job(paths, 1, vectors).rate * given.seconds / 10 / len(paths)))
        work = (list(map(body_of, paths)), np.load(vectors), given.clients)
        ours_command = [PERCEPTA, "serve", "-m", MODEL, "--cache-bytes", 0]
        with serving(peer_command) as peer, serving(ours_command) as server:
            add(load("Infinity", peer, *work, given.seconds / 10))
            add(run_job(paths, copies, vectors))
            ours = add(load("percepta serve", server, *work, given.seconds))
            add(run_job(paths, copies, vectors))
            add(load("Infinity", peer, *work, given.seconds / 10))
    print(f"{machine()}; {given.clients} clients\n\n{report(runs, ours)}")
    if max(ours.errors) > 0:
        raise SystemExit("some replies differed from the job's vectors")


if __name__ == "__main__":
    main()
