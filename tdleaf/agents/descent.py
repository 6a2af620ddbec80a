"""A learner's steps on the CPU, with gradients from TensorFlow."""

import functools
import time

import numpy as np

from tdleaf.agents.learner import Gradient, Trained
from tdleaf.agents.networks import parameters_of
from tdleaf.agents.optimiser import LocalOptimiser
from tdleaf.agents.replay import ReplayBuffer
from tdleaf.agents.schedule import Stage
from tdleaf.config.settings import Config
from tdleaf.value_model import ValueModel

_value_model = functools.lru_cache(maxsize=1)(ValueModel)  # one model serves all networks of a population


class CpuDescent:
    def __init__(self, config: Config, seed: int) -> None:
        self.buffer = ReplayBuffer(1)
        self._model = _value_model(parameters_of(config), config.loss)
        self._replays = config.replay
        self._generator = np.random.default_rng(seed)
        self._optimiser = LocalOptimiser(config.optimizer)

    def _batch_gradient(self, flat: np.ndarray, batch_size: int) -> tuple[np.ndarray, float]:
        gradient, loss = self._model.gradient(flat, *self.buffer.draw(self._generator, batch_size).columns())
        return gradient if self._replays else gradient * batch_size, loss  # without replay, a game's errors add up

    def gradient(self, trained: Trained, stage: Stage, steps: int, batch_size: int) -> Gradient:
        """With local steps, the local copy descends each batch's gradient, and the change is pushed."""
        started, config, (flat, parameters) = time.thread_time(), stage.config, trained
        with np.errstate(all="ignore"):  # the ps refuses and counts what is not finite
            if config.pushes_steps:
                losses = []
                for _ in range(steps):
                    gradient, loss = self._batch_gradient(flat, batch_size)
                    rates = stage.learning_rate, stage.weight_decay
                    flat = self._optimiser.step(flat, gradient, parameters.decayed, *rates)
                    losses.append(loss)
                vector, loss = flat - trained.flat, sum(losses) / steps
            else:
                gradient, loss = self._batch_gradient(flat, steps * batch_size)
                vector = steps * gradient
            norm = float(np.linalg.norm(gradient))
        return Gradient(
            vector=vector,
            count=1 if config.pushes_steps else steps,
            samples=steps * batch_size,
            summed_loss=loss * steps * batch_size,
            seconds=time.thread_time() - started,
            norm=norm,
        )
