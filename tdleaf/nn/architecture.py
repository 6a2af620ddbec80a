"""What an architecture must say of itself. Training, play, the weights file and ONNX work from that alone.

A position's inputs are two rows of int16: as the side to move sees it, and as the other side does. A row has a list
of active features for each embedding, padded with NO_FEATURE, and then the counts of patterns. The output is a
logit: the value, for the side to move, is tanh(logit / 2).
"""

import enum
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from tdleaf.engine.constants import NO_FEATURE
from tdleaf.engine.memory import Array

CENTIPAWNS_PER_LOGIT = 200
INPUT_LIMIT = 3.8  # 32 such weights and a bias still fit the engine's 16-bit accumulator


def value_of(centipawns: Any) -> Any:
    """The expected result, from -1 to 1, of a score or an array of scores."""
    return np.tanh(centipawns / (2 * CENTIPAWNS_PER_LOGIT))


@dataclass(frozen=True)
class Shape:
    """The sizes of a network. `features` and `max_active` are the game's."""

    features: int
    max_active: int
    hidden: int
    buckets: int
    patterns: int = 0

    def bucket(self, active: Array) -> Array:
        """The output layer for positions in which `active` of the game's features hold."""
        return np.clip((active - 1) * self.buckets // self.max_active, 0, self.buckets - 1)

    def buckets_of(self, inputs: Array) -> Array:
        return self.bucket(np.count_nonzero(inputs[:, 0, : self.max_active] != NO_FEATURE, axis=1))

    def counts_of(self, inputs: Array) -> Array:
        """[positions, 2, patterns]"""
        return inputs[:, :, inputs.shape[2] - self.patterns :].astype(np.float32)


@dataclass(frozen=True)
class Embedding:
    """A sparse layer. For each view, a bias and the rows of the active features are summed, clipped and squared.

    That activation is SCReLU. Each feature also has a linear weight: half the mover's sum of those, less half the
    other's, is added to the logit. The fields that are text name tensors.
    """

    rows: str
    bias: str
    linear: str
    first_column: int
    max_active: int

    def lists(self, inputs: Array) -> Array:
        return inputs[:, :, self.first_column : self.first_column + self.max_active]


class Sharing(enum.Enum):
    """Which of a tensor's weights one parameter adds to. A plane is the 64 squares of one kind of chess feature."""

    NONE = enum.auto()
    REGION = enum.auto()  # a rank, file or patch of a plane
    PLANE = enum.auto()
    BUCKETS = enum.auto()


@dataclass(frozen=True)
class Block:
    """A stretch of the trained vector. A tensor is the sum of its blocks, each times its `pace`.

    Adam's steps are all of a size, so a pace is a factor on the learning rate. Parameters start at `mean`, with a
    normal `spread`. Units that are added to a trained network start so too, but with zero in a block of `outputs`.
    """

    tensor: str
    sharing: Sharing = Sharing.NONE
    pace: float = 1
    decays: bool = False
    mean: float = 0
    spread: float = 0
    outputs: bool = False


class Ops(Protocol):
    """What a head needs beyond +, - and *. NumPy, TensorFlow and ONNX each provide it."""

    def dense(self, inputs: Any, weights: Any) -> Any:
        """[positions, n] and [m, n] give [positions, m]."""

    def screlu(self, sums: Any) -> Any: ...


@dataclass(frozen=True)
class HeadInputs:
    """Each has a row for each position. `hidden` has each embedding's units, the mover's view first."""

    hidden: Sequence[Any]
    own_counts: Any
    other_counts: Any


@dataclass(frozen=True, kw_only=True)
class Architecture:
    name: str
    tensors: Callable[[Shape], dict[str, tuple[int, ...]]]
    embeddings: Callable[[Shape], list[Embedding]]
    head: Callable[[Ops, Mapping[str, Any], HeadInputs], Any]  # gives [positions, buckets], without the linear terms
    blocks: Callable[[bool], list[Block]]  # in the vector's order, those that decay first; told if the game is chess
    chess_patterns: int
    chess_inputs: Callable[[Array, Shape], Array]  # from packed positions
    quantise: Callable[[Shape, Mapping[str, Array], Any], None]  # into the record of an engine's state
    is_chess_only: bool = False
