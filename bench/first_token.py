"""Times llama-server's first token on SmolVLM2-256M's real weights, with and without Percepta."""

import argparse
import statistics
import time
from collections import defaultdict

from llama_programs import NEWEST, ask, smolvlm_files
from measure import SCRATCH, engine, machine, note, table
from workloads import write_picture

# The second has other words before the picture, so that the server's own cache does not serve it.
REQUESTS = {"A new image": "", "The same image in another prompt": "Look."}
CONTENDERS: dict[str, tuple[bool | str, str]] = {
    "llama.cpp's own, flash attention on": (False, "on"),
    "llama.cpp's own, flash attention off": (False, "off"),
    "Percepta's device": ("device", "on"),
    "Percepta's libmtmd": (True, "on"),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    rounds, files = parser.parse_args().rounds, smolvlm_files()
    picture = write_picture(SCRATCH / "strip.jpg", 2048, 512).read_bytes()  # Four tiles for both.
    times, tokens, log = defaultdict(list), {}, SCRATCH / "server.log"
    for _ in range(rounds):
        for name, (ours, flash) in CONTENDERS.items():
            options = ["-t", str(engine()["threads"]), "-fa", flash]
            with NEWEST.server(*files, ours, log, *options) as address:
                for request, before in REQUESTS.items():
                    began = time.perf_counter()
                    tokens[name] = ask(address, picture, before, 1)["usage"]["prompt_tokens"]
                    times[name, request].append(time.perf_counter() - began)
                    note(f"{name}: {times[name, request][-1]:.2f} s")
    rows = [
        [name, tokens[name], *(f"{statistics.median(times[name, r]):.2f} s" for r in REQUESTS)]
        for name in CONTENDERS
    ]
    print(f"{machine()}\n\n{table(['Encoder', 'Tokens', *REQUESTS], rows)}")


if __name__ == "__main__":
    main()
