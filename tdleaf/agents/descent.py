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
from tdleaf.value_model import Batch, ValueModel

_value_model = functools.lru_cache(maxsize=1)(ValueModel)  # one model serves all networks of a population


class CpuDescent:
    def __init__(self, config: Config, seed: int) -> None:
        self.buffer = ReplayBuffer(1)
        self._model = _value_model(parameters_of(config), config.loss)
        self._generator = np.random.default_rng(seed)
        self._optimiser = LocalOptimiser(config.optimizer)

    def _batch_gradient(self, trained: Trained, batch_size: int) -> tuple[np.ndarray, float]:
        samples = self.buffer.draw(self._generator, batch_size)
        batch = Batch(trained.parameters.inputs(samples.positions), samples.targets, samples.bounds)
        return self._model.gradient(trained.flat, batch)

    def gradient(self, trained: Trained, stage: Stage, steps: int, batch_size: int) -> Gradient:
        """With local steps, the local copy descends each gradient, and the change is pushed."""
        started, pushes_steps = time.thread_time(), stage.config.pushes_steps
        (flat, parameters), summed_loss = trained, 0.0
        with np.errstate(all="ignore"):  # the ps refuses and counts what is not finite
            for _ in range(steps):
                gradient, loss = self._batch_gradient(Trained(flat, parameters), batch_size)
                summed_loss += loss * batch_size
                if not stage.config.replay:  # a game's errors add up
                    gradient *= batch_size
                if pushes_steps:
                    rates = stage.learning_rate, stage.weight_decay
                    flat = self._optimiser.step(flat, gradient, parameters.decayed, *rates)
            norm = float(np.linalg.norm(gradient))
        return Gradient(
            vector=flat - trained.flat if pushes_steps else gradient,
            samples=steps * batch_size,
            summed_loss=summed_loss,
            seconds=time.thread_time() - started,
            norm=norm,
        )
