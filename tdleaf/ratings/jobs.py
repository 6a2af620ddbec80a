"""A rating job has all that a tester needs to rate one snapshot, so that testers keep nothing and share no disk."""

import contextlib
import dataclasses
import logging
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from tdleaf.config.settings import Launch
from tdleaf.envs.defaults import defaults_of
from tdleaf.errors import InputError
from tdleaf.matches.elo import Pairs
from tdleaf.matches.match import Match, PairPlayer, ignores_limit
from tdleaf.matches.players import PlayerSpec, baseline, bundled
from tdleaf.matches.score import Score
from tdleaf.matches.suites import Suite, score_suite
from tdleaf.nn.weights_file import decode_weights
from tdleaf.ratings import reference
from tdleaf.ratings.health import examined
from tdleaf.ratings.snapshots import EngineScore, Snapshot
from tdleaf.runs.players import find_player
from tdleaf.search.searcher import Limit

_log = logging.getLogger(__name__)
# Ratings of different starts share a scale, so these limits are part of the run format.
CHESS_LIMIT, OTHER_LIMIT, SUITE_LIMIT = Limit(nodes=200), Limit(depth=1), Limit(nodes=2000)
DECISIVE_CENTIPAWNS = 700
_REFERENCE_LIMIT = Limit(nodes=reference.RATING_NODES)
_ENGINE_MOVETIME_MS = 10
_MAX_PAIRS = 2000
_LOPSIDED_PAIRS = 4  # an opponent that has lost this many pairs and scored nothing has no more to tell
_PAIRS_AT_ONE_ODDS = 3
_LAST_MARGIN_ELO = 33  # a start's last rating need be no surer, as the user is waiting for it


@dataclass(frozen=True, kw_only=True)
class RatingJob:
    """`weights` and `rivals` are weights files. `seconds` are of CPU."""

    seed: int
    snapshot: Snapshot
    weights: bytes
    rivals: dict[str, bytes]
    seconds: float
    is_last: bool = False
    expected_rating: float = 0


@dataclass(frozen=True, kw_only=True)
class RatingResult:
    """`pairs` are by opponent, for the run's own scale. The rest has been added to the `snapshot`."""

    seed: int
    snapshot: Snapshot
    pairs: dict[str, Pairs]

    @property
    def games(self) -> int:
        return 2 * sum(map(sum, [*self.pairs.values(), *self.snapshot.reference_pairs.values()]))


def _rounds(cpu_seconds: float, hurry: Callable[[], bool]) -> Iterator[int]:
    """Counts from 0, at least once, until the time is used. On a busy machine that may take twice as long."""
    cpu_end, wall_end = time.process_time() + cpu_seconds, time.monotonic() + 2 * cpu_seconds
    for number in range(_MAX_PAIRS):
        yield number
        if time.process_time() > cpu_end or time.monotonic() > wall_end or hurry():
            return


def _is_worth_playing(name: str, score: Score, round_number: int) -> bool:
    """Games against a far weaker player tell little, so they get fewer turns."""
    if name == "random":
        return round_number < (_LOPSIDED_PAIRS // 2 if score.wins == score.games else 50)
    lopsided = sum(score.pairs) >= _LOPSIDED_PAIRS and score.wins > 0.9 * score.games
    return not lopsided or round_number % 8 == 0


def _pair_player(
    job: RatingJob, players: Sequence[PlayerSpec], limits: Sequence[Limit]
) -> "contextlib.closing[PairPlayer]":
    match = Match(players=players, paces=limits, seed=job.seed, decisive=DECISIVE_CENTIPAWNS)
    return contextlib.closing(PairPlayer(match))


def _play_reference(job: RatingJob, subject: PlayerSpec, rounds: Iterator[int]) -> dict[int, Pairs]:
    """The odds follow the results so far."""
    scores: dict[int, Score] = {}
    nodes = reference.nodes_to_meet(job.expected_rating)
    with _pair_player(job, [subject, bundled("reference")], [_REFERENCE_LIMIT] * 2) as player:
        for number in rounds:
            scores.setdefault(nodes, Score()).add(player.work(number, [_REFERENCE_LIMIT, Limit(nodes=nodes)]))
            pairs = {nodes: score.pairs for nodes, score in scores.items()}
            if (number + 1) % _PAIRS_AT_ONE_ODDS == 0 and (rating := reference.rating_of(pairs)):
                if job.is_last and rating.margin < _LAST_MARGIN_ELO:
                    break
                nodes = reference.nodes_to_meet(rating.elo)
    return pairs


def _play_engine(
    job: RatingJob, subject: PlayerSpec, engine: PlayerSpec, limit: Limit, rounds: Iterator[int]
) -> EngineScore:
    score = Score()
    with _pair_player(job, [subject, engine], [limit] * 2) as player:
        for number in rounds:
            score.add(player.work(number))
    for forfeit in score.forfeits[:1]:
        _log.warning("%s forfeits a game, which is left out of its Elo: %s.", engine.name, forfeit.detail)
    elo = score.elo()
    return EngineScore(
        limit=str(limit),
        wins=score.wins,
        draws=score.draws,
        losses=score.losses,
        forfeits=len(score.forfeits),
        **(dataclasses.asdict(elo) if elo and elo.is_telling else {}),
    )


@dataclass(frozen=True)
class RatingRunner:
    """One tester's game, and the suites and outside engines that its own command line gave."""

    game: str
    suites: Sequence[Suite] = ()
    engines: Sequence[tuple[PlayerSpec, Limit]] = ()

    @classmethod
    def for_launch(cls, game: str, launch: Launch) -> "RatingRunner":
        if not defaults_of(game).is_compiled and (launch.suites or launch.engines):
            raise InputError(f"Settings suites and engines are for chess, not {game}. Leave them out.")
        engines = []
        for command in launch.engines:
            engine = find_player(f"uci:{command.removeprefix('uci:')}", "", game)
            by_time = ignores_limit(engine, _REFERENCE_LIMIT) or launch.engine_movetime_ms
            limit = Limit(movetime_ms=launch.engine_movetime_ms or _ENGINE_MOVETIME_MS) if by_time else _REFERENCE_LIMIT
            engines.append((engine, limit))
        return cls(game, [Suite.read(path) for path in launch.suites], engines)

    def _play_rivals(self, job: RatingJob, subject: PlayerSpec, rounds: Iterator[int]) -> dict[str, Pairs]:
        opponents = [PlayerSpec(name, self.game, decode_weights(data, name)) for name, data in job.rivals.items()]
        opponents += [baseline(name, self.game) for name in ("material", "random")]
        limit = CHESS_LIMIT if defaults_of(self.game).is_compiled else OTHER_LIMIT
        scores = {opponent.name: Score() for opponent in opponents}
        with contextlib.ExitStack() as stack:
            players = {
                each.name: stack.enter_context(_pair_player(job, [subject, each], [limit] * 2)) for each in opponents
            }
            for number in rounds:
                for offset, (name, player) in enumerate(players.items()):
                    if _is_worth_playing(name, scores[name], number):
                        scores[name].add(player.work(number * len(players) + offset))
        return {name: score.pairs for name, score in scores.items()}

    def run(self, job: RatingJob, hurry: Callable[[], bool] = lambda: False) -> RatingResult:
        """Plays each opponent, a pair at least, until the time is used or `hurry()`."""
        weights = decode_weights(job.weights, job.snapshot.name)
        subject, snapshot = (
            PlayerSpec(job.snapshot.name, self.game, weights),
            examined(job.snapshot, weights, self.game),
        )
        if not defaults_of(self.game).is_compiled:
            pairs = self._play_rivals(job, subject, _rounds(job.seconds, hurry))
            return RatingResult(seed=job.seed, snapshot=snapshot, pairs=pairs)

        # Population-based training goes by the games among peers, so those get more of the time.
        has_peers = any(not name.startswith(f"{snapshot.network}@") for name in job.rivals)
        rival_seconds = job.seconds * (0.6 if has_peers and not job.is_last else 0.1)
        engine_seconds = job.seconds * 0.2 if self.engines else 0
        reference_seconds = job.seconds - rival_seconds - engine_seconds
        pairs = self._play_rivals(job, subject, _rounds(rival_seconds, hurry))
        snapshot = dataclasses.replace(
            snapshot,
            reference_pairs=_play_reference(job, subject, _rounds(reference_seconds, hurry)),
            suites={suite.name: score_suite(subject, suite, SUITE_LIMIT) for suite in self.suites},
            engines={
                engine.name: _play_engine(
                    job, subject, engine, limit, _rounds(engine_seconds / len(self.engines), hurry)
                )
                for engine, limit in self.engines
            },
        )
        return RatingResult(seed=job.seed, snapshot=snapshot, pairs=pairs)
