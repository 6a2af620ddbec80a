"""What a game must offer to be learned, and how games are found by name."""

import importlib
import importlib.util
import os
import sys
from collections.abc import Sequence
from pathlib import PurePath
from typing import Any, Protocol

import numpy as np

from tdleaf.errors import InputError, suggest
from tdleaf.nn.weights import NO_FEATURE, Array

BUILT_IN = {
    "chess": "tdleaf.envs.chess.game:Chess",
    "tictactoe": "tdleaf.envs.small_games:TicTacToe",
    "connect4": "tdleaf.envs.small_games:ConnectFour",
}
MAX_FEATURES = 1 << 14


class Game(Protocol):
    """A finite game of two players, 0 and 1, with no chance and nothing hidden.

    States and moves can be any values. `str(state)` and `str(move)` are what people see.
    """

    feature_count: int

    def start(self) -> Any:
        """The first state."""

    def player(self, state: Any) -> int:
        """Who is to move. A player may move several times running."""

    def moves(self, state: Any) -> Sequence[Any]:
        """The legal moves: at least one, unless the game is over."""

    def play(self, state: Any, move: Any) -> Any:
        """The state after `move`. It leaves `state` as it was."""

    def result(self, state: Any) -> float | None:
        """None while the game goes on; then 1 if player 0 won, -1 if player 1 did, or 0."""

    def features(self, state: Any, player: int) -> Sequence[int]:
        """The facts that hold in `state` as `player` sees it, each a number below `feature_count`."""


def max_active(game: Game) -> int:
    """The most features that hold at once; a game can save memory by declaring it."""
    return int(getattr(game, "max_active", game.feature_count))


def feature_lists(game: Game, states: Sequence[Any]) -> Array:
    """The network's inputs: for each state, the mover's view and then the other player's."""
    if hasattr(game, "compiled_features"):
        return game.compiled_features(states)
    lists = np.full((len(states), 2, max_active(game)), NO_FEATURE, np.int16)
    for index, state in enumerate(states):
        mover = game.player(state)
        for view, player in enumerate((mover, 1 - mover)):
            active = game.features(state, player)
            lists[index, view, : len(active)] = active
    if lists.size and not NO_FEATURE <= lists.min() <= lists.max() < game.feature_count:
        raise InputError(f"The game gave a feature outside 0 to {game.feature_count - 1}. Run tdleaf.check_game.")
    return lists


def sign(player: Any) -> Any:
    """Turns a value for player 0 into one for `player`, and back."""
    return 1 - 2 * player


def same_game(first: str, second: str) -> bool:
    """Hosts may keep a custom game's file in different folders."""

    def identity(name: str) -> tuple[str, str]:
        module, _, class_name = name.rpartition(":")
        return PurePath(module.removesuffix(".py")).name.rpartition(".")[2], class_name

    return identity(first) == identity(second)


def load_game(name: str) -> Game:
    """A built-in game, `module:Class` (also from the working folder), or `path/to/file.py:Class`."""
    module_name, _, class_name = BUILT_IN.get(name, name).rpartition(":")
    if not module_name:
        raise InputError(f"There is no game {name!r}. {suggest(name, BUILT_IN)} Your own is named module:Class.")
    folder = os.getcwd()
    if module_name.endswith(".py"):
        folder, module_name = os.path.split(os.path.abspath(module_name.removesuffix(".py")))
    if name not in BUILT_IN and folder not in sys.path:
        sys.path.append(folder)
    try:
        game: Game = getattr(importlib.import_module(module_name), class_name)()
    except Exception as error:
        raise InputError(f"Cannot load the game {name!r}: {type(error).__name__}: {error}") from error
    return game
