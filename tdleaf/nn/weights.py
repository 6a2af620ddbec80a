"""A frozen network, and its forward pass in NumPy."""

import functools
import hashlib
from dataclasses import dataclass

import numpy as np

from tdleaf.engine.constants import NO_FEATURE
from tdleaf.engine.memory import Array
from tdleaf.engine.quantised import Quantised
from tdleaf.nn.architecture import Architecture, Embedding, HeadInputs, Shape
from tdleaf.nn.architectures import two_view_screlu

_CHUNK_FLOATS = 1 << 22


class NumpyOps:
    def dense(self, inputs: Array, weights: Array) -> Array:
        return inputs @ weights.T

    def screlu(self, sums: Array) -> Array:
        return np.clip(sums, 0, 1) ** 2


def _summed_rows(table: Array, lists: Array) -> Array:
    """[positions, 2, ...]: the sum of each list's rows, in bounded memory."""
    longest = int(np.count_nonzero(lists != NO_FEATURE, axis=2).max(initial=0))
    step = max(_CHUNK_FLOATS // max(2 * longest * table[0].size, 1), 1)
    sums = np.empty((*lists.shape[:2], *table.shape[1:]), table.dtype)
    for start in range(0, len(lists), step):
        part = lists[start : start + step, :, :longest]
        rows = table[part]
        rows[part == NO_FEATURE] = 0
        sums[start : start + step] = rows.sum(axis=2)
    return sums


@dataclass(frozen=True, eq=False, kw_only=True)
class Weights:
    """`tensors` are float32, shaped as the architecture says."""

    game: str
    architecture: Architecture
    shape: Shape
    tensors: dict[str, Array]
    positions: int | None = None  # of self-play that it has learned from, where that is known
    game_fingerprint: str = ""  # of a user's game
    source: str = ""  # the run and the update that an exported network was taken from
    imported_from: str = ""  # the outside file that the network is, or descends from

    @classmethod
    def linear_only(cls, game: str, linear: Array, max_active: int) -> "Weights":
        architecture, shape = (
            two_view_screlu.ARCHITECTURE,
            two_view_screlu.PatternShape(len(linear), max_active, hidden=1, buckets=1),
        )
        tensors = {name: np.zeros(size, np.float32) for name, size in architecture.tensors(shape).items()}
        tensors["linear"] = linear.astype(np.float32)
        return cls(game=game, architecture=architecture, shape=shape, tensors=tensors)

    @property
    def embeddings(self) -> list[Embedding]:
        return self.architecture.embeddings(self.shape)

    def hidden_units(self, embedding: Embedding, inputs: Array) -> Array:
        """[positions, 2, units]"""
        sums = _summed_rows(self.tensors[embedding.rows], embedding.lists(inputs))
        return NumpyOps().screlu(sums + self.tensors[embedding.bias])

    def logits(self, inputs: Array) -> Array:
        views = [self.hidden_units(embedding, inputs) for embedding in self.embeddings]
        hidden = [units.reshape(len(inputs), 2 * units.shape[2]) for units in views]
        counts = self.shape.counts_of(inputs)
        every_bucket = self.architecture.head(NumpyOps(), self.tensors, HeadInputs(hidden, counts[:, 0], counts[:, 1]))
        logits = every_bucket[np.arange(len(inputs)), self.shape.bucket(self.shape.active_features(inputs))]
        for embedding in self.embeddings:
            if embedding.linear:
                linear = _summed_rows(self.tensors[embedding.linear], embedding.lists(inputs))
                logits = logits + (linear[:, 0] - linear[:, 1]) / 2
        return logits

    def values(self, inputs: Array) -> Array:
        """For the side to move, from -1 to 1."""
        return np.tanh(self.logits(inputs) / 2)

    def chess_inputs(self, packed: Array) -> Array:
        return self.architecture.chess_inputs(packed, self.shape)

    def dense_inputs(self, inputs: Array) -> Array:
        """[positions, 2, columns]: for each embedding 1 where a feature holds, and then the counts."""
        parts = []
        for embedding in self.embeddings:
            flags = np.zeros((len(inputs), 2, len(self.tensors[embedding.rows]) + 1), np.float32)
            np.put_along_axis(flags, embedding.lists(inputs), 1, axis=2)  # NO_FEATURE marks the spare last column
            parts.append(flags[:, :, :-1])
        return np.concatenate([*parts, self.shape.counts_of(inputs)], axis=2)

    @functools.cached_property
    def quantised(self) -> Quantised:
        return self.architecture.quantise(self.shape, self.tensors)

    @functools.cached_property
    def digest(self) -> str:
        """Tells this network's values from those of any other."""
        parts = [repr(self.shape).encode(), *(self.tensors[name].tobytes() for name in sorted(self.tensors))]
        return hashlib.sha256(b"".join(parts)).hexdigest()[:16]
