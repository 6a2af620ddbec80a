"""Tests a game by random play, and names what is wrong with it."""

import copy
import random
from numbers import Integral, Real
from typing import Any

from tdleaf.engine.constants import MAX_FEATURES
from tdleaf.envs.game import Game, max_active
from tdleaf.errors import InputError

_METHODS = ("start", "player", "moves", "play", "result", "features")
_GAMES = 30
_MAX_PLIES = 10_000


class _Checker:
    def __init__(self, game: Game) -> None:
        self.game = game
        self.state: Any = None

    def require(self, holds: object, fault: str) -> None:
        if not holds:
            where = "" if self.state is None else f" The state was: {self.state!r}"
            raise InputError(f"{type(self.game).__name__}: {fault}.{where}")

    def call(self, method: str, *arguments: Any) -> Any:
        try:
            return getattr(self.game, method)(*arguments)
        except Exception as error:
            self.require(False, f"{method}() raised {type(error).__name__}: {error}")

    def listed(self, method: str, *arguments: Any) -> list[Any]:
        items = self.call(method, *arguments)
        self.require(hasattr(items, "__getitem__") and hasattr(items, "__len__"), f"{method}() must return a list")
        return list(items)

    def view(self, state: Any) -> list[Any]:
        """All that tdleaf can see of a state."""
        return [self.call("player", state), *(self.listed("features", state, player) for player in (0, 1))]

    def check_features(self, features: list[Any]) -> None:
        count = self.game.feature_count
        for feature in features:
            in_range = isinstance(feature, Integral) and 0 <= int(feature) < count
            self.require(in_range, f"features() gave {feature!r}; each must be a whole number from 0 to {count - 1}")
        self.require(len(set(features)) == len(features), "features() gave the same feature twice")
        self.require(len(features) <= max_active(self.game), "features() gave more features than max_active")

    def check_game(self, generator: random.Random) -> None:
        self.state = self.call("start")
        self.require(self.call("result", self.state) is None, "result() must be None at the start")
        for _ in range(_MAX_PLIES):
            if (result := self.call("result", self.state)) is not None:
                valid = isinstance(result, Real) and not isinstance(result, bool) and abs(float(result)) <= 1
                return self.require(valid, f"result() gave {result!r}; it must be None or a number from -1 to 1")
            before = copy.deepcopy(self.view(self.state))
            self.require(before[0] in (0, 1), f"player() gave {before[0]!r}; it must be 0 or 1")
            for features in before[1:]:
                self.check_features(features)
            moves = self.listed("moves", self.state)
            self.require(moves, "moves() is empty, but result() is None; end the game or offer a pass")
            self.require(len(set(map(str, moves))) == len(moves), "two of moves() have the same str()")
            move = generator.choice(moves)
            after = self.call("play", self.state, move)
            unchanged = after is not self.state and self.view(self.state) == before
            self.require(after is not None and unchanged, "play() must return a new state and leave its argument alone")
            if self.call("result", after) is None:
                again = self.call("play", self.state, move)
                self.require(self.view(after) == self.view(again), "play() gave two different states for one move")
            self.state = after
        return self.require(False, f"a random game did not end in {_MAX_PLIES:,} moves; result() must end every game")


def check_game(game: Game | type[Game]) -> None:
    """Plays random games, and raises `tdleaf.Error` at the first thing that breaks the `Game` protocol."""
    checker = _Checker(game() if isinstance(game, type) else game)
    for method in _METHODS:
        found = getattr(type(checker.game), method, None)
        checker.require(callable(found) and found is not getattr(Game, method), f"the method {method}() is missing")
    count = getattr(checker.game, "feature_count", None)
    sized = isinstance(count, int) and 0 < count <= MAX_FEATURES
    checker.require(sized, f"feature_count must be a whole number from 1 to {MAX_FEATURES:,}, not {count!r}")
    generator = random.Random(0)
    for _ in range(_GAMES):
        checker.check_game(generator)
