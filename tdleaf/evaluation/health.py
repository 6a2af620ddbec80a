"""Looks inside a network for signs that learning has gone wrong."""

import functools
import random
from typing import Any

import numpy as np

from tdleaf.envs.game import Game, feature_lists, load_game, sign
from tdleaf.nn.weights import Array, Weights

_PROBES = 600
_PROBE_PLIES = 150
_MIN_VALUE_SPREAD = 0.01
_MAX_STUCK_SHARE = 0.5


@functools.cache
def probe_states(name: str) -> list[Any]:
    """The same unfinished positions each time, from random games."""
    game, generator = load_game(name), random.Random(0)
    states: list[Any] = []
    while len(states) < _PROBES:
        state = game.start()
        for _ in range(_PROBE_PLIES):
            if game.result(state) is not None:
                break
            states.append(state)
            state = game.play(state, generator.choice(game.moves(state)))
    return states


@functools.cache
def probe_features(name: str) -> Array:
    return feature_lists(load_game(name), probe_states(name))


def solve(game: Game) -> dict[Any, float]:
    """The true value, for player 0, of every unfinished state of a very small game."""
    values: dict[Any, float] = {}

    def value(state: Any) -> float:
        if (result := game.result(state)) is not None:
            return result
        if state not in values:
            choose = min if game.player(state) else max
            values[state] = choose(value(game.play(state, move)) for move in game.moves(state))
        return values[state]

    value(game.start())
    return values


@functools.cache
def _solved_tictactoe() -> tuple[Array, Array]:
    game = load_game("tictactoe")
    values = solve(game)
    return feature_lists(game, list(values)), np.array([sign(game.player(at)) * value for at, value in values.items()])


def examine(weights: Weights, game: str) -> dict[str, float]:
    features = probe_features(game)
    units = weights.activations(features).reshape(-1, weights.shape.hidden)
    figures = {
        "value_spread": weights.values(features).std(),
        "dead_share": (units.max(axis=0) <= 0).mean(),
        "saturated_share": (units.min(axis=0) >= 1).mean(),
    }
    if game == "tictactoe":
        features, true_values = _solved_tictactoe()
        figures["true_error"] = np.sqrt(np.mean((weights.values(features) - true_values) ** 2))
    return {name: round(float(value), 4) for name, value in figures.items()}


def symptoms(figures: dict[str, float]) -> dict[str, str]:
    """What is wrong, by kind."""
    found = {}
    if figures["value_spread"] < _MIN_VALUE_SPREAD:
        found["collapse"] = "its values have collapsed to one number"
    for kind in ("dead", "saturated"):
        if figures["dead_share"] + figures["saturated_share"] > _MAX_STUCK_SHARE < 2 * figures[f"{kind}_share"]:
            found[kind] = f"{figures[f'{kind}_share']:.0%} of its hidden units are {kind}"
    return found
