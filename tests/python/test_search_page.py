"""The search page, in Chromium."""

import base64
import shutil
from pathlib import Path

import numpy as np
import pytest
from browser import open_browser, set_screen
from documents import COLOURED_PAGES, write_pdf
from libraries import clip_of, hits_of, indexing, write_photos
from PIL import Image
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.support.select import Select
from servers import Server, until
from support import PHOTO, SPEECH, VECTORS, ffmpeg, succeed

pytestmark = pytest.mark.exhaustive

HOSTILE_NAMES = [
    "<img src=x onerror=alert(1)>.png",
    '"><script>alert(2)<\\script>.png',
    "' onfocus='alert(3)' autofocus='.png",
    "javascript:alert(4)#?&amp;%41.png",
    "${alert(5)} {{7}} \u202egpj.exe.png",
    "w" * 240 + ".png",
]


class Page:
    def __init__(self, browser):
        self.browser = browser

    def open(self, server):
        self.browser.get(server.url)
        return self

    def __getitem__(self, selector):
        return self.browser.find_element("css selector", selector)

    def each(self, selector, field="textContent"):
        script = "return [...document.querySelectorAll(arguments[0])].map(e => e[arguments[1]])"
        return self.browser.execute_script(script, selector, field)

    def press(self, *keys):
        ActionChains(self.browser).send_keys(*keys).perform()

    def wait_for(self, hits):
        """Until these files are shown, in this order."""
        until(lambda: self.each(".card .name", "title") == [hit["input"] for hit in hits])

    def search(self, words):
        self["[name=input]"].clear()
        self["[name=input]"].send_keys(words, Keys.ENTER)
        until(lambda: self.each("#results", "ariaBusy") == ["false"])

    def has_focus(self, selector, place=0):
        found = self.browser.find_elements("css selector", selector)
        return self.browser.switch_to.active_element == found[place]

    def fits_its_width(self):
        return self.each("html", "scrollWidth") == self.each("html", "clientWidth")


@pytest.fixture(scope="module")
def browser():
    with open_browser() as running:
        yield running


@pytest.fixture(scope="module")
def index(tmp_path_factory):
    root = tmp_path_factory.mktemp("library")
    (root / "files").mkdir()
    photos = [root / f"files/{number:04}.png" for number in range(66)]
    for seed, path in enumerate(photos):
        blocks = np.random.default_rng(seed).integers(0, 256, (4, 4, 3), np.uint8)
        Image.fromarray(blocks).resize((32, 32)).save(path)
    (root / "files/<b>odd").mkdir()
    for name in HOSTILE_NAMES:
        for copy in (name, f"2{name}"):
            shutil.copy(photos[-1], root / "files/<b>odd" / copy)
        photos.pop().unlink()
    write_pdf(root / "files/letter.pdf", COLOURED_PAGES)
    clip_of(
        photos[:8], root / "files/clip.webm", "-c:v", "libvpx-vp9", "-lossless", 1, seconds_each=10
    )
    clip_of(photos[8:16], root / "files/unplayable.mkv", seconds_each=10)
    succeed(*indexing(root / "files", "-o", root / "all.npy", "--fps", 0.1))
    return root / "all.npy"


@pytest.fixture(scope="module")
def server(index):
    with Server(None, "--index", index) as running:
        yield running


@pytest.fixture
def page(browser, server):
    """No test may leave an error in the console, where breaches of the page's policy show too."""
    set_screen(browser, 1280, 900)
    yield Page(browser).open(server)
    fetched = browser.execute_script(
        "return performance.getEntriesByType('resource').map(e => e.name)"
    )
    assert all(address.startswith(browser.current_url) for address in fetched)
    browser.get("about:blank")
    lines = browser.get_log("browser")
    assert [line for line in lines if line["source"] not in ("network", "recommendation")] == []


def test_by_keyboard_alone(page, index):
    hits = hits_of(index, "a cat", "-k", 48)
    until(lambda: page.has_focus("[name=input]"))
    page.press("a cat", Keys.ENTER)
    page.wait_for(hits)
    until(lambda: all(page.each(".open img", "naturalWidth")[:6]))
    page.press(Keys.TAB * 4)
    assert page.has_focus(".open", 0)
    page.press(Keys.RIGHT, Keys.DOWN, Keys.UP, Keys.ENTER)
    assert page["#viewer-path"].get_property("textContent") == hits[1]["input"]
    page.press(Keys.RIGHT)
    assert page["#viewer-path"].get_property("textContent") == hits[2]["input"]
    page.press(Keys.ESCAPE)
    assert not page["#viewer"].is_displayed() and page.has_focus(".open", 1)
    page.press("/", "a dog", Keys.ENTER)
    page.wait_for(hits_of(index, "a dog", "-k", 48))
    page["#more"].send_keys(Keys.ENTER)
    page.wait_for(hits_of(index, "a dog", "-k", 96))
    assert not page["#more"].is_displayed()


def test_filters_and_their_errors(page, index):
    page["summary"].click()
    page["[name=not]"].send_keys("a dog")
    page["[name=under]"].send_keys("<b>odd")
    page.search("a cat")
    page.wait_for(hits_of(index, "a cat", "--not", "a dog", "--under", "<b>odd"))
    page["[name=since]"].send_keys("<i>then", Keys.ENTER)
    until(lambda: "since is '<i>then'" in page["#status"].text)
    assert page.each(".card") == []


def test_a_dropped_picture_and_more_like_this(page, index):
    drop = """
        const bytes = Uint8Array.from(atob(arguments[0]), (c) => c.charCodeAt(0));
        const dataTransfer = new DataTransfer();
        dataTransfer.items.add(new File([bytes], "<u>dropped"));
        document.body.dispatchEvent(new DragEvent("drop", {dataTransfer, bubbles: true}));"""
    page.browser.execute_script(drop, base64.b64encode(PHOTO.read_bytes()).decode())
    page.wait_for(hits := hits_of(index, "--like", PHOTO, "-k", 48))
    assert page["#like bdi"].text == "<u>dropped"
    place = [hit["kind"] for hit in hits].index("picture", 1)
    page.browser.find_elements("css selector", ".similar")[place].click()
    page.wait_for(hits_of(index, "--like", hits[place]["input"], "-k", 48))
    page.search("a cat")
    page.wait_for(hits_of(index, "a cat", "--like", hits[place]["input"], "-k", 48))
    page.browser.back()
    page.browser.back()
    page.wait_for(hits)


def test_a_clip_plays_from_its_moment_or_shows_its_frame(page, index):
    page["summary"].click()
    Select(page["[name=kind]"]).select_by_value("video")
    page["#picture"].send_keys(str(frame := index.parent / "files/0007.png"))
    page.wait_for(hits := hits_of(index, "--like", frame, "--kind", "video"))
    assert hits[0]["time"] == 70 and page[".card .actions button"].text == "▶ 1:10"
    page[".open"].click()
    until(lambda: page.each("video", "currentTime")[0] > 70)
    assert (
        page.browser.execute_script("return document.querySelector('video').played.start(0)") == 70
    )
    page["#next"].click()
    until(lambda: "cannot play" in page["#viewer-note"].text)
    until(lambda: page.each("#stage img", "naturalWidth") == [32])
    page["#close"].click()
    until(lambda: page.each("#stage > *") == [])


def test_a_recording_plays_from_its_moment(page, tmp_path):
    memo = ffmpeg(
        "-stream_loop", -1, "-i", SPEECH, "-t", 40, "-af", "adelay=30s", tmp_path / "memo.ogg"
    )
    succeed(
        *indexing(tmp_path, "-o", tmp_path / "all.npy", model=VECTORS / "embedding-gemma2/model")
    )
    with Server(None, "--index", tmp_path / "all.npy") as server:
        page.open(server)["#picture"].send_keys(
            str(ffmpeg("-ss", 30, "-i", memo, tmp_path / "end.wav"))
        )
        until(lambda: page.each(".card .actions button")[:1] == ["▶ 0:30"])
        page[".open"].click()
        until(lambda: page.each("audio", "currentTime")[0] >= 30)
        assert page.each("audio", "error") == [None]


def test_a_document_opens_at_its_page(page, index):
    page["summary"].click()
    Select(page["[name=kind]"]).select_by_value("document")
    page.search("a cat")
    page.wait_for(hits := hits_of(index, "a cat", "--kind", "document"))
    page[".open"].click()
    until(lambda: page.each("#stage img", "naturalHeight") == [1600])
    assert f"Page {hits[0]['page']}" in page["#viewer-note"].text
    assert f"id={hits[0]['row']}-" in page["#stage img"].get_attribute("src")


@pytest.mark.parametrize("width", [1280, 320])
def test_hostile_names_are_text_in_every_view(page, index, width):
    set_screen(page.browser, width, 640, is_phone=width < 500)
    page["#show-duplicates"].click()
    until(lambda: len(page.each("h2")) == len(HOSTILE_NAMES))
    assert set(page.each(".card .name")) == {
        str(path) for path in (index.parent / "files/<b>odd").iterdir()
    }
    assert page.fits_its_width()
    page[".open"].click()
    for path in page.each(".card .name"):
        assert page.each("#viewer-path") == [path]
        assert page.each("#viewer", "scrollWidth") == page.each("#viewer", "clientWidth")
        page.press(Keys.RIGHT)
    page.press(Keys.ESCAPE)
    for place, path in enumerate(page.each(".card .name")):
        page.browser.execute_script(
            "document.querySelectorAll('.similar')[arguments[0]].click()", place
        )
        until(lambda: page.each("#like bdi") == [Path(path).name])  # noqa: B023
        until(lambda: page.each("#results", "ariaBusy") == ["false"])
        assert page.fits_its_width()
        page.browser.back()
        until(lambda: len(page.each("h2")) == len(HOSTILE_NAMES))
    assert page.each("b, u, i, body script, [onerror], [onfocus]") == []


def test_it_asks_for_the_key_and_follows_the_index(page, tmp_path):
    write_photos(tmp_path / "files", 3)
    succeed(*(update := indexing(tmp_path / "files", "-o", index := tmp_path / "all.npy")))
    with Server(None, "--index", index, "--api-key", "sésame") as server:
        until(page.open(server)["#login"].is_displayed)
        page.press("wrong", Keys.ENTER)
        until(lambda: "wrong" in page["#login p"].text)
        page["[name=key]"].send_keys("sésame", Keys.ENTER)
        until(lambda: page["#summary"].text == "3 images")
        page.search("a cat")
        until(lambda: page.each(".open img", "naturalWidth") == [32] * 3)
        shutil.copy(PHOTO, tmp_path / "files")
        succeed(*update)
        page.wait_for(hits_of(index, "a cat"))
        assert page["#summary"].text == "4 images"
