"""Times a one-word query to `percepta serve` while two of the heaviest requests are in hand."""

import base64
import http.client
import io
import json
import statistics
import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing

from measure import PERCEPTA, SCRATCH, machine, milliseconds, table
from PIL import Image

MODEL = "google/siglip-base-patch16-224"
QUERIES = 20
EMBEDDINGS = "/v1/embeddings"


def inputs(items: list[str]) -> bytes:
    return json.dumps({"input": items}).encode()


def picture(side: int, mode: str) -> str:
    file = io.BytesIO()
    Image.new(mode, (side, side)).save(file, "PNG")
    return base64.b64encode(file.getvalue()).decode()


def flat_clip() -> bytes:
    """Returns 3,500 frames of 4096 x 4096."""
    short, long = SCRATCH / "flat-short.mp4", SCRATCH / "flat.mp4"
    ffmpeg = ["ffmpeg", "-y", "-loglevel", "error"]
    source = ["-f", "lavfi", "-i", "color=gray:s=4096x4096:r=1", "-frames:v", "10"]
    subprocess.run([*ffmpeg, *source, "-preset", "superfast", short], check=True)
    subprocess.run([*ffmpeg, "-stream_loop", "349", "-i", short, "-c", "copy", long], check=True)
    return long.read_bytes()


def heavy_requests() -> Iterator[tuple[str, str, bytes]]:
    yield "60 texts, each 1 MiB of punctuation", EMBEDDINGS, inputs(["!" * 2**20] * 60)
    yield "2,048 short texts", EMBEDDINGS, inputs([f"kite {i}" for i in range(2048)])
    yield "1,000 small images", EMBEDDINGS, inputs([picture(8, "L")] * 1000)
    yield "100 images of 256 megapixels", EMBEDDINGS, inputs([picture(16000, "1")] * 100)
    yield (
        "A video of 3,500 frames of 4096²",
        "/v1/rows?pool=true&fps=1&max_frames=1000",
        flat_clip(),
    )


def ask(address: str, path: str, body: bytes | None = None) -> bytes:
    with closing(http.client.HTTPConnection(address)) as connection:
        connection.request("POST" if body else "GET", path, body)
        reply = connection.getresponse()
        if reply.status != 200:
            raise SystemExit(f"{path} gave {reply.status}: {reply.read()!r}")
        return reply.read()


def requests_in_hand(address: str) -> float:
    return float(ask(address, "/metrics").split(b"\npercepta_queue_requests ")[1].split()[0])


def query_times(address: str, others: int) -> list[str]:
    """The first query goes at once, while the others are still being parsed and planned."""
    times = []
    for _ in range(QUERIES):
        times.append(milliseconds(lambda: ask(address, EMBEDDINGS, inputs(["kite"]))))
        time.sleep(0.1)
    if requests_in_hand(address) != others:
        raise SystemExit("a heavy request ended before the last query")
    return [f"{statistics.median(times):.0f}", f"{max(times):.0f}"]


def main() -> None:
    SCRATCH.mkdir(exist_ok=True)
    command = [str(PERCEPTA), "serve", "-m", MODEL, "--port", "0", "--cache-bytes", "0", "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as server:
        try:
            lines = map(json.loads, server.stdout or [])
            address = next(line for line in lines if line["status"] == "ready")["url"][7:]
            ask(address, EMBEDDINGS, inputs(["first"]))
            rows = [["Nothing", *query_times(address, 0), ""]]
            for name, path, body in heavy_requests():
                with ExitStack() as stack:
                    for _ in range(2):
                        client = stack.enter_context(closing(http.client.HTTPConnection(address)))
                        client.request("POST", path, body)
                    times = query_times(address, 2)
                left = time.perf_counter()
                while requests_in_hand(address) > 0:
                    time.sleep(0.02)
                rows.append([name, *times, f"{1e3 * (time.perf_counter() - left):.0f}"])
        finally:
            server.terminate()
    heading = [
        "Each of two heavy requests",
        "A query's median, ms",
        "Its worst",
        "A hang-up ends them",
    ]
    print(f"{machine()}; {MODEL}\n\n{table(heading, rows)}")


if __name__ == "__main__":
    main()
