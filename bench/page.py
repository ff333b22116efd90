"""Times the search page in Chromium, from a query's Enter until its thumbnails are drawn.

The index has random vectors of SigLIP's width, each for a link to one photo of 12 megapixels. The
browser's cache is off and the server keeps no thumbnails, so every one is decoded.
"""

import argparse
import json
import statistics
import subprocess
import tempfile
from pathlib import Path

from browser import open_browser, set_screen
from measure import PERCEPTA, SCRATCH, machine, result_of, table
from photos import MODEL, library
from search import write_index
from selenium.webdriver import Chrome
from selenium.webdriver.support.wait import WebDriverWait

TIME_A_QUERY = """
    const [words, done] = arguments;
    const times = [];
    const began = performance.now();
    document.addEventListener("load", function note(event) {
      if (!event.target.matches(".open img")) return;
      requestAnimationFrame(() => {
        if (times.push(performance.now() - began) < 48) return;
        document.removeEventListener("load", note, true);
        done(times);
      });
    }, true);
    document.forms.query.elements.input.value = words;
    document.forms.query.requestSubmit();
"""
QUERIES = [
    "a red kite",
    "two cats",
    "snow",
    "a birthday cake",
    "an old map",
    "the harbour at night",
    "a bicycle",
]
SHOWN = {"The first thumbnail": 0, "The first row, of 6": 5, "All 48": 47}


def time_a_query(browser: Chrome, url: str, words: str) -> list[float]:
    """A new page has no thumbnail in memory. The query comes once that shows the index's size."""
    browser.get(url)
    WebDriverWait(browser, 60).until(lambda _: browser.find_element("id", "summary").text)
    times: list[float] = browser.execute_async_script(TIME_A_QUERY, words)
    return times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--vectors", type=int, default=10**5)
    given = parser.parse_args()
    (photo,) = library(1)
    with tempfile.TemporaryDirectory(dir=SCRATCH) as scratch:
        folder = Path(scratch)
        one, many = folder / "one.npy", folder / "many.npy"
        result_of([PERCEPTA, "encode", "-m", MODEL, "--pool", photo, photo, "-o", one, "--json"])
        write_index(one, many, given.vectors, folder)
        for row in range(given.vectors):
            (folder / f"IMG_{row:07}.jpg").symlink_to(photo)
        command = [str(PERCEPTA), "serve", "--index", str(many), "--port", "0", "--json"]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as server, open_browser() as browser:
            try:
                reports = map(json.loads, server.stdout or [])
                url = next(report["url"] for report in reports if report["status"] == "ready")
                set_screen(browser, 1400, 900)
                browser.execute_cdp_cmd("Network.enable", {})
                browser.execute_cdp_cmd("Network.setCacheDisabled", {"cacheDisabled": True})
                rounds = [time_a_query(browser, url, words) for words in QUERIES]
            finally:
                server.terminate()
    rows = []
    for name, place in SHOWN.items():
        times = [one_round[place] for one_round in rounds]
        rows.append(
            [name, *(f"{ms:.0f}" for ms in (times[0], statistics.median(times), max(times)))]
        )
    heading = ["", "First query, ms", "Median", "Most"]
    print(f"{machine()}; {given.vectors} vectors\n\n{table(heading, rows)}")


if __name__ == "__main__":
    main()
