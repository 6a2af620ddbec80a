"""The network's first layer in floating point, forward and backward, for training any game.

TensorFlow's own sparse sums are several times slower than these loops.
"""

import functools
import sys
from typing import Annotated, Any

import numba
import numpy as np

from tdleaf.engine.jit import build_entry_points, entry_point
from tdleaf.network import NO_FEATURE, Array

_Rows = Annotated[Any, numba.float32[:, ::1]]
_ConstantRows = Annotated[Any, numba.types.Array(numba.float32, 2, "C", readonly=True)]
_Lists = Annotated[Any, numba.types.Array(numba.int16, 2, "C", readonly=True)]


@entry_point
def _gather(table: _ConstantRows, lists: _Lists, sums: _Rows) -> None:
    for index in range(len(lists)):
        total = sums[index]
        for unit in range(len(total)):
            total[unit] = 0
        for feature in lists[index]:
            if feature != NO_FEATURE:
                row = table[feature]
                for unit in range(len(total)):
                    total[unit] += row[unit]


@entry_point
def _scatter(gradients: _ConstantRows, lists: _Lists, table: _Rows) -> None:
    for index in range(len(lists)):
        gradient = gradients[index]
        for feature in lists[index]:
            if feature != NO_FEATURE:
                row = table[feature]
                for unit in range(len(row)):
                    row[unit] += gradient[unit]


@functools.cache
def prepare() -> None:
    build_entry_points(sys.modules[__name__])


def sum_rows(table: Array, lists: Array) -> Array:
    """[features, width] and [lists, max_active] -> [lists, width]: the sum of each list's rows."""
    sums = np.empty((len(lists), table.shape[1]), np.float32)
    _gather(table, lists, sums)
    return sums


def spread_rows(gradients: Array, lists: Array, features: int) -> Array:
    """The transpose of `sum_rows`: [lists, width] -> [features, width]."""
    table = np.zeros((features, gradients.shape[1]), np.float32)
    _scatter(gradients, lists, table)
    return table
