"""`compare`."""

import logging
from collections.abc import Sequence
from typing import Any

from tdleaf.cli.commands import SETTINGS
from tdleaf.cli.common import print_json, settings_of
from tdleaf.cli.flags import Call, plain_value
from tdleaf.comparison import run_study
from tdleaf.errors import InputError, suggest
from tdleaf.report.templates import REPORT_FILE
from tdleaf.study.results import StudyResults
from tdleaf.system.console import cpu_time, print_lines, table
from tdleaf.system.processes import interrupt_on_stop_signals

_log = logging.getLogger(__name__)
_TRUTHS = {"true": True, "1": True, "false": False, "0": False}


def _value(name: str, text: str) -> Any:
    flag = SETTINGS[name.partition(".")[0]]
    if flag.kind is tuple:
        raise InputError(f"{name} is a list, and cannot be varied.")
    if flag.kind is dict:
        return plain_value(text)
    if flag.kind is not bool:
        return flag.value_of(text)
    if text.lower() not in _TRUTHS:
        raise InputError(f"{name} is true or false, not {text!r}.")
    return _TRUTHS[text.lower()]


def _varied(given: Sequence[str]) -> dict[str, list[Any]]:
    varied = {}
    for text in given:
        name, equals, values = text.partition("=")
        name = name.strip().replace("-", "_")
        if not equals:
            raise InputError(f"--vary takes a setting and its values, such as td_lambda=0.5,0.9; not {text!r}.")
        if name not in SETTINGS and not name.startswith("rule_args."):
            raise InputError(f"There is no setting {name!r}. {suggest(name, SETTINGS)}")
        if name in varied:
            raise InputError(f"{name} is varied twice. Give all its values at once.")
        varied[name] = [_value(name, value.strip()) for value in values.split(",")]
    return varied


def _lines(results: StudyResults) -> list[str]:
    rows = [
        [
            arm.label,
            arm.last.rating.text(unit=""),
            " ".join(f"{round(elo):+}" for elo in arm.last.seed_elos),
            arm.last.positions,
            cpu_time(3600 * arm.last.core_hours),
        ]
        for arm in results.ranked
    ]
    return [*table(["arm", "Elo [95%]", "each seed", "positions", "trained for"], rows), "", *results.findings()]


def run(call: Call) -> int:
    varied = _varied(call["vary"] or ())
    if both := [name for name in varied if name in call.given]:
        raise InputError(f"{both[0]} is both varied and given as --{both[0]}. Keep one.")
    learned, where = settings_of(call)
    interrupt_on_stop_signals()
    try:
        study, results = run_study(
            call.arguments[0], learned | where, varied, call["seeds"], call["games"], call["match_nodes"]
        )
    except KeyboardInterrupt:
        _log.warning("Stopped. The same command goes on from here.")
        return 1
    _log.info("The table, the curves and %s are in %s.", REPORT_FILE, study.folder.place)
    if call["json"]:
        print_json(results.as_json())
    else:
        print_lines(_lines(results))
    return 0
