"""The network that settings describe, and the one that knows only material."""

import functools

import numpy as np

from tdleaf.config.settings import Config
from tdleaf.engine.memory import Array
from tdleaf.envs.chess.game import material_logits
from tdleaf.envs.defaults import defaults_of
from tdleaf.envs.game import fingerprint, load_game, max_active
from tdleaf.errors import InputError
from tdleaf.nn.architecture import Shape
from tdleaf.nn.architectures import architecture_named
from tdleaf.nn.parameters import Parameters
from tdleaf.nn.weights import Weights


@functools.cache
def _parameters(game_name: str, architecture_name: str, hidden: int, buckets: int, patterns: bool) -> Parameters:
    game, architecture = load_game(game_name), architecture_named(architecture_name)
    is_chess = defaults_of(game_name).is_compiled
    if architecture.is_chess_only and not is_chess:
        raise InputError(f"The architecture {architecture.name} is for chess, not {game_name}. Leave it out.")
    counted = architecture.chess_patterns if is_chess and patterns else 0
    shape = Shape(game.feature_count, max_active(game), hidden, buckets, counted)
    return Parameters(game_name, architecture, shape, is_chess, fingerprint(game_name))


def parameters_of(config: Config) -> Parameters:
    assert config.architecture and config.hidden and config.buckets
    return _parameters(config.game, config.architecture, config.hidden, config.buckets, config.patterns)


def _prior_logits(game: str) -> Array:
    """The linear weights that are known without learning: piece values for chess, nothing for other games."""
    return material_logits() if defaults_of(game).is_compiled else np.zeros(load_game(game).feature_count)


def initial_parameters(config: Config, network: int) -> Array:
    generator = np.random.default_rng([config.seed, network])
    return parameters_of(config).initial(generator, _prior_logits(config.game) if config.piece_values else None)


def material_weights(game: str) -> Weights:
    return Weights.linear_only(game, _prior_logits(game), max_active(load_game(game)))
