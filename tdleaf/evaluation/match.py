"""Matches: pairs of games from one opening, with the colours swapped."""

import collections
import contextlib
import functools
from collections.abc import Generator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tdleaf.engine import facade
from tdleaf.engine.constants import INFINITE
from tdleaf.envs.chess.notation import pgn_text
from tdleaf.envs.game import load_game, sign
from tdleaf.evaluation.elo import elo_interval
from tdleaf.evaluation.games import Outcome, TimeControl, play_game
from tdleaf.evaluation.openings import Opening, generated_opening
from tdleaf.evaluation.players import PlayerSpec
from tdleaf.evaluation.pool import in_order
from tdleaf.search.chess_search import table_megabytes
from tdleaf.search.searcher import Limit

_TERMINATIONS = {None: "normal", "time": "time forfeit", "illegal move": "rules infraction"}


@dataclass(frozen=True)
class Match:
    players: Sequence[PlayerSpec]
    pace: Limit | TimeControl
    openings: Sequence[Opening] = ()
    seed: int = 0
    wants_pgn: bool = False
    decisive: int = INFINITE

    @property
    def repeats_itself(self) -> bool:
        """Whether an opening always gives the same two games."""
        timed = not isinstance(self.pace, Limit) or self.pace.movetime_ms is not None
        return not timed and all(player.weights is not None for player in self.players)


@dataclass(frozen=True)
class Pair:
    """`results` are the first player's. `faults` has the offender's place in the match, and the kind."""

    results: tuple[float, ...]
    faults: tuple[tuple[int, str], ...]
    pgn: str
    is_repeat: bool


class Table:
    """Where one process plays a match's pairs."""

    def __init__(self, match: Match) -> None:
        self._match, self._game = match, load_game(match.players[0].game)
        megabytes = table_megabytes(match.pace if isinstance(match.pace, Limit) else Limit())
        with contextlib.ExitStack() as stack:
            self._searchers = [
                stack.enter_context(contextlib.closing(each.searcher(megabytes))) for each in match.players
            ]
            self._open = stack.pop_all()

    def close(self) -> None:
        self._open.close()

    def _start(self, number: int, generator: np.random.Generator) -> Any:
        match = self._match
        if match.openings:
            return match.openings[number % len(match.openings)].board()
        # Random moves can lose a small game outright, and a random player brings variety enough.
        if match.players[0].game != "chess" and any(player.weights is None for player in match.players):
            return self._game.start()
        return generated_opening(self._game, generator)

    def work(self, number: int) -> Pair:
        match, generator = self._match, np.random.default_rng([self._match.seed, number])
        start, results, faults, pgn = self._start(number, generator), [], [], ""
        for side in (0, 1):  # the first player's
            for searcher in self._searchers:
                searcher.new_game(int(generator.integers(1 << 62)))
            outcome = play_game(self._game, start, self._searchers[:: sign(side)], match.pace, match.decisive)
            results.append(float(np.sign(sign(side) * outcome.result)))
            if outcome.fault:
                faults.append((outcome.offender ^ side, outcome.fault))
            if match.wants_pgn:
                pgn += self._pgn(start, outcome, side, 2 * number + side + 1)
        return Pair(tuple(results), tuple(faults), pgn, match.repeats_itself and number >= len(match.openings) > 0)

    def _pgn(self, start: Any, outcome: Outcome, side: int, number: int) -> str:
        board, (white, black) = start.copy(), self._match.players[:: sign(side)]
        for move in outcome.moves:
            board.push(move)
        headers = {"Event": "tdleaf match", "Round": str(number), "White": white.name, "Black": black.name}
        headers["Termination"] = _TERMINATIONS.get(outcome.fault, "abandoned")
        if isinstance(self._match.pace, TimeControl):
            headers["TimeControl"] = str(self._match.pace)
        comment = f"{('White', 'Black')[outcome.offender]} forfeits: {outcome.fault}" if outcome.fault else ""
        return pgn_text(board, outcome.result, headers, comment)


def play_pairs(match: Match, count: int, processes: int = 1) -> Generator[Pair, None, None]:
    if match.players[0].game == "chess":
        facade.prepare()
    return in_order(functools.partial(Table, match), range(count), min(processes, count))


@dataclass
class Score:
    """A match so far, for its first player. Copies of earlier games are counted, but are no evidence."""

    results: collections.Counter[float] = field(default_factory=collections.Counter)
    pairs: list[int] = field(default_factory=lambda: [0] * 5)
    faults: collections.Counter[tuple[int, str]] = field(default_factory=collections.Counter)

    def add(self, pair: Pair) -> None:
        self.results.update(pair.results)
        self.faults.update(pair.faults)
        self.pairs[round(sum(pair.results)) + 2] += not pair.is_repeat

    def summary(self) -> dict[str, Any]:
        elo, low, high = (round(value, 1) + 0.0 for value in elo_interval(self.pairs))
        counts = {"wins": self.results[1], "draws": self.results[0], "losses": self.results[-1]}
        return {
            "games": self.results.total(),
            **counts,
            "elo": elo,
            "elo_low": low,
            "elo_high": high,
            "pairs": self.pairs,
        }
