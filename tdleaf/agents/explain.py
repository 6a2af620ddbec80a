"""One TD-Leaf(λ) update, made by the training code and laid out ply by ply."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from tdleaf.agents.episode import Episode
from tdleaf.agents.rules import lambda_returns, td_errors, td_leaf
from tdleaf.agents.self_play import ChessSelfPlay, PlainSelfPlay
from tdleaf.config.settings import Config
from tdleaf.engine.constants import INFINITE
from tdleaf.envs.chess.codec import pack
from tdleaf.envs.game import load_game, sign
from tdleaf.nn.parameters import Parameters
from tdleaf.nn.weights import Weights
from tdleaf.value_model import Batch, ValueModel

_STEP_SHARE = 0.5  # of the step that would be best if the network were linear


@dataclass(frozen=True)
class Step:
    """Values are for player 0. `after` is None where the line ended the game, so that there is no gradient."""

    pv: tuple[Any, ...]
    value: float
    td_error: float
    lambda_return: float
    before: float | None  # the network's own value of the leaf, which the quantised search comes close to
    after: float | None


def explain(weights: Weights, start: Any, config: Config) -> list[Step]:
    """Plays `config.max_plies` moves from `start`, and takes one step of gradient descent on them."""
    generator = np.random.default_rng(0)
    lines: list[Any] = []
    arena = ChessSelfPlay() if config.game == "chess" else PlainSelfPlay(load_game(config.game))
    arena.set_weights(weights)
    if isinstance(arena, ChessSelfPlay):
        episode = arena.play_from(pack(start), config, generator, INFINITE, lines)
    else:
        episode = arena.play_from(start, config, generator, lines)
    samples = td_leaf(episode, config.changed({"root_targets": False}))
    updated = _descend(weights, Batch(arena.features(samples.positions), samples.targets, samples.bounds))
    before, after = (_leaf_values(each, arena.features(episode.leaves), episode) for each in (weights, updated))
    columns = (
        episode.values,
        td_errors(episode.values, episode.final),
        lambda_returns(episode.values, episode.final, config.td_lambda),
    )
    return [Step(*row) for row in zip(lines, *(column.tolist() for column in columns), before, after, strict=True)]


def _leaf_values(weights: Weights, features: Any, episode: Episode) -> list[float | None]:
    values = (sign(episode.leaf_players) * weights.values(features)).tolist()
    return [value if static else None for value, static in zip(values, episode.leaf_is_static, strict=True)]


def _descend(weights: Weights, batch: Batch) -> Weights:
    """Training takes thousands of small Adam steps on large batches. This one is long enough to be seen."""
    if not len(batch.targets):
        return weights
    parameters = Parameters(weights.game, weights.shape, on_board=False)
    model, flat = ValueModel(parameters), parameters.flat(weights)
    gradient, _ = model.gradient(flat, batch)
    probe = np.float32(1e-2 / max(float(np.linalg.norm(gradient)), 1e-9))
    curvature = float(gradient @ (gradient - model.gradient(flat - probe * gradient, batch)[0])) / float(probe)
    rate = _STEP_SHARE * float(gradient @ gradient) / curvature if curvature > 0 else float(probe)
    return parameters.weights(flat - np.float32(min(rate, 30 * float(probe))) * gradient)
