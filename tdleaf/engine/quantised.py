"""A network as the kernels read it. All threads that search with the network share one copy. This loads no Numba."""

import numpy as np

from tdleaf.engine import constants as c
from tdleaf.engine.memory import Array, aligned_zeros

NETWORK = np.dtype(
    [
        # The vectors come first, where they are aligned. A row of `output` is `hidden` long.
        ("hidden_bias", "i2", c.MAX_HIDDEN),
        ("output", "i2", c.MAX_BUCKETS * 2 * c.MAX_HIDDEN),
        ("output_bias", "i8", c.MAX_BUCKETS),
        ("bucket", "i8", c.MAX_PIECES + 32),  # by the number of pieces
        ("king_bucket", "i8", 64),  # by the king's square in its own view
        # Only the architectures with patterns use these four.
        ("spare", "i2", c.SPARE_WEIGHTS),
        ("pattern", "i2", (c.MAX_BUCKETS, c.PATTERNS)),
        ("linear", "i4", c.FEATURES + 1),
        ("spare_scale", "i8"),
        ("kernel", "i8"),
        ("mirrored_files", "i8"),  # KINGSIDE, or 0 in a network that never mirrors
        ("hidden", "i8"),
        ("output_scale", "i8"),
        ("has_patterns", "i8"),
    ],
    align=True,
)


class Quantised:
    """`record` has the small tensors. `rows` has the input weights, whose size is not limited.

    Each king bucket has a row for each feature, and then a row of zeros, which stands for no feature at all.
    Rows are padded with zeros to whole vectors.
    """

    def __init__(self, kernel: int, rows: Array, bias: Array) -> None:
        """`rows` and `bias` are floats, with 1 for a unit that is fully on."""
        self._units, width = len(bias), -(-len(bias) // c.LANES) * c.LANES
        king_buckets = len(rows) // c.FEATURES
        self.memory = aligned_zeros(1, NETWORK)
        self.record = self.memory[0]
        self.record["kernel"] = kernel
        self.record["mirrored_files"] = c.KINGSIDE
        self.record["hidden"] = width
        self.record["hidden_bias"][: self._units] = np.rint(bias * c.ACTIVATION_ONE)
        self.rows = aligned_zeros(king_buckets * (c.FEATURES + 1) * width, np.int16)
        by_bucket = self.rows.reshape(king_buckets, c.FEATURES + 1, width)
        by_bucket[:, :-1, : self._units] = np.rint(rows * c.ACTIVATION_ONE).reshape(king_buckets, c.FEATURES, -1)

    def set_output(self, weights: Array, scale: int, biases: Array, buckets: Array) -> None:
        """`weights` fit 8 bits, and `scale` turns their sum into the unit of `biases`, 1/256 centipawn."""
        views, width = weights.reshape(-1, self._units), int(self.record["hidden"])
        self.record["output"][: len(views) * width].reshape(-1, width)[:, : self._units] = views
        self.record["output_scale"] = scale
        self.record["output_bias"][: len(biases)] = np.rint(biases)
        self.record["bucket"][: len(buckets)] = buckets
