"""A rating job has all that a tester needs to rate one snapshot, so that testers keep nothing and share no disk."""

import collections
import contextlib
import dataclasses
import logging
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from tdleaf.agents.game_kinds import kind_of
from tdleaf.config.settings import Launch
from tdleaf.matches.elo import Elo, Pairs
from tdleaf.matches.match import Match, PairPlayer, ignores_limit
from tdleaf.matches.players import PlayerSpec, baseline, bundled, outside_player
from tdleaf.matches.score import Score
from tdleaf.matches.suites import Suite, score_suite
from tdleaf.nn.weights_file import decode_weights
from tdleaf.ratings.bradley_terry import EloScale, Estimate, Result
from tdleaf.ratings.health import examined
from tdleaf.ratings.ratings import landmark_to_meet, landmarks
from tdleaf.ratings.snapshots import EngineScore, Snapshot
from tdleaf.search.searcher import Limit

_log = logging.getLogger(__name__)
SUITE_LIMIT = Limit(nodes=2000)
DECISIVE_CENTIPAWNS = 700
_ENGINE_MOVETIME_MS = 10
_MAX_PAIRS = 2000
_LOPSIDED_PAIRS = 4
_ENGINE_SHARE = 0.2  # of the time
_LAST_MARGIN_ELO = 33  # a launch's last rating need be no surer, because the user is waiting for it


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
    """`pairs` are by opponent. All other findings are in the `snapshot`."""

    seed: int
    snapshot: Snapshot
    pairs: dict[str, Pairs]

    @property
    def games(self) -> int:
        return 2 * sum(map(sum, self.pairs.values()))

    def rating(self, anchor: str) -> Elo:
        """From this job's games alone. The chief's rating also counts the games of all other snapshots."""
        known, name = landmarks(anchor), self.snapshot.name
        return EloScale([Result(name, rival, pairs) for rival, pairs in self.pairs.items()], known).rating(name)


def _rounds(cpu_seconds: float, hurry: Callable[[], bool]) -> Iterator[int]:
    """Counts from 0, at least once, until the time is used. On a busy machine that may take three times as long."""
    cpu_end, wall_end = time.process_time() + cpu_seconds, time.monotonic() + 3 * cpu_seconds
    for number in range(_MAX_PAIRS):
        yield number
        if time.process_time() > cpu_end or time.monotonic() > wall_end or hurry():
            return


def _is_lopsided(score: Score) -> bool:
    return sum(score.pairs) >= _LOPSIDED_PAIRS and max(score.wins, score.losses) > 0.9 * score.games


def landmark_player(name: str, game: str) -> tuple[PlayerSpec, Limit]:
    player, _, nodes = name.partition("/")
    limit = Limit(nodes=int(nodes)) if nodes else kind_of(game).rating_limit
    return baseline(player, game) if player == "material" else bundled(player), limit


def _pair_player(
    job: RatingJob, players: Sequence[PlayerSpec], limits: Sequence[Limit]
) -> "contextlib.closing[PairPlayer]":
    match = Match(players=players, paces=limits, seed=job.seed, decisive=DECISIVE_CENTIPAWNS)
    return contextlib.closing(PairPlayer(match))


def _play_for_rating(job: RatingJob, subject: PlayerSpec, rounds: Iterator[int]) -> dict[str, Pairs]:
    """Every second pair is against the landmark nearest to the rating so far. The rivals share the other pairs."""
    kind, rating = kind_of(subject.game), job.expected_rating
    scores: dict[str, Score] = collections.defaultdict(Score)
    players: dict[str, PairPlayer] = {}
    with contextlib.ExitStack() as stack:
        for number in rounds:
            landmark = landmark_to_meet(kind.anchor, rating)
            rivals = [name for name in job.rivals if not _is_lopsided(scores[name])]
            meets_rival = rivals and (number % 2 or _is_lopsided(scores[landmark]))
            name = min(rivals, key=lambda name: scores[name].games) if meets_rival else landmark
            if name not in players:
                if name in job.rivals:
                    opponent = PlayerSpec(name, subject.game, decode_weights(job.rivals[name], name))
                    limit = kind.rating_limit
                else:
                    opponent, limit = landmark_player(name, subject.game)
                players[name] = stack.enter_context(_pair_player(job, [subject, opponent], [kind.rating_limit, limit]))
            scores[name].add(players[name].work(number))
            if name == landmark:
                results = [
                    Result(subject.name, each, own.pairs) for each, own in scores.items() if each not in job.rivals
                ]
                prior = Estimate(subject.name, kind.anchor, Elo(*(job.expected_rating + gap for gap in (0, -500, 500))))
                found = EloScale(results, landmarks(kind.anchor), [prior]).rating(subject.name)
                rating = found.elo
                if job.is_last and found.margin < _LAST_MARGIN_ELO:
                    break
    return {name: score.pairs for name, score in scores.items() if score.games}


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
        if launch.suites or launch.engines:
            kind_of(game).require_chess("--suites" if launch.suites else "--engines")
        engines, by_nodes = [], kind_of(game).rating_limit
        for command in launch.engines:
            engine = outside_player(command)
            by_time = ignores_limit(engine, by_nodes) or launch.engine_movetime_ms
            limit = Limit(movetime_ms=launch.engine_movetime_ms or _ENGINE_MOVETIME_MS) if by_time else by_nodes
            engines.append((engine, limit))
        return cls(game, [Suite.read(path) for path in launch.suites], engines)

    def run(self, job: RatingJob, hurry: Callable[[], bool] = lambda: False) -> RatingResult:
        """Plays a pair at least, and more until the time is used or `hurry()` is true."""
        weights = decode_weights(job.weights, job.snapshot.name)
        subject = PlayerSpec(job.snapshot.name, self.game, weights)
        engine_seconds = job.seconds * _ENGINE_SHARE if self.engines else 0
        pairs = _play_for_rating(job, subject, _rounds(job.seconds - engine_seconds, hurry))
        snapshot = dataclasses.replace(
            examined(job.snapshot, weights, self.game),
            suites={suite.name: score_suite(subject, suite, SUITE_LIMIT) for suite in self.suites},
            engines={
                engine.name: _play_engine(
                    job, subject, engine, limit, _rounds(engine_seconds / len(self.engines), hurry)
                )
                for engine, limit in self.engines
            },
        )
        return RatingResult(seed=job.seed, snapshot=snapshot, pairs=pairs)
