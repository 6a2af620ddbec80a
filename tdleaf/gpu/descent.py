"""A learner's local steps on the card. Only the parameters cross to the host, once for each push."""

import time

import numpy as np

from tdleaf.agents.learner import Gradient, Trained
from tdleaf.agents.optimiser import beta_2
from tdleaf.agents.schedule import Stage
from tdleaf.engine import constants as c
from tdleaf.gpu.buffer import CardBuffer
from tdleaf.gpu.card import WARP, Card, CardArray
from tdleaf.gpu.factoriser import CardFactoriser
from tdleaf.nn.parameters import Parameters


def sample_bytes(hidden: int) -> int:
    """The size of the struct `Sample` in `learning.cuh`."""
    return 2 * 2 * c.MAX_PIECES + 4 * 4 + 2 * 4 * hidden


class CardDescent:
    """Adam's moments stay on the card from one push to the next."""

    def __init__(self, card: Card, buffer: CardBuffer, parameters: Parameters, generator: np.random.Generator) -> None:
        self.buffer = buffer
        self._card = card
        self._parameters = parameters
        self._generator = generator
        self._factoriser = CardFactoriser(card, parameters)
        self._weights = card.zeros(self._factoriser.weight_count, np.float32)
        self._gradient = card.zeros(parameters.size, np.float32)
        self._batch = card.zeros(0, np.uint8)
        self._forget_moments()

    def _forget_moments(self) -> None:
        self._moments = [self._card.zeros(self._parameters.size, np.float32) for _ in range(2)]
        self._steps_so_far = 0

    def start_from(self, trained: Trained) -> None:
        self.buffer.read_counts()
        self._flat = self._card.upload(trained.flat)
        self._summed_loss = self._card.zeros(1, np.float64)

    def batch_gradient(self, batch_size: int) -> CardArray:
        card, seed = self._card, int(self._generator.integers(1 << 62))
        if len(self._batch) != (size := batch_size * sample_bytes(self._parameters.shape.hidden)):
            self._batch = card.zeros(size, np.uint8)
        batch, gradients = (batch_size, self._batch), card.zeros(self._factoriser.weight_count, np.float32)
        self._factoriser.make_weights(self._flat, self._weights)
        card.launch("draw_batch", batch_size, *batch, *self.buffer.arguments, len(self.buffer), seed)
        card.launch("forward", WARP * batch_size, *batch, self._weights, gradients, self._summed_loss)
        card.launch("backward", WARP * batch_size, *batch, self._weights, gradients)
        self._factoriser.make_flat_gradient(gradients, self._gradient)
        return self._gradient

    def _step(self, stage: Stage, batch_size: int) -> None:
        self._steps_so_far += 1
        steps, size, rate = self._steps_so_far, self._parameters.size, float(stage.learning_rate)
        decay = max(1 - rate * stage.weight_decay, 0.0)
        vectors = self._flat, self.batch_gradient(batch_size), *self._moments
        self._card.launch(
            "adam_step", size, size, *vectors, float(steps), float(beta_2(steps)), rate, self._parameters.decayed, decay
        )

    def gradient(self, trained: Trained, stage: Stage, steps: int, batch_size: int) -> Gradient:
        began = time.monotonic()
        self.start_from(trained)
        for _ in range(steps):
            self._step(stage, batch_size)
        vector = self._card.download(self._flat) - trained.flat
        if not np.isfinite(vector).all():  # the ps refuses and counts this push
            self._forget_moments()
        return Gradient(
            vector=vector,
            samples=steps * batch_size,
            summed_loss=float(self._card.download(self._summed_loss)[0]),
            seconds=time.monotonic() - began,
        )
