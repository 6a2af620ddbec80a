"""Looks inside a network for signs that learning has gone wrong."""

import dataclasses
import functools
import random
from typing import Any

import numpy as np

from tdleaf.engine.memory import Array
from tdleaf.envs.game import Game, feature_lists, load_game, network_inputs, sign
from tdleaf.nn.weights import Weights
from tdleaf.ratings.snapshots import Snapshot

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


def examined(snapshot: Snapshot, weights: Weights, game: str) -> Snapshot:
    """The snapshot with the figures of its network's health."""
    inputs = network_inputs(load_game(game), weights, probe_states(game))
    units = weights.hidden_units(weights.embeddings[0], inputs).reshape(-1, weights.shape.hidden)
    true_error = None
    if game == "tictactoe":
        solved_inputs, true_values = _solved_tictactoe()
        true_error = round(float(np.sqrt(np.mean((weights.values(solved_inputs) - true_values) ** 2))), 4)
    return dataclasses.replace(
        snapshot,
        value_spread=round(float(weights.values(inputs).std()), 4),
        dead_share=round(float((units.max(axis=0) <= 0).mean()), 4),
        saturated_share=round(float((units.min(axis=0) >= 1).mean()), 4),
        true_error=true_error,
    )


def symptoms(snapshot: Snapshot) -> dict[str, str]:
    """What is wrong, by kind."""
    found = {}
    if snapshot.value_spread < _MIN_VALUE_SPREAD:
        found["collapse"] = "its values have collapsed to one number"
    if snapshot.dead_share + snapshot.saturated_share > _MAX_STUCK_SHARE:
        for kind, share in (("dead", snapshot.dead_share), ("saturated", snapshot.saturated_share)):
            if share > _MAX_STUCK_SHARE / 2:
                found[kind] = f"{share:.0%} of its hidden units are {kind}"
    return found
