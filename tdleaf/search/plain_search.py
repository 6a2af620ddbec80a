"""Alpha-beta for any `Game`, and the players that do not search: the random one, and a Python function."""

import copy
import math
import random
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from tdleaf.engine.constants import EXACT, LOWER, MAX_DEPTH, UPPER
from tdleaf.engine.memory import Array
from tdleaf.envs.game import Game, feature_lists, sign
from tdleaf.errors import InputError
from tdleaf.nn.architecture import CENTIPAWNS_PER_LOGIT
from tdleaf.nn.weights import Weights
from tdleaf.search.clock import time_budget
from tdleaf.search.searcher import Limit, SearchResult

# A finished game counts a little more than any value of the network, and the more the sooner it ends.
_RESULT_BONUS = 1e-3


_LOGIT_STEP, _MAX_LOGIT = 2**-14, 15


class Evaluator:
    """A network's values for the side to move.

    Logits are rounded to steps that are far wider than the errors of tanh, so every CPU ranks the moves alike.
    """

    def __init__(self, game: Game, weights: Weights) -> None:
        from tdleaf.engine.embedding import EmbeddingLayer

        tensors = weights.tensors
        self._game = game
        self._layer = EmbeddingLayer(tensors["input"], tensors["hidden_bias"], tensors["linear"])
        buckets = weights.shape.bucket(np.arange(weights.shape.max_active + 1))
        self._output_layer = buckets, tensors["output"].astype(np.float32), tensors["output_bias"].astype(np.float32)

    def values(self, lists: Array) -> list[float]:
        logits = self._layer.logits(lists, *self._output_layer).tolist()
        return [
            math.tanh(max(-_MAX_LOGIT, min(logit // _LOGIT_STEP * _LOGIT_STEP, _MAX_LOGIT)) / 2) for logit in logits
        ]

    def __call__(self, states: Sequence[Any]) -> list[float]:
        return self.values(feature_lists(self._game, states))


class Line(NamedTuple):
    """A principal variation. `value` is for player 0; `static` says that the network gave it."""

    value: float
    moves: tuple[Any, ...]
    leaf: Any
    static: bool


class _OutOfBudget(Exception):
    pass


class PlainSearcher:
    """`evaluate` gives values for the side to move.

    If `tree` is a list, each inner node is appended to it as (state, value for its mover, bound).
    """

    def __init__(self, game: Game, evaluate: Callable[[Sequence[Any]], Sequence[float]]) -> None:
        self._game = game
        self._evaluate = evaluate
        self.tree: list[tuple[Any, float, int]] | None = None
        self._nodes = 0
        self._node_limit = self._deadline = math.inf
        self._met_horizon = False  # else the whole game has been searched

    def _horizon(self, states: list[Any], depth: int) -> list[Line | None]:
        """The lines that end at `states`: finished games, and at depth 0 all, in one call of the network."""
        results = [self._game.result(state) for state in states]
        open_states = [state for state, result in zip(states, results, strict=True) if result is None and depth == 0]
        values = iter(self._evaluate(open_states) if open_states else ())
        self._met_horizon |= bool(open_states)
        lines: list[Line | None] = []
        for state, result in zip(states, results, strict=True):
            if result is not None:
                lines.append(Line(result * (1 + _RESULT_BONUS * (depth + 1)), (), state, static=False))
            elif depth == 0:
                lines.append(Line(sign(self._game.player(state)) * next(values), (), state, static=True))
            else:
                lines.append(None)
        return lines

    def best_line(self, state: Any, depth: int, low: float = -math.inf, high: float = math.inf) -> Line:
        """Minimax of an unfinished game; exact where player 0's value lies between `low` and `high`."""
        if self._nodes >= self._node_limit or time.monotonic() > self._deadline:
            raise _OutOfBudget
        side, moves = sign(self._game.player(state)), self._game.moves(state)
        floor, ceiling = (low, high) if side > 0 else (-high, -low)
        children = [self._game.play(state, move) for move in moves]
        self._nodes += len(children)
        best = Line(-side * math.inf, (), state, False)
        for move, child, ended in zip(moves, children, self._horizon(children, depth - 1), strict=True):
            line = ended or self.best_line(child, depth - 1, low, high)
            if side * line.value > side * best.value:
                best = Line(line.value, (move, *line.moves), line.leaf, line.static)
                low, high = (max(low, line.value), high) if side > 0 else (low, min(high, line.value))
                if low >= high:
                    break
        if self.tree is not None:
            value = side * best.value
            self.tree.append((state, value, LOWER if value >= ceiling else UPPER if value <= floor else EXACT))
        return best

    def search(self, state: Any, limit: Limit) -> SearchResult:
        if (result := self._game.result(state)) is not None:
            return SearchResult(None, sign(self._game.player(state)) * result)
        deadline = time.monotonic() + time_budget(limit).soft_seconds
        self._nodes = 0
        self._met_horizon = False
        line, depth = self.best_line(state, 1), 1  # the first iteration always finishes
        self._node_limit = limit.nodes or math.inf
        self._deadline = deadline
        try:
            while depth < (limit.depth or MAX_DEPTH) and self._met_horizon:
                self._met_horizon = False
                line, depth = self.best_line(state, depth + 1), depth + 1
        except _OutOfBudget:
            pass
        finally:
            self._node_limit = self._deadline = math.inf
        value = max(-1.0, min(1.0, sign(self._game.player(state)) * line.value))
        centipawns = round(2 * CENTIPAWNS_PER_LOGIT * math.atanh(value * (1 - 1e-9)))
        return SearchResult(line.moves[0], value, centipawns, None, line.moves, depth, self._nodes)

    def new_game(self, seed: int) -> None:
        """Nothing is kept between searches."""

    def close(self) -> None:
        """Nothing is held."""


class RandomSearcher:
    def __init__(self, game: Game) -> None:
        self._game, self._generator = game, random.Random(0)

    def search(self, state: Any, limit: Limit) -> SearchResult:
        moves = self._game.moves(state)
        move = self._generator.choice(moves) if moves else None
        return SearchResult(move, pv=(move,) if moves else (), has_score=False)

    def new_game(self, seed: int) -> None:
        self._generator.seed(seed)

    def close(self) -> None:
        """Nothing is held."""


class FunctionSearcher(RandomSearcher):
    """Asks a user's function for each move. The function gets a copy of the state, which it may change."""

    def __init__(self, game: Game, name: str, function: Callable[[Any], Any]) -> None:
        super().__init__(game)
        self._name = name
        self._function = function

    def search(self, state: Any, limit: Limit) -> SearchResult:
        moves = list(self._game.moves(state))
        try:
            move = self._function(copy.deepcopy(state))
        except Exception as error:
            raise InputError(f"The player {self._name} raised {type(error).__name__}: {error}") from error
        if move not in moves:
            raise InputError(
                f"The player {self._name} returned {move!r}, which is not a legal move in {state!r}. "
                f"It must return one of the game's moves, such as {moves[0]!r}."
            )
        return SearchResult(moves[moves.index(move)], has_score=False)
