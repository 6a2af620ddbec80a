"""A trial is all that a tester needs to rate one frozen snapshot, so that testers keep nothing and share no disk."""

import base64
import contextlib
import json
import logging
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from tdleaf.errors import InputError
from tdleaf.evaluation.health import examine
from tdleaf.evaluation.match import Match, Score, Table
from tdleaf.evaluation.players import BASELINES, PlayerSpec, find_player
from tdleaf.evaluation.suites import Suite, score_suite
from tdleaf.nn.weights import Weights
from tdleaf.search.searcher import Limit

_log = logging.getLogger(__name__)
# Ratings of different starts share a scale, so these limits are part of the run format.
CHESS_LIMIT, OTHER_LIMIT, SUITE_LIMIT = Limit(nodes=200), Limit(depth=1), Limit(nodes=2000)
_DECISIVE_CENTIPAWNS = 700
_MAX_PAIRS = 2000
_LOPSIDED_PAIRS = 4  # an opponent that has lost this many pairs and scored nothing has no more to tell


@dataclass(frozen=True)
class RatingJob:
    """`networks` holds the weights files of the subject and of its rivals, by snapshot name."""

    seed: int
    subject: str
    snapshot: dict[str, Any]  # what is known of the subject; it comes back with the result
    seconds: float
    networks: dict[str, bytes]

    def encode(self) -> str:
        files = {name: base64.b64encode(data).decode() for name, data in self.networks.items()}
        return json.dumps(vars(self) | {"networks": files})

    @classmethod
    def decode(cls, text: bytes) -> "RatingJob":
        fields = json.loads(text)
        return cls(**fields | {"networks": {name: base64.b64decode(data) for name, data in fields["networks"].items()}})


@dataclass(frozen=True)
class RatingRunner:
    """One tester's game, and the suites and outside engines that its own command line gave."""

    game: str
    suites: Sequence[Suite] = ()
    engines: Sequence[PlayerSpec] = ()

    @classmethod
    def with_files(cls, game: str, suites: Sequence[str], engines: Sequence[str]) -> "RatingRunner":
        if game != "chess" and (suites or engines):
            raise InputError(f"Settings suites and engines are for chess, not {game}. Leave them out.")
        outsiders = [find_player(f"uci:{command.removeprefix('uci:')}", "", game) for command in engines]
        return cls(game, [Suite.read(path) for path in suites], outsiders)

    def run(self, trial: RatingJob, hurry: Callable[[], bool] = lambda: False) -> dict[str, Any]:
        """Plays the opponents in turn, a pair each at least, until the time is used or `hurry()`."""
        deadline = time.monotonic() + trial.seconds
        own = {
            name: PlayerSpec(name, self.game, Weights.from_bytes(data, name)) for name, data in trial.networks.items()
        }
        subject = own.pop(trial.subject)
        opponents = [*own.values(), *(find_player(name, "", self.game) for name in BASELINES), *self.engines]
        limit, scores = CHESS_LIMIT if self.game == "chess" else OTHER_LIMIT, {each.name: Score() for each in opponents}
        with contextlib.ExitStack() as stack:
            tables = {}
            for offset, opponent in enumerate(opponents):
                match = Match([subject, opponent], limit, seed=trial.seed + offset, decisive=_DECISIVE_CENTIPAWNS)
                tables[opponent.name] = stack.enter_context(contextlib.closing(Table(match)))
            for number in range(_MAX_PAIRS):
                for name, table in tables.items():
                    if _is_worth_playing(name, scores[name], number):
                        scores[name].add(table.work(number))
                if time.monotonic() > deadline or hurry():
                    break
        for name, score in scores.items():
            for (_, kind), count in score.faults.items():
                _log.warning("%s forfeited %d games: %s.", name, count, kind)
        figures: dict[str, Any] = examine(subject.network("rate"), self.game)
        if self.suites:
            figures["suites"] = {suite.name: score_suite(subject, suite, SUITE_LIMIT) for suite in self.suites}
        pairs = {name: score.pairs for name, score in scores.items()}
        return {"seed": trial.seed, "subject": trial.subject, "snapshot": trial.snapshot | figures, "pairs": pairs}


def _is_worth_playing(name: str, score: Score, round_number: int) -> bool:
    """Games against a far weaker player tell little, so they get fewer turns."""
    if name == "random":
        return round_number < (_LOPSIDED_PAIRS // 2 if score.results[1] == score.results.total() else 50)
    lopsided = sum(score.pairs) >= _LOPSIDED_PAIRS and score.results[1] > 0.9 * score.results.total()
    return not lopsided or round_number % 8 == 0
