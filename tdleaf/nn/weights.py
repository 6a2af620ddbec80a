"""The value network's weights, its NumPy forward pass and its file format.

A position is two rows of numbers: as the side to move sees it, and as the other side does. A row lists the active
features, padded to `max_active`, and for chess then has counts of patterns. Each list sums rows of `input` into a
hidden layer, which is clipped to [0, 1] and squared. The number of active features picks one of several output
layers, which weigh the hidden units and the mover's lead in each pattern, and a linear term is added. The result
is a logit: the value, for the side to move, is tanh(logit / 2).
"""

import json
from dataclasses import dataclass
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy
from numpy.typing import NDArray

from tdleaf.errors import InputError

Array = NDArray[Any]

FORMAT_VERSION = 1
ARCHITECTURE = "two-view-screlu"
CENTIPAWNS_PER_LOGIT = 200
NO_FEATURE = -1  # pads a feature list
MAX_HIDDEN = 1024
MAX_BUCKETS = 16
MAX_FILE_BYTES = 256 << 20
INPUT_LIMIT = 3.8  # 32 such weights and a bias still fit the engine's 16-bit accumulator


@dataclass(frozen=True)
class Shape:
    """The sizes of a network."""

    features: int
    max_active: int
    hidden: int
    buckets: int
    patterns: int = 0

    def tensors(self) -> dict[str, tuple[int, ...]]:
        return {
            "input": (self.features, self.hidden),
            "hidden_bias": (self.hidden,),
            "output": (self.buckets, 2 * self.hidden),
            "output_bias": (self.buckets,),
            "pattern": (self.buckets, self.patterns),
            "linear": (self.features,),
        }

    def lists(self, features: Array) -> Array:
        return features[:, :, : self.max_active]

    def dense(self, features: Array) -> Array:
        """[positions, 2, features + patterns]: 1 for each feature that holds, and then the counts."""
        flags = np.zeros((*features.shape[:2], self.features + 1), np.float32)  # NO_FEATURE marks the last
        np.put_along_axis(flags, self.lists(features), 1, axis=2)
        return np.concatenate([flags[:, :, :-1], self._counts(features)], axis=2)

    def _counts(self, features: Array) -> Array:
        return features[:, :, self.max_active : self.max_active + self.patterns]

    def leads(self, features: Array) -> Array:
        """[positions, patterns]: the mover's counts less the other's."""
        counts = self._counts(features)
        return (counts[:, 0] - counts[:, 1]).astype(np.float32)

    def bucket(self, active: Array) -> Array:
        """The output layer for positions with `active` features."""
        return np.clip((active - 1) * self.buckets // self.max_active, 0, self.buckets - 1)


@dataclass(frozen=True, eq=False)
class Weights:
    """A frozen network for one game. `tensors` are float32, shaped as `Shape.tensors` says."""

    game: str
    shape: Shape
    tensors: dict[str, Array]

    @classmethod
    def linear_only(cls, game: str, linear: Array, max_active: int) -> "Weights":
        shape = Shape(len(linear), max_active, hidden=1, buckets=1)
        tensors = {name: np.zeros(size, np.float32) for name, size in shape.tensors().items()}
        return cls(game, shape, tensors | {"linear": linear.astype(np.float32)})

    def activations(self, features: Array) -> Array:
        """[positions, 2, hidden], before squaring."""
        lists = self.shape.lists(features)
        rows = self.tensors["input"][lists] * (lists != NO_FEATURE)[..., None]
        return np.clip(rows.sum(axis=2) + self.tensors["hidden_bias"], 0, 1)

    def logits(self, features: Array) -> Array:
        lists = self.shape.lists(features)
        active = lists != NO_FEATURE
        bucket = self.shape.bucket(active[:, 0].sum(axis=1))
        hidden = self.activations(features).reshape(len(features), 2 * self.shape.hidden) ** 2
        linear = (self.tensors["linear"][lists] * active).sum(axis=2)
        output = (hidden * self.tensors["output"][bucket]).sum(axis=1) + self.tensors["output_bias"][bucket]
        output += (self.shape.leads(features) * self.tensors["pattern"][bucket]).sum(axis=1)
        return output + (linear[:, 0] - linear[:, 1]) / 2

    def values(self, features: Array) -> Array:
        return np.tanh(self.logits(features) / 2)

    def to_bytes(self) -> bytes:
        header = {
            "format_version": str(FORMAT_VERSION),
            "architecture": ARCHITECTURE,
            "game": self.game,
            "features": str(self.shape.features),
            "max_active": str(self.shape.max_active),
        }
        return safetensors.numpy.save(self.tensors, metadata=header)

    @classmethod
    def from_bytes(cls, data: bytes, source: str) -> "Weights":
        """Reads and checks a weights file; `source` names it in errors."""
        try:
            header = json.loads(data[8 : 8 + int.from_bytes(data[:8], "little")])["__metadata__"]
            _check_header(header, source)
            tensors = safetensors.numpy.load(data)
            features, hidden = tensors["input"].shape
            shape = Shape(features, int(header["max_active"]), hidden, *tensors["pattern"].shape)
            game = header["game"]
        except (safetensors.SafetensorError, ValueError, KeyError, TypeError) as error:
            raise InputError(
                f"{source} is not a tdleaf weights file, or is damaged. Write one with `tdleaf export`."
            ) from error
        if {name: tensor.shape for name, tensor in tensors.items()} != shape.tensors():
            raise InputError(f"{source} is damaged: its tensors do not fit together. Export it again.")
        if not (0 < shape.hidden <= MAX_HIDDEN and 0 < shape.buckets <= MAX_BUCKETS and shape.max_active > 0):
            raise InputError(f"{source} is past the limit of {MAX_HIDDEN} hidden units and {MAX_BUCKETS} buckets.")
        if not all(np.isfinite(tensor).all() for tensor in tensors.values()):
            raise InputError(f"{source} holds weights that are not finite. Use an earlier checkpoint.")
        return cls(game, shape, {name: tensor.astype(np.float32) for name, tensor in tensors.items()})


def _check_header(header: dict[str, str], source: str) -> None:
    if int(header["format_version"]) > FORMAT_VERSION:
        raise InputError(
            f"{source} has weight format {header['format_version']}, and this tdleaf reads up to "
            f"{FORMAT_VERSION}. Upgrade tdleaf."
        )
    if header["architecture"] != ARCHITECTURE:
        raise InputError(f"{source} has the unknown architecture {header['architecture']!r}. Upgrade tdleaf.")


def value_of(centipawns: Any) -> Any:
    """The expected result, from -1 to 1, of a score or an array of scores."""
    return np.tanh(centipawns / (2 * CENTIPAWNS_PER_LOGIT))
