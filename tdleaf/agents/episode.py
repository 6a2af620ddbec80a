"""A played game, and the training samples that a rule makes of it."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import safetensors.numpy

from tdleaf.engine.constants import EXACT
from tdleaf.engine.memory import Array


@dataclass(frozen=True)
class Samples:
    """Rows of an episode's positions, with target values for the side to move, from -1 to 1.

    `samples[mask]` picks some, and `+` joins two sets.
    """

    positions: Array
    targets: Array
    bounds: Array  # EXACT, or LOWER or UPPER where the true value lies on one side of the target

    @classmethod
    def from_values(cls, positions: Array, players: Array, values: Array) -> "Samples":
        """Exact samples from values for player 0. `players` says who is to move in each position."""
        targets = np.where(players == 0, values, np.negative(values)).astype(np.float32)
        return cls(positions, targets, np.full(len(targets), EXACT, np.int8))

    @classmethod
    def joined(cls, parts: Sequence["Samples"]) -> "Samples":
        return cls(*(np.concatenate(column) for column in zip(*(part.columns() for part in parts), strict=True)))

    def columns(self) -> tuple[Array, Array, Array]:
        return self.positions, self.targets, self.bounds

    def __len__(self) -> int:
        return len(self.targets)

    def __getitem__(self, index: Array | slice) -> "Samples":
        return Samples(self.positions[index], self.targets[index], self.bounds[index])

    def __add__(self, other: "Samples") -> "Samples":
        return Samples.joined([self, other])


@dataclass(frozen=True, kw_only=True)
class Episode:
    """One row for each move that the learning network searched. Values are for player 0, from -1 to 1."""

    roots: Array  # the positions played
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
