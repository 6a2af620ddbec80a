"""The optimiser of a learner that makes several steps for each push. A single gradient goes to the ps's optimiser."""

import numpy as np

from tdleaf.agents.schedule import Stage
from tdleaf.engine.memory import Array

BETA_1, BETA_2, EPSILON = 0.9, 0.999, 1e-8


class LocalOptimiser:
    """AdamW, or plain gradient descent if the settings ask for that."""

    def __init__(self) -> None:
        self._second_moment = np.zeros(0, np.float32)
        self._steps = 0
        self.forget_momentum()

    def forget_momentum(self) -> None:
        """Call this after a pull. Other learners have moved the network, so the momentum is out of date."""
        self._first_moment: Array | float = 0.0
        self._steps_since_pull = 0

    def _adam_direction(self, gradient: Array) -> Array:
        if self._second_moment.shape != gradient.shape or not np.isfinite(self._second_moment.sum()):
            self._second_moment = np.zeros_like(gradient)
            self._steps = 0
        self._steps += 1
        self._steps_since_pull += 1
        self._first_moment = BETA_1 * self._first_moment + (1 - BETA_1) * gradient
        self._second_moment += (1 - BETA_2) * (gradient * gradient - self._second_moment)
        spread = np.sqrt(self._second_moment / (1 - BETA_2**self._steps)) + EPSILON
        return self._first_moment / (1 - BETA_1**self._steps_since_pull) / spread

    def step(self, flat: Array, gradient: Array, decayed: int, stage: Stage) -> Array:
        """The parameters after one step. Weight decay applies to the first `decayed` of them."""
        config, rate = stage.config, stage.learning_rate
        stepped = flat - rate * (self._adam_direction(gradient) if config.optimizer == "adam" else gradient)
        stepped[:decayed] *= max(1 - rate * (config.weight_decay or 0), 0)
        return stepped
