"""Played games as one flat block, the episodes that a rule sees in them, and the training samples that it makes."""

import dataclasses
import functools
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from tdleaf.engine.constants import EXACT
from tdleaf.engine.memory import Array

# How many positions are sent at once. The last game may go past these.
LEAST_TRANSCRIPT_POSITIONS, TRANSCRIPT_POSITIONS, MOST_TRANSCRIPT_POSITIONS = 1024, 4096, 16_384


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

    @classmethod
    def none_of(cls, positions: Array) -> "Samples":
        """No samples, with rows of the same type as `positions` has."""
        return cls(positions[:0], np.zeros(0, np.float32), np.zeros(0, np.int8))

    def columns(self) -> tuple[Array, Array, Array]:
        return self.positions, self.targets, self.bounds

    def __len__(self) -> int:
        return len(self.targets)

    def __getitem__(self, index: Array | slice) -> "Samples":
        return Samples(self.positions[index], self.targets[index], self.bounds[index])

    def __add__(self, other: "Samples") -> "Samples":
        return Samples.joined([self, other])


@dataclass(frozen=True, kw_only=True)
class Moves:
    """One row for each move that the learning network searched. Values are for player 0, from -1 to 1."""

    roots: Array  # the positions played
    leaves: Array  # the ends of the principal variations
    root_players: Array
    leaf_players: Array
    values: Array  # of the searches
    static_values: Array  # of the roots, without search
    leaf_is_static: Array  # False where the line ended the game, so that the network had no say
    root_is_quiet: Array

    def __len__(self) -> int:
        return len(self.values)


@dataclass(frozen=True, kw_only=True)
class Episode(Moves):
    """A game, or the part of one between random moves. A user's rule gets one episode at a time."""

    final: float  # the result, or the last value if the episode ends before the game does


@dataclass(frozen=True, kw_only=True)
class Episodes(Moves):
    """Many episodes, one after another. The built-in rules work on all of them at once."""

    last_rows: Array  # of each episode
    finals: Array
    tree: Samples  # inner nodes, kept only for TreeStrap

    def __iter__(self) -> Iterator[Episode]:
        bounds = itertools.pairwise([0, *(self.last_rows + 1).tolist()])
        for (start, end), final in zip(bounds, self.finals.tolist(), strict=True):
            columns = {field.name: getattr(self, field.name)[start:end] for field in dataclasses.fields(Moves)}
            yield Episode(**columns, final=final)


@dataclass(frozen=True, kw_only=True)
class Games:
    """Whole games, one after another.

    `plies` has a record for each move. Its fields are those of `Moves`, under the names that `episodes` reads. A move
    `is_random` if it was not the search's choice, and `is_rivals` if another network of the population made it.
    """

    plies: Array
    lengths: Array
    results: Array  # for player 0, or NaN for a game that was cut short
    tree: Samples
    tree_lengths: Array

    def __len__(self) -> int:
        return len(self.lengths)

    def __getitem__(self, game: int) -> "Games":
        rows, nodes = (slice(each[:game].sum(), each[: game + 1].sum()) for each in (self.lengths, self.tree_lengths))
        own = slice(game, game + 1)
        return Games(
            plies=self.plies[rows],
            lengths=self.lengths[own],
            results=self.results[own],
            tree=self.tree[nodes],
            tree_lengths=self.tree_lengths[own],
        )

    @property
    def positions(self) -> int:
        """The moves that the learning network searched."""
        return len(self.plies) - int(np.count_nonzero(self.plies["is_rivals"]))

    @functools.cached_property
    def episodes(self) -> Episodes:
        """A random move ends an episode, because what follows it says nothing of the positions before it."""
        is_random, is_own = self.plies["is_random"] != 0, self.plies["is_rivals"] == 0
        game_ends = np.cumsum(self.lengths) - 1
        ends_episode, results = is_random.copy(), np.full(len(is_random), np.nan, np.float32)
        ends_episode[game_ends], results[game_ends] = True, self.results
        results[is_random] = np.nan

        episode_of_ply = np.cumsum(ends_episode) - ends_episode
        numbers, lengths = np.unique(episode_of_ply[is_own], return_counts=True)
        plies = self.plies if is_own.all() else self.plies[is_own]
        last_rows, results = np.cumsum(lengths) - 1, results[ends_episode][numbers]
        return Episodes(
            roots=plies["root"],
            leaves=plies["leaf"],
            root_players=plies["side"],
            leaf_players=plies["leaf_side"],
            values=plies["value"],
            static_values=plies["static_value"],
            leaf_is_static=plies["leaf_static"] != 0,
            root_is_quiet=plies["root_quiet"] != 0,
            last_rows=last_rows,
            finals=np.where(np.isnan(results), plies["value"][last_rows], results),
            tree=self.tree,
        )
