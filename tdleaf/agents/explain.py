"""What TD-Leaf(λ) learns from one game, worked out by the training code and laid out ply by ply."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from tdleaf.agents.experience import Episodes, Samples
from tdleaf.agents.game_kinds import kind_of
from tdleaf.agents.rules import lambda_returns, td_errors, td_leaf
from tdleaf.agents.schedule import Scheduled
from tdleaf.engine.memory import Array
from tdleaf.envs.game import sign
from tdleaf.nn.parameters import Parameters
from tdleaf.nn.weights import Weights
from tdleaf.value_model import ValueModel

_STEP_SHARE = 0.5  # of the step that would be best if the network were linear
_PROBE_LENGTH = 1e-2
_MAX_PROBES = 30
_STEPS = 100


@dataclass(frozen=True, kw_only=True)
class Step:
    """Values are for player 0. `before` and `after` are None where the line ended the game: there is no gradient."""

    pv: tuple[Any, ...]
    value: float
    td_error: float
    lambda_return: float
    before: float | None  # the network's own value of the leaf, which the quantised search comes close to
    after: float | None


def explain(weights: Weights, start: Any, config: Scheduled) -> list[Step]:
    """Plays `config.max_plies` moves from `start`, and trains on them alone."""
    self_play = kind_of(config.game).self_play(seed=0)
    self_play.set_networks([weights])
    game, lines = self_play.play_from(start, config)
    episode = game.episodes
    parameters = Parameters(weights.game, weights.architecture, weights.shape)
    samples = td_leaf(episode, config.changed({"root_targets": False}))
    updated = _fit(parameters, weights, samples)
    before, after = (_leaf_values(each, parameters.inputs(episode.leaves), episode) for each in (weights, updated))
    errors = td_errors(episode.values, episode)
    returns = lambda_returns(episode.values, episode, config.td_lambda)
    return [
        Step(
            pv=line,
            value=float(episode.values[ply]),
            td_error=float(errors[ply]),
            lambda_return=float(returns[ply]),
            before=before[ply],
            after=after[ply],
        )
        for ply, line in enumerate(lines)
    ]


def _leaf_values(weights: Weights, inputs: Array, episode: Episodes) -> list[float | None]:
    values = (sign(episode.leaf_players) * weights.values(inputs)).tolist()
    return [value if static else None for value, static in zip(values, episode.leaf_is_static, strict=True)]


def _fit(parameters: Parameters, weights: Weights, samples: Samples) -> Weights:
    """In training, a game is a small part of a batch, and moves the values too little to be seen.

    So this takes many long steps of gradient descent on the one game. Each step's length comes from the curvature.
    """
    if not len(samples):
        return weights
    model, flat = ValueModel(parameters), parameters.fitted_to(weights.tensors)
    for _ in range(_STEPS):
        gradient, _ = model.gradient(flat, *samples.columns())
        probe = _PROBE_LENGTH / max(float(np.linalg.norm(gradient)), 1e-9)
        probed_gradient, _ = model.gradient(flat - np.float32(probe) * gradient, *samples.columns())
        curvature = float(gradient @ (gradient - probed_gradient)) / probe
        rate = _STEP_SHARE * float(gradient @ gradient) / curvature if curvature > 0 else probe
        flat = flat - np.float32(min(rate, _MAX_PROBES * probe)) * gradient
    return parameters.weights(flat)
