import json
import os
import shutil

import pytest
from selenium import webdriver
from support import FIXTURES, program, random_boards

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
    assert "bishop pair" in text(".patterns")
    assert "can rise as the network learns" in text("body")
    assert "endings" in text(".suite")
    assert (
        browser.execute_script(
            "return [...document.images].every(each => each.naturalWidth > 0) && document.images.length"
        )
        >= 6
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


def test_only_ratings_against_reference_share_an_axis(tmp_path):
    for name in "abcd":
        folder = shutil.copytree(FIXTURES / "run-1", tmp_path / name)
        ratings = json.loads((folder / "ratings.json").read_text())
        if name in "ab":
            ratings["snapshots"]["main@22"] |= {"rating": -400, "rating_low": -450, "rating_high": -350}
        (folder / "ratings.json").write_text(json.dumps(ratings))
    charts = RunCharts([ReportedRun(RunFolder(tmp_path / name), name) for name in "abcd"]).strength()
    assert [[series.label for series in chart.series] for chart in charts] == [["a", "b"], ["c"], ["d"]]
