"""Starts Debian's Chromium, for the search page's tests and its benchmark."""

import shutil

from selenium import webdriver

FLAGS = [
    "--headless",
    "--no-sandbox",  # The sandbox does not start as root, and only our own page is opened.
    "--disable-dev-shm-usage",
    "--disable-background-networking",
    "--disable-component-update",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--no-proxy-server",
    "--window-size=1280,900",
]


def open_browser() -> webdriver.Chrome:
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium") or "chromium"
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    for flag in FLAGS:
        options.add_argument(flag)
    driver = shutil.which("chromedriver")
    if driver is None:
        raise FileNotFoundError("there is no chromedriver; install Debian's chromium-driver")
    return webdriver.Chrome(options, webdriver.ChromeService(driver))


def set_screen(browser: webdriver.Chrome, width: int, height: int, is_phone: bool = False) -> None:
    metrics = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": is_phone}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)
