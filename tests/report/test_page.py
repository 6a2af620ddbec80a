import copy
import dataclasses
import json
import re
import shutil

import pytest
from selenium.webdriver import Keys
from support import FIXTURES, random_boards

from tdleaf.agents.networks import material_weights
from tdleaf.report.anatomy import Anatomy
from tdleaf.report.reported_run import ReportedRun
from tdleaf.report.run_charts import RunCharts
from tdleaf.runs.folder import RunFolder

NAME = "<img src=x onerror=alert(1)> $'$"
MARKUP = "</script><script>document.title='broken'</script>"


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
    assert text(".patterns") == text("#settings") == ""
    for summary in browser.find_elements("css selector", "summary"):
        summary.click()
    assert "automatic, now 70" in text("#settings")
    assert "bishop pair" in text(".patterns")
    assert [each.text for each in browser.find_elements("css selector", "h2")][:2] == [
        "Strength",
        f"{NAME} plays itself",
    ]
    assert len(browser.find_element("css selector", ".game").find_elements("css selector", "[data-file]")) == 8
    assert "can rise as the network learns" in text("body")
    assert "endings" in text(".suite")
    assert len(browser.find_elements("css selector", "svg.chart .curve")) >= 6
    board = browser.find_element("css selector", ".game .board")
    before = board.get_attribute("innerHTML")
    browser.find_element("css selector", ".game .next").click()
    assert board.get_attribute("innerHTML") != before
    assert text(".game output").startswith("4. ")
    fetched = browser.execute_script("return performance.getEntriesByType('resource').map(each => each.name)")
    assert all(name.startswith(browser.current_url) for name in fetched)
    assert browser.get_log("browser") == []


OVERFLOWING = """
const cutOff = (each) => each.getBoundingClientRect().right > innerWidth || each.getBoundingClientRect().left < 0
  || (each instanceof HTMLElement && each.scrollWidth > each.clientWidth + 1);
return [...document.querySelectorAll("h1, .headline, .verdict li, .patterns td, .scroll, svg.chart text")]
  .filter(cutOff).map(each => each.outerHTML);
"""


@pytest.mark.parametrize(("theme", "is_bright"), [("light", True), ("dark", False)])
def test_nothing_is_cut_off_on_a_phone_in_either_theme(run, tmp_path, browser, theme, is_bright):
    run("report", FIXTURES / "run-2-attack-states", "--output", "report.html")
    phone = {"width": 390, "height": 3600, "deviceScaleFactor": 1, "mobile": True}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", phone)
    browser.execute_cdp_cmd(
        "Emulation.setEmulatedMedia", {"features": [{"name": "prefers-color-scheme", "value": theme}]}
    )
    browser.get((tmp_path / "report.html").as_uri())
    browser.execute_script("document.querySelectorAll('details').forEach(each => each.open = true)")
    browser.keep_picture("phone")
    assert browser.execute_script("return [innerWidth, document.documentElement.scrollWidth]") == [390, 390]
    assert browser.execute_script(OVERFLOWING) == []

    def brightness(selector, part):
        colour = browser.find_element("css selector", selector).value_of_css_property(part)
        return sum(map(int, re.findall(r"\d+", colour)[:3])) / 3

    assert (brightness("body", "background-color") > 200, brightness("svg.chart text", "fill") < 60) == (is_bright,) * 2


def test_the_back_button_leaves_the_slider_and_the_board_in_step(run, tmp_path, browser):
    run("report", FIXTURES / "run-1", "--output", "report.html")
    browser.get((tmp_path / "report.html").as_uri())
    browser.find_element("css selector", ".game input").send_keys(Keys.ARROW_RIGHT * 5)
    browser.get("about:blank")
    browser.back()
    move = int(browser.find_element("css selector", ".game input").get_property("value"))
    assert browser.text(".game output").startswith(browser.find_elements("css selector", ".moves li")[move].text)


def test_piece_values_and_maps_show_what_is_in_a_network():
    weights, anatomy = material_weights("chess"), Anatomy(random_boards(30))
    assert anatomy.piece_values(weights) == pytest.approx([100, 300, 300, 500, 900])
    weights = dataclasses.replace(weights, tensors=copy.deepcopy(weights.tensors))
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
