"""Rates all of a study's runs, at their ends and along the way, on one scale. Its 0 is the mean of their ends."""

import collections
import contextlib
import logging
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tdleaf.matches.elo import Elo
from tdleaf.matches.match import Match, play_matches
from tdleaf.matches.players import PlayerSpec, checked_game
from tdleaf.matches.score import Score
from tdleaf.ratings.bradley_terry import EloScale, Result
from tdleaf.ratings.jobs import DECISIVE_CENTIPAWNS, landmark_player
from tdleaf.runs.checkpoints import MANIFEST, RunState, read_checkpoint, stored_updates
from tdleaf.runs.counters import Counters
from tdleaf.runs.folder import Damaged, RunFolder
from tdleaf.runs.standing import read_ratings
from tdleaf.search.searcher import Limit
from tdleaf.study.plan import Arm, Study, shared_settings
from tdleaf.study.results import ArmResult, Point, StudyResults, arm_ratings
from tdleaf.system.console import ProgressLine
from tdleaf.system.files import json_bytes, write_whole
from tdleaf.system.processes import usable_cores

_log = logging.getLogger(__name__)
_PAIRS_IN_A_ROUND = 10
_SHARES = (1 / 8, 1 / 4, 1 / 2, 1)  # of a run's positions, at which it is rated
_MAX_STEPS = 6  # a run's last network meets those this many places before and after it
_CURVE_SHARE = 1 / 8  # of the games, for each of an earlier network's pairings
Pairing = tuple[str, str]


@dataclass(frozen=True)
class _Stage:
    player: PlayerSpec
    counters: Counters


def _stages(run: RunFolder, game: str | None) -> list[_Stage]:
    """The checkpoints nearest to the shares. Of a population, the network that ends strongest."""
    states = {update: run.read_json(f"checkpoints/{update}/state.json", RunState) for update in stored_updates(run)}
    positions = {update: state.total.positions for update, state in states.items() if state}
    ratings, end, stages = read_ratings(run), max(positions), []
    strongest = ratings.snapshots[ratings.strongest(ratings.newest().values())].network if ratings.newest() else None
    for share in _SHARES:
        update = min(reversed(positions), key=lambda update: abs(positions[update] - share * positions[end]))
        checkpoint = read_checkpoint(run, update)
        network = strongest or next(iter(checkpoint.weights))
        weights = checkpoint.weights[network]
        # The digest tells this network from that of a run which was deleted and trained anew.
        digest = (run.read_json(f"checkpoints/{update}/{MANIFEST}", dict[str, str]) or {})[f"{network}.safetensors"]
        name = f"{run.name}@{update} {digest[:8]}"
        stages.append(_Stage(PlayerSpec(name, checked_game(weights, game, run.name), weights), checkpoint.state.total))
    return stages


def _pairings(runs: Sequence[Sequence[_Stage]], landmark: str, games: int) -> dict[Pairing, float]:
    """How many games each two networks play."""
    wanted: dict[Pairing, float] = collections.defaultdict(float)

    def add(one: str, other: str, count: float) -> None:
        if one != other:
            pairing = min(one, other), max(one, other)
            wanted[pairing] = max(wanted[pairing], count)

    opponents = min(len(runs) - 1, 2 * _MAX_STEPS)
    for index, stages in enumerate(runs):
        last, following = stages[-1].player.name, runs[(index + 1) % len(runs)]
        add(last, landmark, games / len(runs))
        for step in range(1, _MAX_STEPS + 1):
            add(last, runs[(index + step) % len(runs)][-1].player.name, games / opponents)
        for at, stage in enumerate(stages[:-1]):
            add(stage.player.name, stages[at + 1].player.name, games * _CURVE_SHARE)
            add(stage.player.name, following[at + 1].player.name, games * _CURVE_SHARE)
    return wanted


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


def _play_study(
    folder: RunFolder,
    players: Mapping[str, PlayerSpec],
    games: Mapping[Pairing, float],
    limit: Limit,
    show: Callable[[str], None],
) -> list[Result]:
    """Plays at least so many `games` of each pairing, in rounds. Returns one result for each.

    Results are kept as they come, so that a stopped study goes on.
    """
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


def _mean_lead(scale: EloScale, names: Sequence[str], zero: Sequence[str]) -> Elo:
    weights: dict[str, float] = collections.defaultdict(float)
    for name in names:
        weights[name] += 1 / len(names)
    for name in zero:
        weights[name] -= 1 / len(zero)
    return scale.combination(weights)


def _points(scale: EloScale, arms: Sequence[Sequence[_Stage]], zero: Sequence[str]) -> list[Point]:
    """Each arm's point at one share. `arms` has that stage of each of its seeds."""
    names = [[stage.player.name for stage in stages] for stages in arms]
    seed_elos = [[_mean_lead(scale, [name], zero).elo for name in own] for own in names]
    ratings = arm_ratings(seed_elos, [_mean_lead(scale, own, zero).margin for own in names])
    return [
        Point(
            positions=round(np.mean([stage.counters.positions for stage in stages])),
            core_hours=float(np.mean([stage.counters.core_hours for stage in stages])),
            rating=rating,
            seed_elos=elos,
        )
        for stages, rating, elos in zip(arms, ratings, seed_elos, strict=True)
    ]


def rate_study(study: Study, games: int, nodes: int, show: Callable[[str], None]) -> StudyResults:
    stages: Mapping[tuple[str, int], list[_Stage]] = {
        (arm.label, seed): _stages(study.run_folder(arm, seed), study.settings.get("game")) for arm, seed in study.runs
    }
    runs = list(stages.values())
    example = runs[0][0].player
    landmark, limit = landmark_player(example.kind.anchor, example.game)
    limit = Limit(nodes=nodes) if limit.nodes else limit
    players = {stage.player.name: stage.player for own in runs for stage in own} | {landmark.name: landmark}
    results = _play_study(study.folder, players, _pairings(runs, landmark.name, games), limit, show)

    ends = [own[-1].player.name for own in runs]
    scale = EloScale(results, {ends[0]: 0})
    by_share = [
        _points(scale, [[stages[arm.label, seed][at] for seed in study.seeds] for arm in study.arms], ends)
        for at in range(len(_SHARES))
    ]

    def games_of(arm: Arm) -> int:
        lasts = {stages[arm.label, seed][-1].player.name for seed in study.seeds}
        return sum(2 * sum(each.pairs) for each in results if lasts & {each.first, each.second})

    return StudyResults(
        name=study.folder.name,
        settings=shared_settings(study),
        arms=[
            ArmResult(label=arm.label, settings=arm.settings, curve=list(curve), games=games_of(arm))
            for arm, curve in zip(study.arms, zip(*by_share, strict=True), strict=True)
        ],
        limit=str(limit),
        landmark=landmark.name,
        landmark_rating=_mean_lead(scale, [landmark.name], ends),
    )
