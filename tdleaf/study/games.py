"""Plays a study's networks against each other. Results are kept as they come, so that a stopped study goes on."""

import contextlib
import logging
import math
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from tdleaf.matches.match import Match, play_matches
from tdleaf.matches.players import PlayerSpec
from tdleaf.matches.score import Score
from tdleaf.ratings.bradley_terry import Result
from tdleaf.ratings.jobs import DECISIVE_CENTIPAWNS
from tdleaf.runs.folder import Damaged, RunFolder
from tdleaf.search.searcher import Limit
from tdleaf.system.console import ProgressLine
from tdleaf.system.files import json_bytes, write_whole
from tdleaf.system.processes import usable_cores

_log = logging.getLogger(__name__)
_PAIRS_IN_A_ROUND = 10
Pairing = tuple[str, str]


def _stored_results(folder: RunFolder, name: str) -> list[Result]:
    try:
        return folder.read_json(name, list[Result]) or []
    except Damaged as damage:
        _log.warning("%s Playing those games again.", damage)
        return []


def _play_round(
    pairings: Sequence[Pairing],
    players: Mapping[str, PlayerSpec],
    limit: Limit,
    number: int,
    progress: ProgressLine,
    line: str,
) -> list[Result]:
    matches = [
        Match(
            players=[players[name] for name in pairing],
            paces=[limit] * 2,
            seed=number << 20 | index,
            decisive=DECISIVE_CENTIPAWNS,
        )
        for index, pairing in enumerate(pairings)
    ]
    scores = [Score() for _ in matches]
    with contextlib.closing(play_matches(matches, _PAIRS_IN_A_ROUND, usable_cores())) as played:
        for index, pair in played:
            scores[index].add(pair)
            progress.show(lambda: line)
    return [Result(*pairing, score.pairs, trial=number) for pairing, score in zip(pairings, scores, strict=True)]


def play_study(
    folder: RunFolder,
    players: Mapping[str, PlayerSpec],
    games: Mapping[Pairing, float],
    limit: Limit,
    show: Callable[[str], None],
) -> list[Result]:
    """Plays at least so many `games` of each pairing, in rounds. Returns one result for each."""
    file = f"games-{limit.nodes or limit.depth}.json"
    results, progress = _stored_results(folder, file), ProgressLine()
    rounds = {pairing: math.ceil(count / (2 * _PAIRS_IN_A_ROUND)) for pairing, count in games.items()}
    done = {(each.first, each.second, each.trial) for each in results}
    for number in range(max(rounds.values())):
        if pairings := [each for each, count in rounds.items() if number < count and (*each, number) not in done]:
            show(line := f"Rating: round {number + 1} of {max(rounds.values())}")
            results += _play_round(pairings, players, limit, number, progress, line)
            write_whole(Path(folder.root) / file, json_bytes(results))
    progress.clear()
    totals = {pairing: [0] * 5 for pairing in games}
    for each in results:
        if (pairing := (each.first, each.second)) in totals:
            totals[pairing] = [before + more for before, more in zip(totals[pairing], each.pairs, strict=True)]
    return [Result(*pairing, pairs) for pairing, pairs in totals.items()]
