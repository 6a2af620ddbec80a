"""Settings that follow from the game, the budget and how far the run has come."""

import math
from typing import Any

import numpy as np

from tdleaf.config.settings import Config
from tdleaf.engine.constants import PATTERNS
from tdleaf.envs.chess.game import material_logits
from tdleaf.envs.game import load_game, max_active
from tdleaf.nn.weights import Array, Shape, Weights

_WARM_UP_UPDATES = 50
_MIN_DECAY = 0.03
_FINAL_RATE_SHARE = 0.02
_RESUME_WARM_UP = 0.15  # the share of a resumed run over which the rate rises again, while buffers refill
POSITIONS_PER_CORE_MINUTE = 400_000  # roughly; it only turns a limit in positions into a budget


def sized_for(config: Config, core_minutes: float) -> Config:
    """Fills in the sizes that were left open. A wider network learns more in the end, but later."""
    # In plain Python a position costs far more than a sample, so other games train harder on each.
    chosen: dict[str, Any] = {"hidden": 64, "buckets": 1, "batch_size": 1024, "buffer_size": 100_000}
    chosen |= {"learning_rate": 1e-2, "samples_per_position": 24.0}
    if config.game == "chess":
        hidden = 64 if core_minutes < 8 else 128 if core_minutes < 60 else 256
        chosen = {"hidden": hidden, "buckets": 8, "batch_size": 4096, "buffer_size": 8_000_000}
        chosen |= {"learning_rate": 8e-4, "samples_per_position": 3.0}
    return config.changed({key: value for key, value in chosen.items() if getattr(config, key) is None})


def with_search(config: Config, positions: int) -> Config:
    """Sets the search, if it was left open. Quick games teach the most at first, careful ones later."""
    if config.nodes or config.depth:
        return config
    if config.game != "chess":
        return config.changed({"depth": 1})
    return config.changed({"nodes": round(min(70 * math.sqrt(max(positions / 3e6, 1)), 5000))})


def buffer_capacity(config: Config, positions: int, learners: int, batch_size: int) -> int:
    """One learner's share. A target is only as good as the network that played, so chess keeps just the latest."""
    assert config.buffer_size
    share = config.buffer_size // (learners * config.population)
    recent = max(max(positions // 8, 100_000) // learners, 3 * batch_size)
    return max(min(share, recent) if config.game == "chess" else share, 1)


def new_share(core_minutes: float, earlier_core_minutes: float) -> float:
    """The part of all a run's training that a new start will make up."""
    return core_minutes / (core_minutes + earlier_core_minutes)


def learning_rate(config: Config, progress: float, updates: int, new_share: float) -> float:
    """Falls linearly as `progress` goes from 0 to 1. `new_share` is this start's part of all the run's training.

    A resumed network is already settled, so its rate rises slowly, and the less the shorter the new stretch is.
    """
    assert config.learning_rate
    warm_up = min((updates + 1) / _WARM_UP_UPDATES, 1)
    if new_share < 1:
        warm_up *= math.sqrt(new_share) * min(progress / _RESUME_WARM_UP, 1)
    return config.learning_rate * warm_up * (1 - (1 - _FINAL_RATE_SHARE) * min(progress, 1))


def weight_decay(config: Config, updates: int) -> float:
    """If left open for chess: strong while there are few games to learn from, and weaker as they pile up."""
    if config.weight_decay is not None:
        return config.weight_decay
    return max(3500 / (updates + 1000), _MIN_DECAY) if config.game == "chess" else _MIN_DECAY


def averaging_step(config: Config, updates: int) -> float:
    """How far the playing network moves toward the trained one in an update; a young run forgets faster."""
    return 1 / min(1 + updates / 16, config.average_updates)


def network_shape(config: Config) -> Shape:
    game = load_game(config.game)
    assert config.hidden and config.buckets
    patterns = PATTERNS if config.game == "chess" and config.patterns else 0
    return Shape(game.feature_count, max_active(game), config.hidden, config.buckets, patterns)


def prior_logits(game: str) -> Array:
    """The linear weights that are known without learning: piece values for chess, nothing for other games."""
    return material_logits() if game == "chess" else np.zeros(load_game(game).feature_count)


def material_weights(game: str) -> Weights:
    return Weights.linear_only(game, prior_logits(game), max_active(load_game(game)))
