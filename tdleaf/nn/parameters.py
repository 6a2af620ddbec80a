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
from tdleaf.nn.architecture import Architecture, Block, Shape, Sharing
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


REGIONS = _regions()
_REGION_FIT = np.linalg.solve(REGIONS @ REGIONS.T + _RIDGE * np.eye(len(REGIONS)), REGIONS)


def grouped_view(block: Block, tensor: Array) -> Array:
    """A view of a tensor as [king buckets, groups, weights that share, units]."""
    rows = len(tensor) // block.king_buckets
    if block.sharing == Sharing.OWN:
        return (
            tensor.reshape(block.king_buckets, -1, 1, tensor.shape[-1]) if tensor.size else tensor.reshape(1, 0, 1, 0)
        )
    members = rows if block.sharing == Sharing.BUCKETS else _SQUARES
    return tensor.reshape(block.king_buckets, rows // members, members, math.prod(tensor.shape[1:]))


def block_size(block: Block, tensor: Array) -> tuple[int, int, int]:
    _, groups, _, units = grouped_view(block, tensor).shape
    return groups, len(REGIONS) if block.sharing == Sharing.REGION else 1, units


def _add_block(block: Block, parameters: Array, tensor: Array) -> None:
    scaled = parameters * np.float32(block.rate_factor)
    grouped_view(block, tensor)[:] += REGIONS.T @ scaled if block.sharing == Sharing.REGION else scaled


def _unshared(blocks: list[Block]) -> list[Block]:
    """One plain block for each tensor, which starts as the tensor's blocks do together."""
    tensors = {block.tensor: [each for each in blocks if each.tensor == block.tensor] for block in blocks}
    return [
        Block(
            name,
            decays=own[0].decays,
            mean=own[0].mean,
            spread=max(each.spread for each in own),
            outputs=own[0].outputs,
        )
        for name, own in tensors.items()
    ]


@dataclass(frozen=True)
class Parameters:
    """The layout of the vector. Without a `factoriser`, each weight is one parameter."""

    game: str
    architecture: Architecture
    shape: Shape
    factoriser: bool = True
    game_fingerprint: str = ""
    imported_from: str = ""

    def inputs(self, positions: Array) -> Array:
        """The network's inputs for an episode's positions. Chess has packed rows, and other games lists of features."""
        return self.architecture.chess_inputs(positions, self.shape) if positions.ndim == 2 else positions

    def _zero_tensors(self) -> dict[str, Array]:
        return {name: np.zeros(size, np.float32) for name, size in self.architecture.tensors(self.shape).items()}

    @functools.cached_property
    def _sizes(self) -> dict[Block, tuple[int, int, int]]:
        blocks, tensors = self.architecture.blocks(self.shape, self.game), self._zero_tensors()
        return {
            each: block_size(each, tensors[each.tensor]) for each in (blocks if self.factoriser else _unshared(blocks))
        }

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
        """Random parameters. With `linear`, the network starts by giving each of the game's features that logit."""
        flat = np.zeros(self.size, np.float32)
        for block, view in self.split(flat).items():
            view[:] = generator.normal(block.mean, block.spread, view.shape) / block.rate_factor
        if linear is None:
            return flat
        random, changes = self.weights(flat).tensors, self._zero_tensors()
        for name, prior in self.architecture.linear_prior(self.shape, linear).items():
            changes[name][:] = np.where(prior != 0, prior - random[name], 0)
        return flat + self.fitted_to(changes)

    def fitted_to(self, tensors: Mapping[str, Array]) -> Array:
        """Parameters that stand for these tensors. Shared ones take all they can, so that weight decay spares it."""
        flat = np.zeros(self.size, np.float32)
        rest = {name: tensor.copy() for name, tensor in tensors.items()}
        views = self.split(flat)
        for block in sorted(views, key=lambda block: (-block.sharing.value, -block.king_buckets)):
            grouped = grouped_view(block, rest[block.tensor]).mean(axis=0)
            fit = _REGION_FIT @ grouped if block.sharing == Sharing.REGION else grouped.mean(axis=1, keepdims=True)
            views[block][:] = fit / block.rate_factor
            _add_block(block, -views[block], rest[block.tensor])
        return flat

    def weights(self, flat: Array, positions: int | None = None) -> Weights:
        """The network that the parameters stand for."""
        tensors = {name: tensor.astype(flat.dtype, copy=False) for name, tensor in self._zero_tensors().items()}
        for block, view in self.split(flat).items():
            _add_block(block, view, tensors[block.tensor])
        for name, limit in self.architecture.limits.items():
            np.clip(tensors[name], -limit, limit, out=tensors[name])
        return Weights(
            game=self.game,
            architecture=self.architecture,
            shape=self.shape,
            tensors=tensors,
            positions=positions,
            game_fingerprint=self.game_fingerprint,
            imported_from=self.imported_from,
        )

    def flat_gradient(self, gradients: Mapping[str, Array], factor: float = 1) -> Array:
        """The chain rule through `weights`, times `factor`: a shared parameter gets the sum over those sharing it."""
        flat = np.empty(self.size, np.float32)
        for block, view in self.split(flat).items():
            by_king = grouped_view(block, gradients[block.tensor])
            grouped = by_king.sum(axis=0) if block.king_buckets > 1 else by_king[0]
            if block.sharing == Sharing.REGION:
                grouped = REGIONS @ grouped
            elif block.sharing != Sharing.OWN:
                grouped = grouped.sum(axis=1, keepdims=True)
            np.multiply(grouped, np.float32(block.rate_factor * factor), out=view)
        return flat
