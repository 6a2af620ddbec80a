"""What an architecture must say of itself. Training, play, the weights file and ONNX work from that alone.

A position's inputs are two rows of int16: as the side to move sees it, and as the other side does. A row has a list
of active features for each embedding, padded with NO_FEATURE, and then any counts of patterns. The output is a
logit: the value, for the side to move, is tanh(logit / 2).
"""

import enum
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from tdleaf.config.settings import Config
from tdleaf.engine import constants as c
from tdleaf.engine.constants import NO_FEATURE
from tdleaf.engine.memory import Array
from tdleaf.engine.quantised import Quantised

CENTIPAWNS_PER_LOGIT = 200
INPUT_LIMIT = 3.8  # 32 such weights and a bias still fit the engine's 16-bit accumulator
FINE_PER_LOGIT = CENTIPAWNS_PER_LOGIT << c.LINEAR_SHIFT
MAX_LOGITS = 1e3


def value_of(centipawns: Any) -> Any:
    """The expected result, from -1 to 1, of a score or an array of scores."""
    return np.tanh(centipawns / (2 * CENTIPAWNS_PER_LOGIT))


@dataclass(frozen=True)
class Shape:
    """The sizes that every network has. `features` and `max_active` are the game's. An architecture adds its own."""

    features: int
    max_active: int
    hidden: int
    buckets: int

    @property
    def counts(self) -> int:
        """How many columns of counts follow the lists of features in the inputs."""
        return 0

    @property
    def bucket_by_square(self) -> Array:
        """In chess, the set of input weights for each square of the viewer's king."""
        return np.zeros(64, int)

    def settings(self) -> dict[str, Any]:
        """The settings that give this shape."""
        return {"hidden": self.hidden, "buckets": self.buckets}

    def bucket(self, active: Array) -> Array:
        """The output layer for positions in which `active` of the game's features hold."""
        return np.clip((active - 1) * self.buckets // self.max_active, 0, self.buckets - 1)

    def active_features(self, inputs: Array) -> Array:
        """How many of the game's features hold in each position."""
        return np.count_nonzero(inputs[:, 0, : self.max_active] != NO_FEATURE, axis=1)

    def counts_of(self, inputs: Array) -> Array:
        """[positions, 2, counts]"""
        return inputs[:, :, inputs.shape[2] - self.counts :].astype(np.float32)


@dataclass(frozen=True)
class Embedding:
    """A sparse layer. For each view, a bias and the rows of the active features are summed, clipped and squared.

    That activation is SCReLU. If the features also have `linear` weights, half the mover's sum of those, less half
    the other's, is added to the logit. The fields that are text name tensors.
    """

    rows: str
    bias: str
    linear: str | None
    first_column: int
    max_active: int

    def lists(self, inputs: Array) -> Array:
        return inputs[:, :, self.first_column : self.first_column + self.max_active]


class Sharing(enum.Enum):
    """Which of a tensor's weights one parameter adds to. A plane is the 64 squares of one kind of chess feature."""

    OWN = enum.auto()
    REGION = enum.auto()  # a rank, file or patch of a plane
    PLANE = enum.auto()
    BUCKETS = enum.auto()


@dataclass(frozen=True)
class Block:
    """A stretch of the trained vector. A tensor is the sum of its blocks, each times its `rate_factor`.

    Adam's steps are all of one size, so that factor multiplies the learning rate. Parameters start at `mean`, with a
    normal `spread`. Units that are added to a trained network start so too, but at zero in a block of `outputs`.
    A block with `king_buckets` adds the same to each of so many sets of input weights: it is a factoriser.
    """

    tensor: str
    sharing: Sharing = Sharing.OWN
    rate_factor: float = 1
    decays: bool = False
    mean: float = 0
    spread: float = 0
    outputs: bool = False
    king_buckets: int = 1

    @property
    def name(self) -> str:
        """Checkpoints store the block under this name."""
        return f"{self.tensor}.{'factoriser.' if self.king_buckets > 1 else ''}{self.sharing.name.lower()}"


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


@dataclass(frozen=True, kw_only=True, eq=False)
class Architecture:
    """The functions take a shape of the type `shape_type`. Each tensor of the head has a row for each output bucket."""

    name: str
    shape_type: type[Shape]
    shape_for: Callable[[Shape, Config], Shape]  # adds the architecture's own sizes, from the settings
    tensors: Callable[[Any], dict[str, tuple[int, ...]]]
    embeddings: Callable[[Any], list[Embedding]]
    head: Callable[[Ops, Mapping[str, Any], HeadInputs], Any]  # gives [positions, buckets], without the linear terms
    blocks: Callable[[Any, str], list[Block]]  # of a shape and a game, with those that decay first
    limits: Mapping[str, float]  # on the size of a tensor's weights, so that the engine's integers hold them
    linear_prior: Callable[[Any, Array], dict[str, Array]]  # weights that give these linear logits
    chess_inputs: Callable[[Array, Any], Array]  # from packed positions
    quantise: Callable[[Any, Mapping[str, Array]], Quantised]
    is_chess_only: bool = False


def quantised_outputs(weights: Array, least_step: float = 1e-3 / 127) -> tuple[Array, int]:
    """Output weights that fit 8 bits, and the fixed-point factor that turns their sum into 1/256 centipawn."""
    step = max(float(np.abs(weights).max()) / 127, least_step)
    return np.rint(weights / step), round(min(step, 1) * FINE_PER_LOGIT / c.ACTIVATION_ONE**2 * 2**c.OUTPUT_SHIFT)


def hidden_layer(
    kernel: int, shape: Shape, weights: Mapping[str, Array], limit: float, least_step: float = 1e-3 / 127
) -> Quantised:
    """The part that every architecture has. Input weights are clipped to ±`limit`."""
    network = Quantised(
        kernel, np.clip(weights["input"], -limit, limit), np.clip(weights["hidden_bias"], -limit, limit)
    )
    biases = np.clip(weights["output_bias"], -MAX_LOGITS, MAX_LOGITS) * FINE_PER_LOGIT
    network.set_output(
        *quantised_outputs(weights["output"], least_step), biases, shape.bucket(np.arange(c.MAX_PIECES + 1))
    )
    return network
