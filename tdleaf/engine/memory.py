"""Arrays for the kernels. Importing this does not load Numba."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
CACHE_LINE = 64
BUCKET_BYTES = 32  # of the transposition table


def aligned_zeros(count: int, dtype: Any) -> Array:
    """An array that starts on a cache line. Pages that are never used take no memory."""
    size = count * np.dtype(dtype).itemsize
    memory = np.zeros(size + CACHE_LINE, np.uint8)
    start = -memory.ctypes.data % CACHE_LINE
    return memory[start : start + size].view(dtype)


def new_table(megabytes: float) -> Array:
    """A transposition table. Engines on several threads may share one."""
    return aligned_zeros(max(int(megabytes * 2**20), BUCKET_BYTES), np.uint8)
