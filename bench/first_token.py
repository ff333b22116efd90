"""Times llama-server's first token on SmolVLM2-256M's real weights, with each libmtmd in turn."""

import argparse
import statistics
import subprocess
import time
from collections import defaultdict

from llama_programs import NEWEST, ask, smolvlm_files
from measure import SCRATCH, engine, machine, note, table
from workloads import write_picture

CONTENDERS = {
    "llama.cpp's, flash attention on": (False, "on", "auto"),
    "llama.cpp's, flash attention off": (False, "off", "auto"),
    "Percepta's, in f32": (True, "on", "f32"),
    "Percepta's": (True, "on", "auto"),
}


def requests() -> dict[str, tuple[bytes, str, str]]:
    """Each is a file, the words before it, and its kind."""
    picture = write_picture(SCRATCH / "strip.jpg", 2048, 512)  # Four tiles for both.
    clip = SCRATCH / "pan.mp4"
    pan = ["-loop", "1", "-i", str(picture), "-t", "4", "-vf", "crop=640:360:300*t:0"]
    subprocess.run(["ffmpeg", "-v", "error", "-y", *pan, "-pix_fmt", "yuv420p", clip], check=True)
    return {
        "A new picture": (picture.read_bytes(), "", "image"),
        # With other words before it, so that the server's own cache does not serve it.
        "The same picture in another prompt": (picture.read_bytes(), "Look.", "image"),
        "A clip of 4 s": (clip.read_bytes(), "", "video"),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--no-clip", action="store_true", help="It takes llama.cpp minutes")
    arguments = parser.parse_args()
    files = smolvlm_files()
    asked = {name: r for name, r in requests().items() if r[2] != "video" or not arguments.no_clip}
    times, tokens = defaultdict(list), {}
    for _ in range(arguments.rounds):
        for name, (ours, flash, precision) in CONTENDERS.items():
            options = ["-t", str(engine()["threads"]), "-fa", flash, "-c", "8192"]
            log = SCRATCH / "server.log"
            with NEWEST.server(
                *files, ours, log, *options, PERCEPTA_PRECISION=precision
            ) as address:
                for request, (file, before, kind) in asked.items():
                    began = time.perf_counter()
                    usage = ask(address, file, before, 1, kind)["usage"]
                    times[name, request].append(time.perf_counter() - began)
                    tokens[name, request] = usage["prompt_tokens"]
                    note(f"{name}: {times[name, request][-1]:.2f} s")

    def cell(key: tuple[str, str]) -> str:
        return f"{statistics.median(times[key]):.2f} s ({tokens[key]} tokens)"

    rows = [[name, *(cell((name, request)) for request in asked)] for name in CONTENDERS]
    print(f"{machine()}\n\n{table(['libmtmd', *asked], rows)}")


if __name__ == "__main__":
    main()
