"""The one optimiser: AdamW with Nesterov's momentum, which swings less than plain momentum when gradients are late.

`LocalOptimiser` defines it, for local steps and for distilling. Tests hold the ps's ops and a card's kernel to it.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from tdleaf.engine.memory import Array

BETA_1, EPSILON = 0.9, 1e-8
MEMORY_SHARE, LEAST_MEMORY_STEPS, MOST_MEMORY_STEPS = 1 / 32, 10, 1000


def beta_2(steps: Any, smaller: Callable[..., Any] = min, larger: Callable[..., Any] = max) -> Any:
    """Adam's second moment reaches back over a fixed share of the steps so far, and at first is their plain mean.

    A run's first gradients are its largest. With a fixed long memory, they would shorten the steps long afterwards.
    """
    memory = larger(MEMORY_SHARE * steps, smaller(steps, LEAST_MEMORY_STEPS))
    return 1 - 1 / smaller(memory, MOST_MEMORY_STEPS)


class LocalOptimiser:
    """AdamW, or plain gradient descent if the settings ask for that."""

    def __init__(self, kind: str = "adam") -> None:
        self._kind = kind
        self._first_moment = self._second_moment = np.zeros(0, np.float32)
        self._steps = 0

    def _adam_direction(self, gradient: Array) -> Array:
        if self._second_moment.shape != gradient.shape or not np.isfinite(self._second_moment.sum()):
            self._first_moment, self._second_moment = np.zeros_like(gradient), np.zeros_like(gradient)
            self._steps = 0
        self._steps += 1
        self._first_moment += (1 - BETA_1) * (gradient - self._first_moment)
        self._second_moment += (1 - beta_2(self._steps)) * (gradient * gradient - self._second_moment)
        ahead = BETA_1 * self._first_moment + (1 - BETA_1) * gradient
        return ahead / (1 - BETA_1**self._steps) / (np.sqrt(self._second_moment) + EPSILON)

    def step(self, flat: Array, gradient: Array, decayed: int, rate: float, weight_decay: float) -> Array:
        """The parameters after one step. Weight decay applies to the first `decayed` of them."""
        stepped = flat - rate * (self._adam_direction(gradient) if self._kind == "adam" else gradient)
        stepped[:decayed] *= max(1 - rate * weight_decay, 0)
        return stepped
