"""The factoriser of `nn/parameters.py` on the card: from parameters to weights, and from their gradients back."""

import math

import numpy as np

from tdleaf.engine.memory import Array
from tdleaf.gpu.card import Card, CardArray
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
