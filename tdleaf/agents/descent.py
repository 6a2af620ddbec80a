"""A learner's steps on the CPU, with gradients from TensorFlow."""

import functools
import time

import numpy as np

from tdleaf.agents.learner import Steps
from tdleaf.agents.loop import Trained
from tdleaf.agents.networks import parameters_of
from tdleaf.agents.optimiser import LocalOptimiser
from tdleaf.agents.replay import ReplayBuffer
from tdleaf.agents.schedule import Stage
from tdleaf.value_model import Batch, ValueModel

_value_model = functools.lru_cache(maxsize=1)(ValueModel)  # one model serves all networks of a population


class CpuDescent:
    def __init__(self, generator: np.random.Generator) -> None:
        self.buffer = ReplayBuffer(1)
        self._generator = generator
        self._optimiser = LocalOptimiser()
        self._has_stepped = False

    def prepare(self, stage: Stage) -> None:
        _value_model(parameters_of(stage.config), stage.config.loss)  # it is slow to build

    def start_from(self, trained: Trained) -> None:
        self._trained = trained
        self._flat = trained.flat
        self._summed_loss = self._seconds = 0.0
        self._optimiser.forget_momentum()

    def step(self, stage: Stage, batch_size: int) -> None:
        """Computes a batch's gradient. If the push is to hold several steps, the local copy also descends it."""
        started, parameters = time.thread_time(), self._trained.parameters
        samples = self.buffer.draw(self._generator, batch_size)
        batch = Batch(parameters.inputs(samples.positions), samples.targets, samples.bounds)
        with np.errstate(all="ignore"):  # the ps refuses and counts what is not finite
            gradient, loss = _value_model(parameters, stage.config.loss).gradient(self._flat, batch)
            self._gradient = gradient if stage.config.replay else gradient * batch_size  # a game's errors add up
            if stage.steps_per_push > 1:
                self._flat = self._optimiser.step(self._flat, self._gradient, parameters.decayed, stage)
        self._summed_loss += loss * batch_size
        # The chief sizes the leases by this time. A process's first step is ten times slower than the later ones.
        self._seconds += time.thread_time() - started if self._has_stepped else 0
        self._has_stepped = True

    def finish(self) -> Steps:
        is_local = self._flat is not self._trained.flat
        vector = self._flat - self._trained.flat if is_local else self._gradient
        return Steps(vector=vector, is_sum_of_steps=is_local, summed_loss=self._summed_loss, seconds=self._seconds)
