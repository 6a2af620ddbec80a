"""A learner's local steps on the card. Only the parameters cross to the host, once for each push."""

import math
import time

import numpy as np

from tdleaf.agents.learner import Gradient, Trained
from tdleaf.agents.optimiser import beta_2
from tdleaf.agents.schedule import Stage
from tdleaf.engine import constants as c
from tdleaf.engine.memory import Array
from tdleaf.gpu.buffer import CardBuffer
from tdleaf.gpu.card import WARP, Card, CardArray
from tdleaf.nn.architecture import Block, Sharing
from tdleaf.nn.parameters import REGIONS, Parameters, grouped_view

_TERM = np.dtype([("offset", "i4"), ("factor", "f4")])


def _terms_of(block: Block, parameter_rows: Array, weight_rows: Array) -> list[Array]:
    """Three columns: the offsets of a row of weights and of a row of parameters that adds to it, and the factor."""
    weights = grouped_view(block, weight_rows[:, None])[..., 0]  # [king buckets, groups, weights that share]
    mix = REGIONS if block.sharing == Sharing.REGION else np.ones((1, weights.shape[2]))
    columns = np.broadcast_arrays(weights[:, :, None, :], parameter_rows[None, :, :, None], mix * block.rate_factor)
    return [column[columns[2] != 0] for column in columns]


class _RowSums:
    """The arguments of the kernel `sum_rows`."""

    def __init__(self, card: Card, results: Array, sources: Array, factors: Array, width: int, limit: float) -> None:
        order = np.argsort(results, kind="stable")
        offsets, starts = np.unique(results[order], return_index=True)
        terms = np.empty(len(order), _TERM)
        terms["offset"], terms["factor"] = sources[order], factors[order]
        tables: list[Array] = [offsets.astype("i4"), np.append(starts, len(order)).astype("i4"), terms.view("u1")]
        self._card = card
        self._threads = len(offsets) * width
        self._arguments = len(offsets), width, *map(card.upload, tables)
        self._limit = float(limit)

    def run(self, source: CardArray, result: CardArray) -> None:
        self._card.launch("sum_rows", self._threads, *self._arguments, source, result, self._limit)


class CardFactoriser:
    """The weights are all of the architecture's tensors, one after another, and there are `weight_count` of them."""

    def __init__(self, card: Card, parameters: Parameters) -> None:
        self.weight_count = 0
        self._forward, self._backward = [], []
        offsets = parameters.split(np.arange(parameters.size))
        for name, size in parameters.architecture.tensors(parameters.shape).items():
            width, rows = size[-1], self.weight_count + np.arange(0, math.prod(size), size[-1])
            terms = [_terms_of(block, own[..., 0], rows) for block, own in offsets.items() if block.tensor == name]
            weights, own, factors = map(np.concatenate, zip(*terms, strict=True))
            self._forward.append(
                _RowSums(card, weights, own, factors, width, parameters.architecture.limits.get(name, math.inf))
            )
            self._backward.append(_RowSums(card, own, weights, factors, width, math.inf))
            self.weight_count += math.prod(size)

    def make_weights(self, flat: CardArray, weights: CardArray) -> None:
        for sums in self._forward:
            sums.run(flat, weights)

    def make_flat_gradient(self, gradients: CardArray, flat_gradient: CardArray) -> None:
        for sums in self._backward:
            sums.run(gradients, flat_gradient)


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
