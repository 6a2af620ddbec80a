"""What training changes: one flat vector, which the ps shards and updates without knowing what is in it.

Self-play yields few games, so weights that should be alike share parameters, and what one learns helps the others.
A weight is the sum of its own parameter and its shared ones, as its architecture's blocks say.
"""

import functools
import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from tdleaf.engine.memory import Array
from tdleaf.nn.architecture import INPUT_LIMIT, Architecture, Block, Shape, Sharing
from tdleaf.nn.weights import Weights

_SQUARES = 64
_PATCH_CENTRES, _PATCH_RADIUS = (0.5, 2.5, 4.5, 6.5), 1.3
_RIDGE = 0.25


def _regions() -> Array:
    """[regions, squares]: how much each square belongs to each rank, file and patch."""
    ranks, files = np.divmod(np.arange(_SQUARES), 8)
    lines = [along == at for along in (ranks, files) for at in range(8)]
    distances = [np.hypot(ranks - rank, files - file) for rank in _PATCH_CENTRES for file in _PATCH_CENTRES]
    patches = [np.exp(-0.5 * (distance / _PATCH_RADIUS) ** 2) for distance in distances]
    return np.array(lines + patches, np.float32)


_REGIONS = _regions()
_REGION_FIT = np.linalg.solve(_REGIONS @ _REGIONS.T + _RIDGE * np.eye(len(_REGIONS)), _REGIONS)


def _grouped(block: Block, tensor: Array) -> Array:
    """A view of a tensor as [groups, weights that share, units]."""
    if block.sharing == Sharing.NONE:
        return tensor.reshape(-1, 1, tensor.shape[-1]) if tensor.size else tensor.reshape(0, 1, 0)
    members = len(tensor) if block.sharing == Sharing.BUCKETS else _SQUARES
    return tensor.reshape(len(tensor) // members, members, math.prod(tensor.shape[1:]))


def _add_block(block: Block, parameters: Array, tensor: Array) -> None:
    paced = parameters * np.float32(block.pace)
    _grouped(block, tensor)[:] += _REGIONS.T @ paced if block.sharing == Sharing.REGION else paced


@dataclass(frozen=True)
class Parameters:
    """The layout of the vector. With `is_chess`, features come in planes of 64 squares."""

    game: str
    architecture: Architecture
    shape: Shape
    is_chess: bool
    game_fingerprint: str = ""

    def inputs(self, positions: Array) -> Array:
        """The network's inputs for an episode's positions: packed ones in chess, and else feature lists already."""
        return self.architecture.chess_inputs(positions, self.shape) if self.is_chess else positions

    def _zero_tensors(self) -> dict[str, Array]:
        return {name: np.zeros(size, np.float32) for name, size in self.architecture.tensors(self.shape).items()}

    @functools.cached_property
    def _sizes(self) -> dict[Block, tuple[int, int, int]]:
        sizes, tensors = {}, self._zero_tensors()
        for block in self.architecture.blocks(self.is_chess):
            groups, _, units = _grouped(block, tensors[block.tensor]).shape
            sizes[block] = groups, len(_REGIONS) if block.sharing == Sharing.REGION else 1, units
        return sizes

    @property
    def size(self) -> int:
        return sum(map(math.prod, self._sizes.values()))

    @property
    def decayed(self) -> int:
        """Weight decay applies to this many parameters at the front."""
        return sum(math.prod(size) for block, size in self._sizes.items() if block.decays)

    def split(self, flat: Array) -> dict[Block, Array]:
        """Views of the vector's blocks."""
        views, start = {}, 0
        for block, size in self._sizes.items():
            views[block] = flat[start : start + math.prod(size)].reshape(size)
            start += math.prod(size)
        return views

    def initial(self, generator: np.random.Generator, linear: Array | None = None) -> Array:
        """Random parameters, with `linear` as the linear weights of the game's features."""
        flat = np.zeros(self.size, np.float32)
        for block, view in self.split(flat).items():
            view[:] = generator.normal(block.mean, block.spread, view.shape) / block.pace
            if linear is not None and (block.tensor, block.sharing) == ("linear", Sharing.NONE):
                view[:] = linear / block.pace
        return flat

    def fitted_to(self, weights: Weights) -> Array:
        """Parameters that stand for a network. The shared ones take all they can, so that weight decay spares it."""
        flat = np.zeros(self.size, np.float32)
        rest = {name: tensor.copy() for name, tensor in weights.tensors.items()}
        for block, view in sorted(self.split(flat).items(), key=lambda each: -each[0].sharing.value):
            grouped = _grouped(block, rest[block.tensor])
            fit = _REGION_FIT @ grouped if block.sharing == Sharing.REGION else grouped.mean(axis=1, keepdims=True)
            view[:] = fit / block.pace
            _add_block(block, -view, rest[block.tensor])
        return flat

    def weights(self, flat: Array, positions: int | None = None) -> Weights:
        """The network that the parameters stand for."""
        tensors = {name: tensor.astype(flat.dtype, copy=False) for name, tensor in self._zero_tensors().items()}
        for block, view in self.split(flat).items():
            _add_block(block, view, tensors[block.tensor])
        for embedding in self.architecture.embeddings(self.shape):
            for name in (embedding.rows, embedding.bias):
                np.clip(tensors[name], -INPUT_LIMIT, INPUT_LIMIT, out=tensors[name])
        return Weights(
            game=self.game,
            architecture=self.architecture,
            shape=self.shape,
            tensors=tensors,
            positions=positions,
            game_fingerprint=self.game_fingerprint,
        )

    def flat_gradient(self, gradients: Mapping[str, Array], factor: float = 1) -> Array:
        """The chain rule through `weights`, times `factor`: a shared parameter gets the sum over those sharing it."""
        flat = np.empty(self.size, np.float32)
        for block, view in self.split(flat).items():
            grouped = _grouped(block, gradients[block.tensor])
            if block.sharing == Sharing.REGION:
                grouped = _REGIONS @ grouped
            elif block.sharing != Sharing.NONE:
                grouped = grouped.sum(axis=1, keepdims=True)
            np.multiply(grouped, np.float32(block.pace * factor), out=view)
        return flat

    def can_hold(self, smaller: "Parameters") -> bool:
        """Whether each of the other's weights has a place here."""
        own, other = self.shape, smaller.shape
        same_sizes = (own.features, own.max_active, own.buckets) == (other.features, other.max_active, other.buckets)
        blocks = {(block.tensor, block.sharing, block.pace) for block in self._sizes}
        has_blocks = all((block.tensor, block.sharing, block.pace) in blocks for block in smaller._sizes)
        return same_sizes and has_blocks and own.hidden >= other.hidden and own.patterns >= other.patterns

    def carry_over(self, smaller: "Parameters", old: Array, new: Array) -> Array:
        """Writes `old`, a vector of a `smaller` network, over the same weights' places in `new`, and returns that."""
        views = {(block.tensor, block.sharing): view for block, view in self.split(new).items()}
        for block, view in smaller.split(old).items():
            place = views[block.tensor, block.sharing]
            if place.shape != view.shape and view.size:  # the last axis has the units of one view, or of both
                place = place.reshape(*place.shape[:2], -1, self.shape.hidden)[..., : smaller.shape.hidden]
            if view.size:
                place[:] = view.reshape(place.shape)
        return new

    def silent_units(self, generator: np.random.Generator) -> Array:
        """Random parameters whose output is zero, for `carry_over` to write a trained network into."""
        flat = self.initial(generator)
        for block, view in self.split(flat).items():
            if block.outputs:
                view[:] = 0
        return flat
