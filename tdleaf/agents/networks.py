"""The network that settings describe, and the one that knows only material."""

import functools

import numpy as np

from tdleaf.agents.game_kinds import kind_of
from tdleaf.config.settings import Config
from tdleaf.engine.memory import Array
from tdleaf.envs.game import fingerprint, load_game, max_active
from tdleaf.errors import InputError
from tdleaf.nn.architecture import Shape
from tdleaf.nn.architectures import architecture_named
from tdleaf.nn.parameters import Parameters
from tdleaf.nn.weights import Weights

_SHAPING = [
    "game",
    "architecture",
    "hidden",
    "buckets",
    "king_buckets",
    "king_layout",
    "mirror",
    "patterns",
    "factoriser",
]


@functools.cache
def _parameters(imported_from: str, *values: object) -> Parameters:
    config = Config(**dict(zip(_SHAPING, values, strict=True)))  # type: ignore[arg-type]
    assert config.architecture and config.hidden and config.buckets
    game, architecture = load_game(config.game), architecture_named(config.architecture)
    if architecture.is_chess_only:
        kind_of(config.game).require_chess(f"The architecture {architecture.name}")
    shape = architecture.shape_for(Shape(game.feature_count, max_active(game), config.hidden, config.buckets), config)
    if (config.king_buckets or config.king_layout) and "king_buckets" not in shape.settings():
        raise InputError(f"The architecture {architecture.name} has no king buckets. Add --architecture nnue.")
    if not config.mirror and "mirror" not in shape.settings():
        raise InputError(f"The architecture {architecture.name} always mirrors. Give --architecture nnue.")
    return Parameters(config.game, architecture, shape, config.factoriser, fingerprint(config.game), imported_from)


def parameters_of(config: Config) -> Parameters:
    return _parameters(config.imported_from, *(getattr(config, name) for name in _SHAPING))


def initial_parameters(config: Config, network: int) -> Array:
    generator = np.random.default_rng([config.seed, network])
    return parameters_of(config).initial(
        generator, kind_of(config.game).prior_logits() if config.piece_values else None
    )


@functools.cache
def material_weights(game: str) -> Weights:
    return Weights.linear_only(game, kind_of(game).prior_logits(), max_active(load_game(game)))
