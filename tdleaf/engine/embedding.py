"""A network's sparse layer in floating point, forward and backward, for training any game.

TensorFlow's own sparse sums are several times slower than these loops.
"""

import functools
import itertools
import sys
from typing import Annotated, Any

import numba
import numpy as np

from tdleaf.engine.constants import NO_FEATURE
from tdleaf.engine.jit import build_entry_points, entry_point, inline
from tdleaf.engine.memory import Array, aligned_zeros
from tdleaf.engine.simd import FLOAT_LANES, clipped, float_plus, float_times, load, screlu_slope, store

_Floats = Annotated[Any, numba.float32[::1]]
_Rows = Annotated[Any, numba.float32[:, ::1]]
_Lists = Annotated[Any, numba.int16[:, ::1]]
_Numbers = Annotated[Any, numba.int64[::1]]


@inline
def _length(lists: _Lists, index: int) -> int:
    count = 0
    while count < lists.shape[1] and lists[index, count] != NO_FEATURE:
        count += 1
    return count


@entry_point
def _gather(rows: _Rows, linear: _Floats, lists: _Lists, units: _Rows, slopes: _Rows, terms: _Floats) -> None:
    """For each list, fills `units`, their `slopes` in their sums, and `terms`. The last of `rows` is the bias."""
    width = rows.shape[1]
    bias = rows.size - width
    for index in range(len(lists)):
        count, term = _length(lists, index), np.float32(0)
        for place in range(count):
            term += linear[lists[index, place]]
        terms[index] = term
        for lane in range(0, width, FLOAT_LANES):
            sums = load(rows, bias + lane)
            for place in range(count):
                sums = float_plus(sums, load(rows, lists[index, place] * width + lane))
            store(units, index * width + lane, float_times(clipped(sums), clipped(sums)))
            store(slopes, index * width + lane, screlu_slope(sums))


@entry_point
def _scatter(rows: _Rows, linear: _Floats, lists: _Lists, units: _Rows, slopes: _Rows, terms: _Floats) -> None:
    """The transpose of `_gather`: from the gradients in `units` and `terms`, adds into `rows` and `linear`."""
    width = rows.shape[1]
    bias = rows.size - width
    for index in range(len(lists)):
        count = _length(lists, index)
        for place in range(count):
            linear[lists[index, place]] += terms[index]
        for lane in range(0, width, FLOAT_LANES):
            by_sums = float_times(load(units, index * width + lane), load(slopes, index * width + lane))
            store(rows, bias + lane, float_plus(by_sums, load(rows, bias + lane)))
            for place in range(count):
                offset = lists[index, place] * width + lane
                store(rows, offset, float_plus(by_sums, load(rows, offset)))


@entry_point
def _pad_lists(features: _Numbers, lengths: _Numbers, feature_count: int, lists: _Lists) -> int:
    """Cuts `features` into the rows of `lists`. Returns the first row that is too long or out of range, or -1."""
    start = 0
    for index in range(len(lists)):
        if lengths[index] > lists.shape[1]:
            return index
        for place in range(lists.shape[1]):
            lists[index, place] = NO_FEATURE
        for place in range(lengths[index]):
            if not 0 <= features[start + place] < feature_count:
                return index
            lists[index, place] = features[start + place]
        start += lengths[index]
    return -1


@entry_point
def _weigh(
    units: _Rows, terms: _Floats, lists: _Lists, buckets: _Numbers, outputs: _Rows, biases: _Floats, logits: _Floats
) -> None:
    """An output layer over both views. Its sums have a fixed order, and so are the same on any CPU."""
    for index in range(len(logits)):
        bucket = buckets[_length(lists, 2 * index)]
        logit = biases[bucket] + (terms[2 * index] - terms[2 * index + 1]) / np.float32(2)
        for view in range(2):
            for unit in range(outputs.shape[1]):
                logit += units[2 * index + view, unit] * outputs[2 * bucket + view, unit]
        logits[index] = logit


@functools.cache
def prepare() -> None:
    build_entry_points(sys.modules[__name__])


def padded_lists(lists: list[Any], width: int, feature_count: int) -> tuple[Array, int]:
    """Lists of features as rows of a `width`, and the index of the first list that does not fit, or -1."""
    prepare()
    rows = np.empty((len(lists), width), np.int16)
    if lists and isinstance(lists[0], np.ndarray):  # each way is several times slower for the other kind
        features = np.concatenate(lists, dtype=np.int64, casting="unsafe")
    else:
        features = np.fromiter(itertools.chain.from_iterable(lists), np.int64)
    return rows, _pad_lists(features, np.fromiter(map(len, lists), np.int64), feature_count, rows)


def _matrix(height: int, width: int) -> Array:
    """Starts on a cache line, which also lets TensorFlow use it without a copy."""
    return aligned_zeros(height * width, np.float32).reshape(height, width)


class EmbeddingLayer:
    """One set of weights, padded to whole vectors, and the gradient summed so far."""

    def __init__(self, rows: Array, bias: Array, linear: Array | None) -> None:
        prepare()
        self._units = len(bias)
        self._width = -(-self._units // FLOAT_LANES) * FLOAT_LANES
        self._rows = _matrix(len(rows) + 1, self._width)
        self._rows[:-1, : self._units] = rows
        self._rows[-1, : self._units] = bias
        self._linear = np.zeros(len(rows), np.float32) if linear is None else linear.astype(np.float32)
        self._by_rows = _matrix(*self._rows.shape)
        self._by_linear = np.zeros_like(self._linear)
        self._outputs = self._slopes = _matrix(0, self._width)

    def _fill_outputs(self, lists: Array) -> Array:
        """Returns each view's sum of linear weights."""
        views = 2 * len(lists)
        if len(self._outputs) < views:
            self._outputs, self._slopes = _matrix(views, self._width), _matrix(views, self._width)
        self._lists, terms = np.ascontiguousarray(lists).reshape(views, -1), np.empty(views, np.float32)
        _gather(self._rows, self._linear, self._lists, self._outputs, self._slopes, terms)
        return terms

    def forward(self, lists: Array) -> tuple[Array, Array]:
        """From [samples, 2, max_active] to the hidden units [samples, 2 × units] and the linear term [samples].

        The units are valid until the next call.
        """
        terms = self._fill_outputs(lists)
        return self._outputs[: len(terms), : self._units].reshape(len(lists), -1), (terms[0::2] - terms[1::2]) / 2

    def logits(self, lists: Array, buckets: Array, outputs: Array, biases: Array) -> Array:
        """The layer and an output layer together, for a search. `buckets` are by the number of active features."""
        terms, logits = self._fill_outputs(lists), np.empty(len(lists), np.float32)
        _weigh(self._outputs, terms, self._lists, buckets, outputs.reshape(-1, self._units), biases, logits)
        return logits

    def backward(self, by_units: Array, by_linear_term: Array) -> None:
        """Takes the gradients of what `forward` last returned."""
        by_units = by_units.reshape(-1, self._units)
        if self._width > self._units:
            by_units = np.pad(by_units, ((0, 0), (0, self._width - self._units)))
        by_terms = np.outer(by_linear_term, np.array([0.5, -0.5], np.float32)).ravel()
        _scatter(self._by_rows, self._by_linear, self._lists, by_units, self._slopes, by_terms)

    def gradients(self) -> tuple[Array, Array, Array]:
        """Of the rows, the bias and the linear weights."""
        return self._by_rows[:-1, : self._units], self._by_rows[-1, : self._units], self._by_linear
