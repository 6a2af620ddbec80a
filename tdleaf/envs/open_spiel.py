"""OpenSpiel's games as a `Game`. States are OpenSpiel's own, and moves are its action numbers."""

import functools
import random
from typing import Any

import numpy as np

from tdleaf.engine.constants import MAX_FEATURES
from tdleaf.engine.memory import Array
from tdleaf.errors import InputError, suggest

_PROBE_STATES = 3000
_MAX_LEVELS = 24


def _why_not(game: Any) -> str | None:
    kind = game.get_type()
    reasons = {
        f"is for {game.num_players()} players": game.num_players() != 2,
        "has simultaneous moves": kind.dynamics != kind.Dynamics.SEQUENTIAL,
        "hides information": kind.information != kind.Information.PERFECT_INFORMATION,
        "has chance": game.max_chance_outcomes() > 0,
        "is not zero-sum": kind.utility not in (kind.Utility.ZERO_SUM, kind.Utility.CONSTANT_SUM),
        "gives no observation tensor": not kind.provides_observation_tensor,
    }
    return next((reason for reason, holds in reasons.items() if holds), None)


class OpenSpielGame:
    """A feature is a cell of the observation tensor at one of its levels. Most cells have the one level 1.

    Where both players get the same tensor, each player's view has features of its own.
    """

    def __init__(self, game: Any) -> None:
        from open_spiel.python.observation import make_observation

        self._game = game
        self._observation = make_observation(game)
        tensors = self._probe_tensors()
        self._is_shared = np.array_equal(tensors[:, 0], tensors[:, 1])
        self.max_active = tensors.shape[2]
        self._counting_cells = np.flatnonzero(((tensors != 0) & (tensors != 1)).any(axis=(0, 1)))
        seen = np.unique(tensors[:, :, self._counting_cells])
        self._levels = seen[np.unique(np.linspace(0, len(seen) - 1, min(len(seen), _MAX_LEVELS)).astype(int))]
        self._first_levels = self.max_active + len(self._levels) * np.arange(len(self._counting_cells))
        self._view_size = self.max_active + len(self._levels) * len(self._counting_cells)
        self.feature_count = self._view_size * (2 if self._is_shared else 1)

    def _tensor(self, state: Any, player: int) -> Array:
        """It is valid until the next call."""
        self._observation.set_from(state, player)
        return self._observation.tensor

    def _probe_tensors(self) -> Array:
        """[states, players, cells], from the same random games each time."""
        generator, state, tensors = random.Random(0), self.start(), []
        for _ in range(_PROBE_STATES):
            tensors.append([self._tensor(state, player).copy() for player in (0, 1)])
            state = state.child(generator.choice(state.legal_actions()))
            if state.is_terminal():
                state = self.start()
        return np.array(tensors)

    def start(self) -> Any:
        return self._game.new_initial_state()

    def player(self, state: Any) -> int:
        return max(state.current_player(), 0)  # a finished game has a negative number

    def moves(self, state: Any) -> list[int]:
        return state.legal_actions()

    def play(self, state: Any, move: int) -> Any:
        return state.child(move)

    def result(self, state: Any) -> float | None:
        if not state.is_terminal():
            return None
        first, second = state.returns()
        return (first - second) / (self._game.max_utility() - self._game.min_utility())

    def features(self, state: Any, player: int) -> Any:
        tensor = self._tensor(state, player)
        if len(self._counting_cells):
            levels = self._levels[:-1].searchsorted(tensor[self._counting_cells])
            tensor[self._counting_cells] = 0
            active = np.concatenate([tensor.nonzero()[0], self._first_levels + levels])
        else:
            active = (tensor != 0).nonzero()[0]
        return active + self._view_size if player and self._is_shared else active


@functools.cache
def _loaded(name: str) -> Any:
    try:
        import pyspiel
    except ImportError as error:
        raise InputError(
            "OpenSpiel needs an extra package. Run `pip install '.[openspiel]'` in tdleaf's folder."
        ) from error
    short_name = name.partition("(")[0]
    if short_name not in pyspiel.registered_names():
        raise InputError(f"OpenSpiel has no game {short_name!r}. {suggest(short_name, pyspiel.registered_names())}")
    if "filename" in name:  # a chief names the game, and must not make another host read a file
        raise InputError(f"The game {name} would read a file. Wrap it in a game of your own.")
    try:
        return pyspiel.load_game(name)
    except (pyspiel.SpielError, IndexError, ValueError) as error:
        raise InputError(f"OpenSpiel cannot load {name}: {str(error).strip()[:300]} Check its parameters.") from error


def open_spiel_game(name: str) -> OpenSpielGame:
    """`name` may have parameters, as in `breakthrough(rows=6,columns=6)`."""
    if reason := _why_not(_loaded(name)):
        raise InputError(
            f"OpenSpiel's {name} {reason}. Choose a game in which two players take turns, with perfect information "
            "and no chance, such as openspiel:breakthrough."
        )
    game = OpenSpielGame(_loaded(name))
    if game.feature_count > MAX_FEATURES:
        raise InputError(f"{name} needs {game.feature_count:,} features, past the limit of {MAX_FEATURES:,}.")
    return game
