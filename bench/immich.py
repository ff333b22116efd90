"""Gives `percepta serve --immich` the work of Immich's smart search, beside ONNX Runtime.

As in Immich, each request is one JPEG preview, and two are sent at a time. No server sees a
picture twice.
"""

import argparse
import http.client
import io
import itertools
import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
from huggingface_hub import hf_hub_download
from measure import PERCEPTA, ROOT, SCRATCH, Command, kept, machine, milliseconds, note, table
from photos import library
from PIL import Image
from serve import megabytes_of

sys.path.append(str(ROOT / "tools"))
from reference_immich import FILES, Floats

NAME, REPOSITORY = "ViT-B-16-SigLIP2__webli", "timm/ViT-B-16-SigLIP2"
PREVIEW = (1920, 1440)
CLIENTS = 2
BOUNDARY = "7f3a9c51e8d24b06a1c5"
QUERIES = ["a rocket at dusk", "a cup of coffee", "a cat", "an astronaut", "a red motorcycle"]


def body_of(kind: str, part: str, content: bytes) -> bytes:
    entries = json.dumps({"clip": {kind: {"modelName": NAME}}}).encode()
    head = f'--{BOUNDARY}\r\nContent-Disposition: form-data; name="%s"\r\n\r\n'.encode()
    parts = [head % b"entries" + entries, head % part.encode() + content]
    return b"\r\n".join([*parts, f"--{BOUNDARY}--\r\n".encode()])


def previews(count: int) -> list[bytes]:
    """The requests for `count` pictures, each of which is another crop of a photograph."""
    photos = library(len(QUERIES))
    spare, (width, height) = count // len(photos), PREVIEW
    scenes = [Image.open(photo).resize((width + spare, height + spare)) for photo in photos]

    def request(number: int) -> bytes:
        shift, scene = divmod(number, len(scenes))
        jpeg, box = io.BytesIO(), (shift, shift, shift + width, shift + height)
        scenes[scene].crop(box).save(jpeg, "JPEG", quality=80, subsampling="4:4:4")
        return body_of("visual", "image", jpeg.getvalue())

    return list(map(request, range(count)))


@dataclass
class Server:
    address: str
    process: int

    def predict(self, body: bytes) -> Floats:
        connection = http.client.HTTPConnection(self.address)
        headers = {"Content-Type": f"multipart/form-data; boundary={BOUNDARY}"}
        connection.request("POST", "/predict", body, headers)
        reply = connection.getresponse()
        content = reply.read()
        connection.close()
        if reply.status != 200:
            raise SystemExit(f"/predict gave {reply.status}: {content[:300]!r}")
        return np.array(json.loads(json.loads(content)["clip"]), np.float32)

    def search(self, query: str) -> Floats:
        return self.predict(body_of("textual", "text", query.encode()))

    def index(self, bodies: list[bytes]) -> tuple[float, list[Floats]]:
        """The pictures a second, and their vectors."""
        began = time.perf_counter()
        with ThreadPoolExecutor(CLIENTS) as pool:
            vectors = list(pool.map(self.predict, bodies))
        return len(bodies) / (time.perf_counter() - began), vectors


@dataclass
class Contender:
    name: str
    command: Command
    rates: list[float] = field(default_factory=list)
    vectors: list[Floats] = field(default_factory=list)
    megabytes: list[float] = field(default_factory=list)
    first_searches: list[float] = field(default_factory=list)  # In seconds.


@contextmanager
def serving(command: Command) -> Iterator[Server]:
    words, log = list(map(str, command)), SCRATCH / "immich-servers.log"
    with (
        log.open("a") as errors,
        subprocess.Popen(words, stdout=subprocess.PIPE, stderr=errors, text=True) as process,
    ):
        try:
            lines = map(json.loads, process.stdout or [])
            ready = next((line for line in lines if line["status"] == "ready"), None)
            if ready is None:
                raise SystemExit(f"{' '.join(words)} has failed; see {log}")
            yield Server(urlsplit(ready["url"]).netloc, process.pid)
        finally:
            process.terminate()


def exported_peer() -> Command:
    folder = Path([hf_hub_download(REPOSITORY, file) for file in FILES].pop()).parent
    script = Path(__file__).with_name("immich_peer.py")
    start: list[str | Path] = ["env", f"PYTHONPATH={ROOT / 'tools'}", sys.executable, script]
    start += [NAME, folder]

    def export(towers: Path) -> None:
        subprocess.run([*start, towers, "--export"], check=True)

    return [*start, kept(SCRATCH / "immich-onnx/towers", export)]


def fastest_settings(peer: Command, bodies: list[bytes]) -> Command:
    """Tries the peer with each likely number of threads, spinning while idle or not."""
    cores = len(os.sched_getaffinity(0))

    def rate_with(settings: Command) -> float:
        with serving([*peer, *settings]) as server:
            server.index(bodies[:CLIENTS])
            rate = server.index(bodies)[0]
        note(f"ONNX Runtime with {' '.join(map(str, settings))}: {rate:.2f} a second")
        return rate

    candidates = [
        ["--threads", threads, "--spins", spins]
        for threads in sorted({max(1, cores // CLIENTS), cores})
        for spins in ([0, 1] if threads > 1 else [0])
    ]
    return max(candidates, key=rate_with)


def run_rounds(
    contenders: list[Contender], warming: list[bytes], rounds: list[list[bytes]]
) -> None:
    """In each round, each server answers a search and then indexes the round's pictures."""
    with ExitStack() as stack:
        servers = [stack.enter_context(serving(each.command)) for each in contenders]
        for server in servers:
            server.index(warming)
        for query, bodies in zip(itertools.cycle(QUERIES), rounds):
            for server, contender in zip(servers, contenders, strict=True):
                contender.vectors.append(server.search(query))
                rate, vectors = server.index(bodies)
                contender.rates.append(rate)
                contender.vectors += vectors
                contender.megabytes.append(megabytes_of(server.process))
            note(", ".join(f"{each.rates[-1]:.2f}" for each in contenders) + " a second")


def first_search(server: Server) -> float:
    return milliseconds(lambda: server.search(QUERIES[0])) / 1e3


def time_first_searches(ours: Contender, peers: list[Contender], rounds: int) -> float:
    """Returns our megabytes when idle. Immich's idle service is a new process, as each peer is."""
    with serving([*ours.command, "--idle-timeout", 1]) as server:
        first_search(server)
        for _ in range(rounds):
            time.sleep(3)
            idle = megabytes_of(server.process)
            ours.first_searches.append(first_search(server))
            for peer in peers:
                with serving(peer.command) as fresh:
                    peer.first_searches.append(first_search(fresh))
    return idle


def report(ours: Contender, peers: list[Contender]) -> str:
    def row(each: Contender) -> list[str]:
        rate, megabytes = statistics.median(each.rates), max(each.megabytes)
        return [
            each.name,
            f"{rate:.2f}",
            "" if each is ours else f"{statistics.median(ours.rates) / rate:.2f}",
            f"{megabytes:.0f}",
            "" if each is ours else f"{max(ours.megabytes) / megabytes:.2f}",
            f"{statistics.median(each.first_searches):.2f}",
        ]

    heading = ["", "Images a second", "Percepta is as fast", "MB with both encoders"]
    heading += ["Percepta's share of that", "Seconds of a first search"]
    targets = ["Target", "", "1.7", "", "0.33", "1"]
    return table(heading, [*map(row, [ours, *peers]), targets])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--pictures", type=int, default=40, help="in a round")
    given = parser.parse_args()
    bodies = previews(given.rounds * given.pictures + CLIENTS)
    rounds = [bodies[CLIENTS + number :: given.rounds] for number in range(given.rounds)]
    peer = exported_peer()
    settings = fastest_settings(peer, rounds[0])
    ours = Contender("Percepta", [PERCEPTA, "serve", "--immich", "--port", 0, "--json"])
    peers = [
        Contender("ONNX Runtime", [*peer, *settings]),
        Contender("The same, with mapped weights", [*peer, *settings, "--layout", "mapped"]),
    ]
    run_rounds([ours, *peers], bodies[:CLIENTS], rounds)
    idle = time_first_searches(ours, peers, given.rounds)
    worst = np.linalg.norm(np.subtract(ours.vectors, peers[0].vectors), axis=1).max()
    print(f"{machine()}; {NAME}; the peer has {' '.join(map(str, settings))}\n")
    print(f"{report(ours, peers)}\n")
    print(f"Idle, Percepta has {idle:.0f} MB. Its vectors are within {worst:.1e} of the peer's.")


if __name__ == "__main__":
    main()
