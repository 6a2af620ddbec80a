"""A played game, and the training samples that a rule makes of it."""

import dataclasses
import itertools
from collections.abc import Mapping, Sequence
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
    plies: Array | None = None  # chess: the engine's records of both sides' moves, from which the rest can be made

    def __len__(self) -> int:
        return len(self.values)


_COLUMNS = [field.name for field in dataclasses.fields(Episode) if field.name not in ("final", "tree", "plies")]
_TREE_COLUMNS = [field.name for field in dataclasses.fields(Samples)]


def as_columns(episodes: Sequence[Episode]) -> dict[str, Array]:
    """The rows of all episodes, one after another."""
    columns = {name: np.concatenate([getattr(episode, name) for episode in episodes]) for name in _COLUMNS}
    columns["lengths"] = np.array([len(episode) for episode in episodes], np.int32)
    columns["finals"] = np.array([episode.final for episode in episodes], np.float32)
    return columns | tree_columns(episodes)


def tree_columns(episodes: Sequence[Episode]) -> dict[str, Array]:
    columns = dict(zip(_TREE_COLUMNS, Samples.joined([episode.tree for episode in episodes]).columns(), strict=True))
    return columns | {"tree_lengths": np.array([len(episode.tree) for episode in episodes], np.int32)}


def slices(lengths: Array) -> list[slice]:
    """Where each episode's rows lie in a column."""
    return [slice(start, end) for start, end in itertools.pairwise([0, *np.cumsum(lengths).tolist()])]


def trees_of(columns: Mapping[str, Array]) -> list[Samples]:
    nodes = Samples(*(columns[name] for name in _TREE_COLUMNS))
    return [nodes[rows] for rows in slices(columns["tree_lengths"])]


def from_columns(columns: Mapping[str, Array]) -> list[Episode]:
    parts = zip(slices(columns["lengths"]), columns["finals"].tolist(), trees_of(columns), strict=True)
    return [
        Episode(**{name: columns[name][rows] for name in _COLUMNS}, final=final, tree=tree)
        for rows, final, tree in parts
    ]


def encode_episodes(episodes: Sequence[Episode], update: int, generation: int) -> bytes:
    """Whole episodes as one message for a trainer, stamped with the weights that played them."""
    return safetensors.numpy.save(as_columns(episodes) | {"stamp": np.array([update, generation], np.int64)})


def decode_episodes(message: bytes) -> tuple[list[Episode], int, int]:
    """The inverse of `encode_episodes`."""
    columns = safetensors.numpy.load(message)
    update, generation = columns["stamp"].tolist()
    return from_columns(columns), update, generation
