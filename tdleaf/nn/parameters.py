"""What training changes: one flat vector, which the ps shards and updates without knowing what is in it.

Self-play yields few games, so weights that should be alike share parameters, and what one learns helps the others.
A weight is the sum of its own parameter and its shared ones. The output layers share over the buckets. In chess, a
piece's weights share over the board, and over each rank, file and patch of it.
"""

import math
from dataclasses import dataclass

import numpy as np

from tdleaf.nn.weights import INPUT_LIMIT, Array, Shape, Weights

_SQUARES = 64
_PATCH_CENTRES, _PATCH_RADIUS = (0.5, 2.5, 4.5, 6.5), 1.3
# A chess weight is its parameter times this. Adam's steps are all of a size, so these are factors on the rate.
_CHESS_PACES = {
    "input": 0.5,
    "linear": 2.5,
    "regional_linear": 5,
    "shared_linear": 5,
    "pattern": 3,
    "shared_pattern": 3,
}


def _regions() -> Array:
    """[regions, squares]: how much each square belongs to each rank, file and patch."""
    ranks, files = np.divmod(np.arange(_SQUARES), 8)
    lines = [along == at for along in (ranks, files) for at in range(8)]
    distances = [np.hypot(ranks - rank, files - file) for rank in _PATCH_CENTRES for file in _PATCH_CENTRES]
    return np.array(lines + [np.exp(-0.5 * (distance / _PATCH_RADIUS) ** 2) for distance in distances], np.float32)


_REGIONS = _regions()


@dataclass(frozen=True)
class Parameters:
    """The layout of the vector. With `on_board`, the features are chess's: 64 squares for each piece."""

    game: str
    shape: Shape
    on_board: bool

    def blocks(self) -> dict[str, tuple[int, ...]]:
        own, hidden = self.shape.tensors(), self.shape.hidden
        pieces = self.shape.features // _SQUARES if self.on_board else 0
        return {
            "input": own.pop("input"),
            "regional_input": (pieces, len(_REGIONS), hidden),
            **own,
            "regional_linear": (pieces, len(_REGIONS), 1),
            "shared_input": (pieces, hidden),
            "shared_linear": (pieces,),
            "shared_output": (1, 2 * hidden),
            "shared_pattern": (1, self.shape.patterns),
        }

    @property
    def size(self) -> int:
        return sum(map(math.prod, self.blocks().values()))

    @property
    def decayed(self) -> int:
        """Weight decay applies to this many parameters at the front."""
        return sum(math.prod(self.blocks()[name]) for name in ("input", "regional_input"))

    def _split(self, flat: Array) -> dict[str, Array]:
        """Views of the vector's blocks."""
        ends = np.cumsum([math.prod(size) for size in self.blocks().values()])
        parts = np.split(flat, ends[:-1])
        return {name: part.reshape(size) for (name, size), part in zip(self.blocks().items(), parts, strict=True)}

    def _paced(self, flat: Array, power: int = 1) -> Array:
        """In place."""
        blocks = self._split(flat)
        for name, pace in _CHESS_PACES.items() if self.on_board else ():
            blocks[name] *= pace**power
        return flat

    def initial(self, generator: np.random.Generator, linear: Array) -> Array:
        flat = np.zeros(self.size, np.float32)
        blocks = self._split(flat)
        blocks["input"][:] = generator.normal(0, 0.05, blocks["input"].shape)
        blocks["hidden_bias"][:] = 0.3
        blocks["shared_output"][:] = generator.normal(0, 0.02, blocks["shared_output"].shape)
        blocks["linear"][:] = linear
        return self._paced(flat, -1)

    def flat(self, weights: Weights) -> Array:
        """Parameters that stand for a network."""
        flat = np.zeros(self.size, np.float32)
        for name, tensor in weights.tensors.items():
            self._split(flat)[name][:] = tensor
        return self._paced(flat, -1)

    def weights(self, flat: Array) -> Weights:
        """The network that the parameters stand for."""
        blocks = self._split(self._paced(flat.copy()))
        for name in ("input", "linear"):
            if (regional := blocks.pop(f"regional_{name}")).size:
                blocks[name] += (_REGIONS.T @ regional).reshape(blocks[name].shape)
        for name in ("input", "linear", "output", "pattern"):
            if (shared := blocks.pop(f"shared_{name}")).size:
                blocks[name].reshape(len(shared), -1, *shared.shape[1:])[:] += shared[:, None]
        for name in ("input", "hidden_bias"):
            np.clip(blocks[name], -INPUT_LIMIT, INPUT_LIMIT, out=blocks[name])
        return Weights(self.game, self.shape, blocks)

    def flat_gradient(self, gradients: dict[str, Array]) -> Array:
        """The chain rule through `weights`: a shared parameter gets the sum over those that share it."""
        flat = np.zeros(self.size, np.float32)
        blocks = self._split(flat)
        for name, gradient in gradients.items():
            blocks[name][:] = gradient
            if (regional := blocks.get(f"regional_{name}", flat[:0])).size:
                regional[:] = _REGIONS @ gradient.reshape(len(regional), _SQUARES, -1)
            if (shared := blocks.get(f"shared_{name}", flat[:0])).size:
                shared[:] = gradient.reshape(len(shared), -1, *shared.shape[1:]).sum(axis=1)
        return self._paced(flat)
