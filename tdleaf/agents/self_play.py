"""Plays training games: chess in compiled code, other games through their `Game` methods."""

import abc
import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tdleaf.agents.episode import Episode, Samples
from tdleaf.config.settings import Config
from tdleaf.engine import constants as c
from tdleaf.engine.facade import Engine
from tdleaf.engine.memory import Array, new_table
from tdleaf.engine.search_params import TRAINING
from tdleaf.envs.chess.codec import decode_move, pack
from tdleaf.envs.chess.random_starts import random_setup
from tdleaf.envs.game import Game, feature_lists, random_state, sign
from tdleaf.errors import InputError
from tdleaf.nn.architecture import value_of
from tdleaf.nn.weights import Weights
from tdleaf.search.plain_search import Line, PlainSearcher, network_evaluator
from tdleaf.search.score_scale import params_for

PLAYED_OUT_SHARE = 1 / 8  # the other games stop once they are decided, or long
DECISIVE_CENTIPAWNS = (300, 600)  # each game draws its own margin, so that the data thins out gradually
LONG_GAME_PLIES = 120
TREE_NODES_PER_MOVE = 8  # TreeStrap keeps a random choice of inner nodes, so that a buffer holds many games
HARD_NODES_FACTOR = 50
_START_ATTEMPTS = 1000
_TABLE_MEGABYTES = 0.25
_NO_TREE = Samples(np.zeros((0, c.PACKED_WORDS), np.int64), np.zeros(0, np.float32), np.zeros(0, np.int8))
MAX_BATCH_SECONDS = 3  # so that the run hears of slow games in good time


class SelfPlay(abc.ABC):
    """Plays one network's games. Each `config` has its depth or nodes set.

    With `rivals`, each batch is played against one of them. The network then takes the side that is to move at the
    start, and only its own moves are recorded.
    """

    def __init__(self, generator: np.random.Generator, rivals: Callable[[], Sequence[Weights]] = tuple) -> None:
        self.generator = generator
        self._rivals = rivals
        self._networks: list[Weights] = []

    def play(self, weights: Weights, config: Config, positions: int) -> list[Episode]:
        rivals = self._rivals()
        networks = [weights, rivals[int(self.generator.integers(len(rivals)))]] if rivals else [weights]
        if networks != self._networks:
            self.set_networks(*networks)
        episodes, deadline = [], time.monotonic() + MAX_BATCH_SECONDS
        while positions > 0 and time.monotonic() < deadline:
            episodes.append(self._play_one(config))
            positions -= len(episodes[-1])
        return episodes

    def set_networks(self, *networks: Weights) -> None:
        self._networks = list(networks)

    @abc.abstractmethod
    def _play_one(self, config: Config) -> Episode: ...

    @abc.abstractmethod
    def play_from(self, state: Any, config: Config) -> tuple[Episode, list[Any]]:
        """A game from a state of the `Game`, and each move's principal variation."""


def _thinned(tree: Samples, moves: int, generator: np.random.Generator) -> Samples:
    return tree[generator.permutation(len(tree))[: TREE_NODES_PER_MOVE * moves]] if len(tree) else tree


def chess_result(plies: Array, status: int) -> int | None:
    """For White, or None for a game that was cut short. `status` is the engine's, after the last ply."""
    if status == c.ONGOING:
        return None
    return sign(int(plies["side"][-1])) if status == c.CHECKMATE else 0


def chess_episode(all_plies: Array, result: int | None, tree: Samples = _NO_TREE, players: int = 1) -> Episode:
    """An episode from the engine's `PLY` records. With two `players`, it has only the first one's moves."""
    plies = all_plies[::players]
    signs = sign(plies["side"]).astype(np.float32)
    values = value_of(signs * plies["score"])
    return Episode(
        roots=plies["root"].copy(),
        leaves=plies["leaf"].copy(),
        root_players=plies["side"].copy(),
        leaf_players=plies["leaf_side"].copy(),
        values=values,
        static_values=value_of(signs * plies["static"]),
        leaf_is_static=plies["leaf_static"] != 0,
        root_is_quiet=plies["root_quiet"] != 0,
        final=float(values[-1] if result is None else result),
        tree=tree,
        plies=all_plies,
    )


class ChessSelfPlay(SelfPlay):
    """Positions are packed."""

    def __init__(
        self,
        generator: np.random.Generator,
        rivals: Callable[[], Sequence[Weights]] = tuple,
        start_positions: Array | None = None,
    ) -> None:
        super().__init__(generator, rivals)
        self._start_positions = start_positions
        self._engines: list[Engine] = []

    def set_networks(self, *networks: Weights) -> None:
        super().set_networks(*networks)
        if len(networks) != len(self._engines):
            self._engines = [Engine(network, new_table(_TABLE_MEGABYTES), TRAINING) for network in networks]
        for engine, network in zip(self._engines, networks, strict=True):
            engine.set_network(network, params_for(network, TRAINING))
            engine.forget()

    def random_start(self, config: Config) -> Array:
        generator = self.generator
        for _ in range(_START_ATTEMPTS):
            if self._start_positions is None:
                setup, plies = random_setup(generator, config.varied_starts, config.random_plies)
            else:
                setup = self._start_positions[generator.integers(len(self._start_positions))]
                # The search has no chance in it, so without a random move a position would give one game only.
                plies = int(generator.integers(1, 4)) if config.random_plies else 0
            start = self._engines[0].wander(setup, plies, int(generator.integers(1 << 62)))
            if start is not None:
                return start
        raise InputError("Every start position ends the game at once. Give others, or lower random_plies.")

    def play_plies(
        self, start: Array, config: Config, decisive: int = c.INFINITE, most_plies: int | None = None
    ) -> tuple[Array, int | None]:
        """The game's `PLY` records, and its result for White, or None if it was cut short."""
        own, rival = self._engines[0], self._engines[-1]
        for engine in self._engines:
            engine.set_position(start)
            engine.set_limits(config.nodes, config.nodes and HARD_NODES_FACTOR * config.nodes, config.depth)
        own.keep_tree(config.rule == "tree_strap")
        white, black = (own, rival) if int(start[-1]) & 1 == c.WHITE else (rival, own)
        length = min(config.max_plies, most_plies or config.max_plies)
        plies = white.play(black, length, decisive)
        return plies, chess_result(plies, own.status())

    def _episode(self, plies: Array, result: int | None) -> Episode:
        players, nodes = len(self._engines), self._engines[0].tree()
        tree = _NO_TREE
        if len(nodes):
            targets = value_of(nodes["score"]).astype(np.float32)
            tree = Samples(nodes["position"], targets, nodes["bound"].astype(np.int8))
            tree = _thinned(tree, len(plies[::players]), self.generator)
        return chess_episode(plies, result, tree, players)

    def _play_one(self, config: Config) -> Episode:
        start = self.random_start(config)
        if not config.adjudicate or self.generator.random() < PLAYED_OUT_SHARE:
            return self._episode(*self.play_plies(start, config))
        decisive = int(self.generator.integers(*DECISIVE_CENTIPAWNS))
        return self._episode(*self.play_plies(start, config, decisive, LONG_GAME_PLIES))

    def play_from(self, state: Any, config: Config) -> tuple[Episode, list[Any]]:
        plies, result = self.play_plies(pack(state), config)
        lines = [tuple(decode_move(move, state.chess960) for move in pv if move) for pv in plies["pv"].tolist()]
        return self._episode(plies, result), lines


class PlainSelfPlay(SelfPlay):
    """Positions are stored as their feature lists."""

    def __init__(
        self, game: Game, generator: np.random.Generator, rivals: Callable[[], Sequence[Weights]] = tuple
    ) -> None:
        super().__init__(generator, rivals)
        self._game = game
        self._searchers: list[PlainSearcher] = []

    def set_networks(self, *networks: Weights) -> None:
        super().set_networks(*networks)
        self._searchers = [PlainSearcher(self._game, network_evaluator(self._game, each)) for each in networks]

    def _play_one(self, config: Config) -> Episode:
        plies = int(self.generator.integers(config.random_plies + 1))
        return self.play_from(random_state(self._game, plies, self.generator), config)[0]

    def play_from(self, state: Any, config: Config) -> tuple[Episode, list[Any]]:
        game, own = self._game, self._searchers[0]
        own_player = game.player(state)
        own.tree = [] if config.rule == "tree_strap" else None
        roots, lines = [], []
        for _ in range(config.max_plies):
            searcher = own if game.player(state) == own_player else self._searchers[-1]
            line = searcher.best_line(state, config.depth or 1)
            if searcher is own:
                roots.append(state)
                lines.append(line)
            state = game.play(state, line.moves[0])
            if game.result(state) is not None:
                break
        return self._episode(roots, lines, game.result(state)), [line.moves for line in lines]

    def _episode(self, roots: list[Any], lines: list[Line], result: float | None) -> Episode:
        game, nodes = self._game, self._searchers[0].tree or []
        # A finished game need not have features, and teaches nothing: its root stands in.
        leaves = [line.leaf if line.static else root for root, line in zip(roots, lines, strict=True)]
        players = np.array([game.player(root) for root in roots], np.int8)
        root_rows = feature_lists(game, roots)
        values = np.clip([line.value for line in lines], -1, 1).astype(np.float32)
        tree = Samples(
            feature_lists(game, [state for state, _, _ in nodes]),
            np.clip([value for _, value, _ in nodes], -1, 1).astype(np.float32),
            np.array([bound for _, _, bound in nodes], np.int8),
        )
        return Episode(
            roots=root_rows,
            leaves=feature_lists(game, leaves),
            root_players=players,
            leaf_players=np.array([game.player(leaf) for leaf in leaves], np.int8),
            values=values,
            static_values=(sign(players) * self._networks[0].values(root_rows)).astype(np.float32),
            leaf_is_static=np.array([line.static for line in lines]),
            root_is_quiet=np.ones(len(roots), bool),
            final=float(values[-1] if result is None else result),
            tree=_thinned(tree, len(roots), self.generator),
        )
