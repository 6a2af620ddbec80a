"""Plays thousands of games at once. Two kernels take turns: one searches on in every game, and one scores."""

import random
import time
from collections.abc import Callable

import numpy as np

from tdleaf.agents.learner import Tally
from tdleaf.agents.self_play import MAX_BATCH_SECONDS
from tdleaf.config.settings import Config
from tdleaf.engine import constants as c
from tdleaf.engine.facade import are_legal_positions
from tdleaf.engine.memory import Array
from tdleaf.envs.chess.random_starts import random_setup
from tdleaf.gpu.buffer import POSITIONS, CardBuffer
from tdleaf.gpu.card import WARP, Card
from tdleaf.nn.weights import Weights

PLY = np.dtype(  # as in `games.cuh`
    [("root", "u8", 4), ("leaf", "u8", 4), ("score", "i4"), ("leaf_sign", "i4"), ("root_is_quiet", "i4"), ("", "i4")]
)
_STEPS_PER_CHUNK = 128  # a game takes about a hundred times as many
_LEAST_RANDOM_PLIES = 2  # there are far fewer setups than games


def setups_for(config: Config, generator: np.random.Generator, count: int, start_positions: Array | None) -> Array:
    """Rows of a packed position and the number of random plies that the card plays from it."""
    least = _LEAST_RANDOM_PLIES if config.random_plies else 0
    if start_positions is not None:
        return np.column_stack([start_positions, generator.integers(least, 2 * least + 1, len(start_positions))])
    choices = random.Random(generator.bytes(16))
    setups = (random_setup(choices, config.varied_starts, config.random_plies) for _ in range(count))
    return np.array([[*packed, max(plies, least)] for packed, plies in setups if are_legal_positions(packed[None])])


def _network_bytes(weights: Weights) -> Array:
    """The struct `Network` of `scoring.cuh`, from the CPU engine's own integers."""
    record, shape = weights.quantised.record, weights.shape
    inputs = weights.quantised.rows.reshape(-1, c.FEATURES + 1, shape.hidden)[:, :-1]
    rows = [record["hidden_bias"][: shape.hidden], record["output"][: 2 * shape.buckets * shape.hidden], inputs.ravel()]
    low, high = np.concatenate(rows).astype(np.int32).reshape(-1, 2).T
    header = np.array([record["output_scale"], 0, *record["output_bias"]], np.int64)
    return np.concatenate([header.view(np.uint8), (low + (high << 16)).view(np.uint8)])


def game_bytes(card: Card) -> list[int]:
    """What one game takes of the card's memory: for its search, its query and its accumulators."""
    sizes = card.zeros(3, np.int64)
    card.launch("report_sizes", 1, sizes)
    return card.download(sizes).tolist()


class CardSelfPlay:
    """Its games go straight into the `buffer`, and may outlive a change of weights."""

    def __init__(
        self, card: Card, buffer: CardBuffer, games: int, setups: Array, generator: np.random.Generator
    ) -> None:
        self._card = card
        self._buffer = buffer
        self._count = games
        self._games, self._queries, self._accumulators = (
            card.zeros(games * size, np.uint8) for size in game_bytes(card)
        )
        self._setups = card.upload(setups), len(setups)
        self._generator = generator
        self._weights: Weights | None = None

    def play(self, weights: Weights, config: Config, positions: int, meanwhile: Callable[[], int] = int) -> Tally:
        """`meanwhile` runs while the card is busy, and returns the positions that it has got from elsewhere."""
        goal, deadline = self._buffer.counts[POSITIONS] + positions, time.monotonic() + MAX_BATCH_SECONDS
        while self._buffer.counts[POSITIONS] < goal and time.monotonic() < deadline:
            self.replace_finished_games(config)
            self.search(weights, config, _STEPS_PER_CHUNK)
            goal -= meanwhile()
            self._buffer.read_counts()
        return self._buffer.take_tally()

    def replace_finished_games(self, config: Config) -> None:
        seed = int(self._generator.integers(1 << 62))
        settings = config.adjudicate, config.td_lambda, config.root_targets
        games = self._count, self._games, self._queries
        self._card.launch(
            "replace_finished_games", self._count, *games, *self._setups, seed, *settings, *self._buffer.arguments
        )

    def search(self, weights: Weights, config: Config, steps: int) -> None:
        """Launches so many steps, in each of which every game searches one node."""
        card, count, may_reuse = self._card, self._count, weights is self._weights
        if not may_reuse:
            self._weights = weights
            self._network = card.upload(_network_bytes(weights))
        for _ in range(steps):
            card.launch(
                "score_positions", WARP * count, count, self._queries, self._accumulators, self._network, may_reuse
            )
            card.launch("search_on", count, count, self._games, self._queries, config.nodes)
            may_reuse = True

    def records(self, config: Config) -> list[tuple[Array, float]]:
        """For the checks: each game's `PLY` records so far, and its final value if it is over."""
        record = np.dtype([("plies", PLY, config.max_plies), ("length", "i4"), ("final", "f4")])
        rows = self._card.download(self._games).reshape(self._count, -1)[:, : record.itemsize]
        return [(game["plies"][: game["length"]], float(game["final"])) for game in rows.copy().view(record).ravel()]
