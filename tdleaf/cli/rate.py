"""`rate`."""

import contextlib
import dataclasses
import itertools
import logging
import math
from collections.abc import Mapping, Sequence
from typing import Any

from tdleaf.cli.common import pace_flag, print_json, processes_of
from tdleaf.cli.flags import Call
from tdleaf.cli.match import conditions_of, pace_of, pairs_for, pgn_saver
from tdleaf.errors import Error, InputError, suggest
from tdleaf.matches.match import play_matches
from tdleaf.matches.match_result import MatchResult, elo_fields, plan_match
from tdleaf.ratings.bradley_terry import Standing, standings
from tdleaf.runs.players import find_players
from tdleaf.system.console import ProgressLine, print_lines, table
from tdleaf.system.processes import interrupt_on_stop_signals

_log = logging.getLogger(__name__)
_MAX_PLAYERS = 100
_MAX_ANCHOR_ELO = 10_000


def _anchors(given: Sequence[str], names: Sequence[str]) -> dict[str, float]:
    anchors = {}
    for text in given:
        name, _, number = text.rpartition("=")
        try:
            elo = float(number)
        except ValueError:
            elo = math.nan
        if not name or not abs(elo) <= _MAX_ANCHOR_ELO:
            raise InputError(f"--anchor takes a player and its Elo, such as {names[0]}=0; not {text!r}.")
        if name not in names:
            raise InputError(f"The anchor {name} is not among the players. {suggest(name, names)}")
        if name in anchors:
            raise InputError(f"{name} is anchored twice. Keep one.")
        anchors[name] = elo
    return anchors or {"reference" if "reference" in names else names[0]: 0.0}


def _check_names(names: Sequence[str]) -> None:
    if not 2 <= len(names) <= _MAX_PLAYERS:
        raise InputError(f"A rating list takes from 2 to {_MAX_PLAYERS} players, not {len(names)}.")
    if repeated := [name for name in names if names.count(name) > 1]:
        raise InputError(f"{repeated[0]} is named twice. Name each player once.")


def _lines(ranked: Sequence[Standing], anchors: Mapping[str, float]) -> list[str]:
    def rating(own: Standing) -> str:
        if own.name in anchors:
            return f"{round(anchors[own.name]):+} (anchor)"
        return own.elo.text(unit="") if own.elo else "not rated"

    def points(own: Standing, other: Standing) -> str:
        scored, games = own.against.get(other.name, (0, 0))
        return f"{scored:g}/{games}" if games else "-"

    rows = [
        [f"{place}. {own.name}", rating(own), own.games, *(points(own, other) for other in ranked)]
        for place, own in enumerate(ranked, 1)
    ]
    return table(["player", "Elo [95%]", "games", *map(str, range(1, len(ranked) + 1))], rows)


def _as_json(ranked: Sequence[Standing], results: Sequence[MatchResult]) -> dict[str, Any]:
    return {
        "ratings": [{"name": own.name, **elo_fields(own.elo), "games": own.games} for own in ranked],
        "matches": [
            {"players": [each.name for each in result.match.players], **result.as_json()} for result in results
        ],
    }


def run(call: Call) -> int:
    _check_names(call.arguments)
    anchors, pairs = _anchors(call["anchor"] or (), call.arguments), pairs_for(call["games"])
    players = find_players(call.arguments, call["runs_dir"], call["game"])
    flag = pace_flag(call)
    pace = pace_of(flag, call[flag]) if flag else players[0].kind.match_limit
    interrupt_on_stop_signals()
    pattern, book = plan_match(players, [pace] * len(players), pairs, conditions_of(call))
    matches = [
        dataclasses.replace(pattern, players=two, paces=[pace] * 2) for two in itertools.combinations(players, 2)
    ]
    results = [MatchResult(match, book) for match in matches]
    progress, status = ProgressLine(), 0
    with pgn_saver(call) as save, contextlib.closing(play_matches(matches, pairs, processes_of(call))) as played:
        try:
            for index, pair in played:
                results[index].score.add(pair)
                save(pair)
                progress.show(
                    lambda: f"{sum(own.score.games for own in results):,} of {2 * pairs * len(matches):,} games"
                )
        except KeyboardInterrupt:
            _log.warning("Interrupted. The list is that of the games so far.")
            status = 1
        except Error as error:
            _log.error("%s The list is that of the games so far.", error)
            status = error.exit_status
    progress.clear()
    for result in results:
        for remark in result.remarks():
            _log.warning("%s: %s", " against ".join(player.name for player in result.match.players), remark)
    ranked = standings(call.arguments, results, anchors)
    if call["json"]:
        print_json(_as_json(ranked, results))
    else:
        print_lines(_lines(ranked, anchors))
    return status
