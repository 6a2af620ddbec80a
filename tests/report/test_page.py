import json
import os
import shutil

import pytest
from selenium import webdriver
from support import FIXTURES, TINY, WARM_PYTHON, eventually, program, random_boards

from tdleaf.agents.networks import material_weights
from tdleaf.report.anatomy import Anatomy
from tdleaf.report.reported_run import ReportedRun
from tdleaf.report.run_charts import RunCharts
from tdleaf.runs.folder import RunFolder

NAME = "<img src=x onerror=alert(1)> $'$"
MARKUP = "</script><script>document.title='broken'</script>"


@pytest.fixture
def browser():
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
        yield browser


def test_two_runs_in_a_real_browser(run, tmp_path, browser):
    shutil.copytree(FIXTURES / "run-1", tmp_path / "log" / NAME)
    shutil.copytree(FIXTURES / "run-2", tmp_path / "log" / "plain")
    warning = {"kind": "warning", "time": 0, "text": MARKUP}
    (tmp_path / "log" / NAME / "metrics-000009.jsonl").write_text(json.dumps(warning))
    run("report", NAME, "plain")
    browser.get((tmp_path / "report.html").as_uri())

    def text(selector):
        return browser.find_element("css selector", selector).text

    assert text("h1") == f"{NAME}, plain"
    assert MARKUP in text(".warning")
    assert "automatic, now 70" in text("#settings")
    assert text(".patterns") == ""
    browser.find_element("css selector", "summary").click()
    assert "bishop pair" in text(".patterns")
    assert [each.text for each in browser.find_elements("css selector", "h2")][:2] == [
        "Strength",
        f"{NAME} plays itself",
    ]
    assert len(browser.find_element("css selector", ".game").find_elements("css selector", "[data-file]")) == 8
    assert "can rise as the network learns" in text("body")
    assert "endings" in text(".suite")
    assert (
        browser.execute_script(
            "return [...document.images].every(each => each.naturalWidth > 0) && document.images.length"
        )
        >= 3
    )
    board = browser.find_element("css selector", ".game .board")
    before = board.get_attribute("innerHTML")
    browser.find_element("css selector", ".game .next").click()
    assert board.get_attribute("innerHTML") != before
    assert text(".game output").startswith("4. ")
    for width in (1200, 360):
        browser.execute_cdp_cmd(
            "Emulation.setDeviceMetricsOverride",
            {"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": False},
        )
        assert browser.execute_script("return document.documentElement.scrollWidth") <= width
    assert browser.execute_script("return performance.getEntriesByType('resource').length") == 0
    assert browser.get_log("browser") == []


def test_piece_values_and_maps_show_what_is_in_a_network():
    weights, anatomy = material_weights("chess"), Anatomy(random_boards(30))
    assert anatomy.piece_values(weights) == pytest.approx([100, 300, 300, 500, 900])
    own_knight_on_d5 = 2 * 64 + 36  # as its king is mirrored
    weights.tensors["linear"][own_knight_on_d5] += 1  # half of this logit counts
    knight = anatomy.square_maps(weights)[1]
    assert knight[35] == pytest.approx(100, abs=4)
    assert max(abs(worth or 0) for at, worth in enumerate(knight) if at != 35) < 4


def test_runs_of_one_game_share_a_chart_with_its_landmarks():
    runs = [ReportedRun(RunFolder(FIXTURES / name), name) for name in ("run-1", "run-2", "run-2-tictactoe")]
    charts = RunCharts(runs).strength()
    assert [[series.label for series in chart.series] for chart in charts] == [["run-1", "run-2"], ["run-2-tictactoe"]]
    assert [list(chart.levels) for chart in charts] == [["material", "reference", "default"], ["material"]]


SOON = """
from tdleaf import cli
from tdleaf.report import live
live._FIRST_SECONDS = live._PERIOD_SECONDS = live._CPU_SHARE = 1
cli.main()
"""


def test_an_open_page_follows_a_live_run(start, tmp_path, browser):
    def summary():
        return browser.execute_script("return document.querySelector('#summary')?.innerText")

    process, page = (
        start("-c", SOON, "train", "r", *TINY, "--minutes", "inf", command=WARM_PYTHON),
        tmp_path / "log/r/report.html",
    )
    eventually(page.exists)
    hurry = "const usual = setTimeout; setTimeout = (action, delay) => usual(action, delay / 30)"
    browser.execute_cdp_cmd("Page.addScriptToEvaluateOnNewDocument", {"source": hurry})
    browser.get(page.as_uri())
    first = eventually(summary)
    assert "training" in first
    eventually(lambda: summary() not in (None, first))
    process.popen.terminate()
    process.finish()
    eventually(lambda: "stopped" in (summary() or ""))
    assert browser.execute_script("return 'live' in document.body.dataset") is False
