"""What each game chooses where the user has not. `docs/td-leaf.md` has the reasons."""

import math
from dataclasses import dataclass

import numpy as np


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
    sizes: dict[float, tuple[str, int]]  # the architecture and its hidden units, from so many positions on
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


CHESS = GameDefaults(
    sizes={0: ("two-view-screlu", 128), 2e7: ("attack-states", 256), 4e8: ("attack-states", 512)},
    buckets=8,
    buffer_size=8_000_000,
    learning_rate=8e-4,
    rate_factor=Curve({1e6: 1, 1e8: 0.3, 1e10: 0.1}),
    nodes=Curve({3e7: 70, 1.5e11: 5000}),
    samples_per_position=Curve.level(3),
    batch_size=Curve.level(4096),
    weight_decay=Curve({5e5: 3, 5e6: 0.75, 1.5e8: 0.03}),
    window=Curve({8e5: 1e5, 8e9: 1e9}),
    average_share=1 / 16,
)

# In plain Python a position costs far more than a sample, so other games train harder on each.
PLAIN = GameDefaults(
    sizes={0: ("two-view-screlu", 64)},
    buckets=1,
    buffer_size=100_000,
    learning_rate=1e-2,
    rate_factor=Curve({5e3: 1, 5e5: 0.2, 5e7: 0.05}),
    nodes=None,
    samples_per_position=Curve.level(24),
    batch_size=Curve.level(1024),
    weight_decay=Curve.level(0.03),
    window=Curve.level(1e10),
    average_share=1 / 16,
)

_BY_GAME = {"chess": CHESS}


def defaults_of(game: str) -> GameDefaults:
    """By name, so that no user's game is imported for it."""
    return _BY_GAME.get(game, PLAIN)
