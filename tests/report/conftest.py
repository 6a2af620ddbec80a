import os

import pytest
from selenium import webdriver
from support import program


@pytest.fixture
def browser(tmp_path):
    """The pictures that a test keeps are for people to look at, in pytest's folder for that test."""
    options = webdriver.ChromeOptions()
    options.binary_location = program("chromium")
    quiet = ["gpu", "quic", "background-networking", "component-update", "sync", "dev-shm-usage"]
    for flag in [
        "--headless",
        "--no-first-run",
        "--host-resolver-rules=MAP * ~NOTFOUND",
        *(f"--disable-{each}" for each in quiet),
    ]:
        options.add_argument(flag)
    if os.geteuid() == 0:
        options.add_argument("--no-sandbox")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService(program("chromedriver"))) as browser:
        browser.text = lambda selector: browser.execute_script(
            "return document.querySelector(arguments[0])?.innerText ?? ''", selector
        )
        browser.keep_picture = lambda name: browser.save_screenshot(tmp_path / f"{name}.png")
        browser.set_window_size(1100, 1400)
        yield browser
