"""A played game, and the training samples that a rule makes of it."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import safetensors.numpy

from tdleaf.nn.weights import Array


@dataclass(frozen=True)
class Samples:
    """Positions, as rows that their `SelfPlay` can read, with target values for the side to move."""

    positions: Array
    targets: Array
    bounds: Array  # EXACT, or LOWER or UPPER where the true value lies on one side of the target

    def __len__(self) -> int:
        return len(self.targets)

    def __getitem__(self, index: Array | slice) -> "Samples":
        return Samples(self.positions[index], self.targets[index], self.bounds[index])

    def __add__(self, other: "Samples") -> "Samples":
        return Samples(*(np.concatenate(pair) for pair in zip(vars(self).values(), vars(other).values(), strict=True)))


@dataclass(frozen=True)
class Episode:
    """One row for each move that the learning network searched. Values are for player 0."""

    roots: Array
    leaves: Array  # the ends of the principal variations
    root_players: Array
    leaf_players: Array
    values: Array  # of the searches
    static_values: Array  # of the roots, without search
    leaf_is_static: Array  # False where the line ended the game, so that the network had no say
    root_is_quiet: Array
    final: float  # the result, or the last value if the game was cut short
    tree: Samples  # inner nodes, kept only for TreeStrap

    def __len__(self) -> int:
        return len(self.values)


_COLUMNS = [field.name for field in dataclasses.fields(Episode) if field.name not in ("final", "tree")]
_TREE_COLUMNS = [field.name for field in dataclasses.fields(Samples)]


def encode_episodes(episodes: Sequence[Episode], update: int, generation: int) -> bytes:
    """Whole episodes as one message, stamped with the weights that played them."""
    tensors = {name: np.concatenate([getattr(episode, name) for episode in episodes]) for name in _COLUMNS}
    tensors |= {name: np.concatenate([getattr(episode.tree, name) for episode in episodes]) for name in _TREE_COLUMNS}
    tensors["lengths"] = np.array([(len(episode), len(episode.tree)) for episode in episodes], np.int32)
    tensors["finals"] = np.array([episode.final for episode in episodes], np.float32)
    return safetensors.numpy.save(tensors | {"stamp": np.array([update, generation], np.int64)})


def decode_episodes(message: bytes) -> tuple[list[Episode], int, int]:
    """The inverse of `encode_episodes`."""
    tensors = safetensors.numpy.load(message)
    row_ends, tree_ends = np.cumsum(tensors["lengths"], axis=0)[:-1].T
    columns = {name: np.split(tensors[name], row_ends) for name in _COLUMNS}
    trees = [np.split(tensors[name], tree_ends) for name in _TREE_COLUMNS]
    episodes = [
        Episode(
            **{name: parts[index] for name, parts in columns.items()},
            final=final,
            tree=Samples(*(parts[index] for parts in trees)),
        )
        for index, final in enumerate(tensors["finals"].tolist())
    ]
    update, generation = tensors["stamp"].tolist()
    return episodes, update, generation
