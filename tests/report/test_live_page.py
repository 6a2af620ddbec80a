"""A page that stays open in a real browser while its run trains, stops, resumes and is killed."""

import re

from selenium.webdriver import Keys
from support import SMALL, TDLEAF, TINY, WARM_PYTHON, eventually

READERS_PLACE = """
const [game, maps] = [".game input", ".maps input"].map(selector => document.querySelector(selector));
return {
  move: game.value, board: document.querySelector(".game .board").innerHTML, hasFocus: document.activeElement === game,
  stage: document.querySelector(".maps output").textContent, isOpen: document.querySelector("#all-settings").open,
  top: Math.round(document.querySelector(".game .board").getBoundingClientRect().top), isSamePage: window.isSamePage,
};
"""


def opened(process, browser):
    """Opens the page by the path that the command prints."""
    process.says("To watch")
    browser.get("file://" + re.search(r"open (\S+)", process.err)[1])


def ratings_drawn(browser):
    return browser.execute_script("return document.querySelectorAll('#curves .curve :is(circle, text)').length")


def test_the_page_is_there_before_training_begins_and_its_curve_grows(start, browser):
    process = start("train", "r", *SMALL, command=TDLEAF)
    opened(process, browser)
    assert "positions/s" not in process.err
    assert (browser.text(".headline"), "training" in browser.text("#summary")) == ("Not rated yet", True)
    browser.keep_picture("first")

    eventually(lambda: ratings_drawn(browser) >= 2)
    assert re.match(r"[+-]\d+ Elo \[|(below|above) ", browser.text(".headline"))
    assert browser.get_log("browser") == []


def test_an_update_leaves_a_busy_reader_alone_and_only_offers_the_newer_game(start, browser):
    hurried = "from tdleaf.report import live; live._INSIDES_SHARE = 1; from tdleaf import cli; cli.main()"
    opened(start("-c", hurried, "train", "r", *SMALL, "--checkpoint_seconds", 1, command=WARM_PYTHON), browser)
    eventually(lambda: browser.execute_script("return document.querySelector('.maps input')?.max > 0"))
    browser.execute_script("window.isSamePage = true")
    browser.find_element("css selector", "#all-settings summary").click()
    browser.find_element("css selector", ".maps input").send_keys(Keys.HOME)
    browser.find_element("css selector", ".game input").send_keys(Keys.ARROW_RIGHT * 3)
    browser.execute_script("document.querySelector('.game .board').scrollIntoView()")
    before, summary = browser.execute_script(READERS_PLACE), browser.text("#summary")

    offer = browser.find_element("css selector", ".newer")
    eventually(lambda: offer.is_displayed() and browser.text("#summary") != summary)
    assert browser.execute_script(READERS_PLACE) == before | {"move": "3", "hasFocus": True, "isOpen": True}
    browser.keep_picture("busy")
    older = browser.text(".game .when")
    offer.click()
    assert browser.text(".game .when") != older


def test_an_open_page_notices_a_stop_a_resume_and_a_kill(start, browser):
    first = start("train", "r", *TINY)
    opened(first, browser)
    eventually(lambda: ratings_drawn(browser))
    first.popen.terminate()
    first.finish()
    eventually(lambda: "stopped" in browser.text("#summary"))
    assert "updates itself" not in browser.text("#written")
    browser.keep_picture("stopped")

    second = start("train", "r", "--workers", 1)
    eventually(
        lambda: "training" in browser.text("#summary") and browser.find_elements("css selector", "#curves .mark")
    )
    browser.keep_picture("resumed")

    second.end()
    eventually(lambda: "no longer heard from" in browser.text("#summary"))
    assert "training" not in browser.text("#summary") and "killed" in browser.text("header")
    browser.keep_picture("killed")


def test_a_studys_page_is_there_while_it_runs_and_then_ranks_its_arms(start, browser):
    flags = ["--vary", "learning_rate=1e-9,0.01", "--seeds", 2, "--positions", 4000, "--games", 40]
    study = start("compare", "s", *TINY, *flags)
    study.says("Run 1 of 4")
    opened(study, browser)
    eventually(lambda: "of 4" in browser.text(".headline"))
    browser.keep_picture("studying")
    study.finish()
    rows = eventually(lambda: browser.text("#arms")).splitlines()
    assert rows[1].startswith("learning_rate=0.01")
    assert re.match(r"learning_rate=1e-09\t.*\]\t-\d+ \[-\d+, [+-]\d+\]\t.*\t\d+\t", rows[2])
    browser.keep_picture("studied")
