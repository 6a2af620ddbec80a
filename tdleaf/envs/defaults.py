"""What each game chooses where the user has not. `docs/td-leaf.md` has the reasons."""

import dataclasses
import math
from dataclasses import dataclass

import numpy as np

from tdleaf.config.settings import DEFAULT_GAME, Config

_FIRST_LAMBDA = 0.7


@dataclass(frozen=True)
class Curve:
    """A value as a function of the positions seen: straight lines between `points` on log scales, then level."""

    points: dict[float, float]

    @classmethod
    def level(cls, value: float) -> "Curve":
        return cls({1: value})

    def at(self, positions: float) -> float:
        logs = np.log(list(self.points)), np.log(list(self.points.values()))
        return math.exp(np.interp(math.log(max(positions, 1)), *logs))


@dataclass(frozen=True, kw_only=True)
class GameDefaults:
    sizes: dict[float, tuple[str, int]]  # the architecture and its hidden units, for a run of so many positions
    buckets: int
    buffer_size: int
    learning_rate: float
    rate_factor: Curve  # on the learning rate
    nodes: Curve | None  # None: depth 1
    samples_per_position: Curve
    batch_size: Curve
    weight_decay: Curve
    window: Curve  # samples kept for replay, if `buffer_size` allows
    average_share: float  # of the updates so far, over which the playing network is averaged
    td_lambda: Curve
    king_buckets: int | None = None
    local_steps: Curve | None = None  # None: a learner pushes gradients


CHESS = GameDefaults(
    sizes={0: ("two-view-screlu", 128), 2e8: ("nnue", 512)},
    buckets=8,
    buffer_size=8_000_000,
    learning_rate=8e-4,
    rate_factor=Curve({1e6: 1, 1e8: 0.3, 1e10: 0.1}),
    nodes=Curve({3e7: 70, 1.5e11: 5000}),
    td_lambda=Curve.level(_FIRST_LAMBDA),
    samples_per_position=Curve.level(3),
    batch_size=Curve.level(4096),
    weight_decay=Curve({5e5: 3, 5e6: 0.75, 1.5e8: 0.03}),
    window=Curve({8e5: 1e5, 8e9: 1e9}),
    average_share=1 / 16,
)

# The bundled network's recipe, in three stages. A plain NNUE needs many positions, so its games stay cheap for longer.
# From 360 million positions, deeper searches and a longer horizon take over. Each position then costs more, and is
# worth more samples. From 420 million, a lower rate leaves less noise in the weights. The decay is multiplied by that
# rate, so the decay rises to make up for it.
PLAIN_NNUE = dataclasses.replace(
    CHESS,
    buffer_size=30_000_000,
    rate_factor=Curve({1e6: 1, 3e7: 0.41, 2.4e8: 0.39, 4.2e8: 0.34, 4.3e8: 0.126, 1e10: 0.056}),
    nodes=Curve({3.6e8: 70, 3.7e8: 300, 1.5e11: 5000}),
    td_lambda=Curve({3.6e8: _FIRST_LAMBDA, 3.7e8: 0.85, 4.2e8: 0.85, 4.3e8: 0.9}),
    samples_per_position=Curve({3.6e8: 3, 3.7e8: 6, 4.2e8: 6, 4.3e8: 4}),
    batch_size=Curve({3e7: 4096, 2.4e8: 16384}),
    weight_decay=Curve(CHESS.weight_decay.points | {4.2e8: 0.03, 4.3e8: 0.1}),
)

# No card has tested these values. A card begins with a plain NNUE's largest batches, and later has its rate.
CHESS_ON_CARDS = dataclasses.replace(
    PLAIN_NNUE,
    sizes={0: ("nnue", 512)},
    king_buckets=4,
    buffer_size=2_000_000_000,
    learning_rate=1.6e-3,
    rate_factor=Curve({1e7: 1, 2.4e8: 0.195, 4.2e8: 0.17, 4.3e8: 0.063, 1e10: 0.028}),
    batch_size=Curve.level(16384),
    weight_decay=Curve({5e6: 1.5, 1.5e8: 0.06, 4.2e8: 0.03, 4.3e8: 0.1}),
    window=Curve({8e6: 1e6, 8e10: 1e10}),
    local_steps=Curve({1e6: 6, 9e7: 512}),  # a push for each 3% by which a young run grows
)

# In plain Python a position costs far more than a sample, so other games train harder on each.
OTHER_GAMES = GameDefaults(
    sizes={0: ("two-view-screlu", 64)},
    buckets=1,
    buffer_size=100_000,
    learning_rate=1e-2,
    rate_factor=Curve({5e3: 1, 5e5: 0.2, 5e7: 0.05}),
    nodes=None,
    td_lambda=Curve.level(_FIRST_LAMBDA),
    samples_per_position=Curve.level(24),
    batch_size=Curve.level(1024),
    weight_decay=Curve.level(0.03),
    window=Curve.level(1e10),
    average_share=1 / 16,
)


def defaults_of(config: Config) -> GameDefaults:
    """By the game's name, so that no user's game is imported for it."""
    if config.game != DEFAULT_GAME:
        return OTHER_GAMES
    if config.mode == "gpu":
        return CHESS_ON_CARDS
    return PLAIN_NNUE if config.architecture == "nnue" else CHESS
