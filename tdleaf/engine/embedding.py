"""The network's first layer in floating point, forward and backward, for training any game.

TensorFlow's own sparse sums are several times slower than these loops.
"""

import functools
import sys
from typing import Annotated, Any

import numba
import numpy as np

from tdleaf.engine.jit import build_entry_points, entry_point
from tdleaf.engine.simd import FLOAT_LANES, float_plus, load, store
from tdleaf.nn.weights import NO_FEATURE, Array, Weights

_Floats = Annotated[Any, numba.float32[::1]]
_Rows = Annotated[Any, numba.float32[:, ::1]]
_Lists = Annotated[Any, numba.int16[:, ::1]]


@entry_point
def _gather(rows: _Rows, linear: _Floats, lists: _Lists, sums: _Rows, terms: _Floats) -> None:
    """Fills `sums` and `terms`, one for each list. The last of `rows` is the bias."""
    width, bias = rows.shape[1], rows.size - rows.shape[1]
    for index in range(len(lists)):
        count, term = 0, np.float32(0)
        while count < lists.shape[1] and lists[index, count] != NO_FEATURE:
            term += linear[lists[index, count]]
            count += 1
        terms[index] = term
        for lane in range(0, width, FLOAT_LANES):
            vector = load(rows, bias + lane)
            for place in range(count):
                vector = float_plus(vector, load(rows, lists[index, place] * width + lane))
            store(sums, index * width + lane, vector)


@entry_point
def _scatter(rows: _Rows, linear: _Floats, lists: _Lists, sums: _Rows, terms: _Floats) -> None:
    """The transpose of `_gather`: adds into `rows` and `linear`."""
    width, bias = rows.shape[1], rows.size - rows.shape[1]
    for index in range(len(lists)):
        count = 0
        while count < lists.shape[1] and lists[index, count] != NO_FEATURE:
            linear[lists[index, count]] += terms[index]
            count += 1
        for lane in range(0, width, FLOAT_LANES):
            vector = load(sums, index * width + lane)
            store(rows, bias + lane, float_plus(vector, load(rows, bias + lane)))
            for place in range(count):
                offset = lists[index, place] * width + lane
                store(rows, offset, float_plus(vector, load(rows, offset)))


@functools.cache
def prepare() -> None:
    build_entry_points(sys.modules[__name__])


def _aligned(height: int, width: int) -> Array:
    """Starts on a cache line, which also lets TensorFlow use it without a copy."""
    memory = np.empty(height * width + 16, np.float32)
    start = -memory.ctypes.data % 64 // 4
    return memory[start : start + height * width].reshape(height, width)


class Layer:
    """One set of weights, padded to whole vectors, and the gradient summed so far. Sums come out times `scale`."""

    def __init__(self, weights: Weights, scale: float) -> None:
        self._hidden, self._scale = weights.shape.hidden, np.float32(scale)
        self._width = -(-self._hidden // FLOAT_LANES) * FLOAT_LANES
        self._rows, self._by_rows = (_aligned(weights.shape.features + 1, self._width) for _ in range(2))
        self._rows[:, self._hidden :] = self._by_rows[:] = 0
        np.multiply(weights.tensors["input"], self._scale, out=self._rows[:-1, : self._hidden])
        self._rows[-1, : self._hidden] = weights.tensors["hidden_bias"] * self._scale
        self._linear, self._by_linear = weights.tensors["linear"].copy(), np.zeros(weights.shape.features, np.float32)

    def forward(self, features: Array) -> tuple[Array, Array]:
        """[samples, 2, max_active] -> hidden sums [samples, 2 × hidden], and linear terms [samples, 2]."""
        sums, terms = _aligned(2 * len(features), self._width), np.empty(2 * len(features), np.float32)
        _gather(self._rows, self._linear, np.ascontiguousarray(features).reshape(len(sums), -1), sums, terms)
        return sums[:, : self._hidden].reshape(len(features), -1), terms.reshape(-1, 2)

    def backward(self, features: Array, by_sums: Array, by_terms: Array) -> None:
        by_sums = by_sums.reshape(-1, self._hidden)
        if self._width > self._hidden:
            by_sums = np.pad(by_sums, ((0, 0), (0, self._width - self._hidden)))
        _scatter(
            self._by_rows,
            self._by_linear,
            np.ascontiguousarray(features).reshape(len(by_sums), -1),
            by_sums,
            by_terms.ravel(),
        )

    def gradients(self) -> dict[str, Array]:
        by_rows = self._by_rows[:, : self._hidden] * self._scale
        return {"input": by_rows[:-1], "hidden_bias": by_rows[-1], "linear": self._by_linear}
