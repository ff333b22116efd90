"""Times llama-server's encoding of 1080p screenshots that differ in their clock, on SmolVLM2-256M's
trained weights, with Percepta's libmtmd: with its cache, and with the least that it can have."""

import argparse
import io
import random
import re
import statistics
import time
from collections import defaultdict

from drawn import screens, some_font
from llama_programs import NEWEST, ask, smolvlm_files
from measure import SCRATCH, engine, machine, note, table
from PIL import ImageDraw

CONTENDERS = {"No cache": "0", "The default": "256"}


def screenshot(minute: int) -> bytes:
    chance = random.Random(0)
    picture = next(screens(chance, (1920, 1080))).picture
    pen = ImageDraw.Draw(picture)
    for y in range(60, 1060, 20):  # Without these, several tiles would be equal from the start.
        pen.line((1500, y, chance.randint(1550, 1900), y), "grey", 4)
    pen.text((1820, 6), f"10:{minute:02}", "grey", some_font(chance))
    picture.save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    rounds, files, log = parser.parse_args().rounds, smolvlm_files(), SCRATCH / "server.log"
    encoding, waiting = defaultdict(list), defaultdict(list)
    options = ["-t", str(engine()["threads"]), "-fa", "on"]
    for minute in range(1, rounds + 1):
        answers = []
        for name, megabytes in CONTENDERS.items():
            with NEWEST.server(
                *files, True, log, *options, PERCEPTA_ANNOUNCE="1", PERCEPTA_CACHE_MB=megabytes
            ) as address:
                ask(address, screenshot(0), tokens=1)
                later, began = screenshot(minute), time.perf_counter()
                answers.append(ask(address, later)["choices"][0]["message"]["content"])
                waiting[name].append(time.perf_counter() - began)
            line, milliseconds = re.findall(r"(encoded .* in (\d+) ms.*)", log.read_text())[-1]
            encoding[name].append(int(milliseconds) / 1000)
            note(f"{name}: {line}")
        if len(set(answers)) > 1:
            raise SystemExit(f"The answers differ: {answers}")
    rows = [
        [name, *(f"{statistics.median(times[name]):.2f} s" for times in (encoding, waiting))]
        for name in CONTENDERS
    ]
    print(f"{machine()}\n\n{table(['', 'Encoding', 'The whole answer'], rows)}")


if __name__ == "__main__":
    main()
