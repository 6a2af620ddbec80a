"""Plays training games: chess in compiled code, other games through their `Game` methods."""

from typing import Any, Protocol

import numpy as np

from tdleaf.agents.episode import Episode, Samples
from tdleaf.config.settings import Config
from tdleaf.engine import constants as c
from tdleaf.engine.facade import Engine
from tdleaf.engine.memory import Array, new_table
from tdleaf.engine.search_params import TRAINING
from tdleaf.envs.chess.codec import decode_move, pack
from tdleaf.envs.chess.random_starts import random_setup
from tdleaf.envs.defaults import defaults_of
from tdleaf.envs.game import Game, feature_lists, load_game, random_state, sign
from tdleaf.errors import InputError
from tdleaf.nn.architecture import value_of
from tdleaf.nn.weights import Weights
from tdleaf.search.plain_search import Line, PlainSearcher, network_evaluator
from tdleaf.search.score_scale import params_for

_PLAYED_OUT_SHARE = 1 / 8  # the other games stop once they are decided, or long
_DECISIVE_CENTIPAWNS = (300, 600)  # each game draws its own margin, so that the data thins out gradually
_LONG_GAME_PLIES = 120
_TREE_NODES_PER_MOVE = 8  # TreeStrap keeps a random choice of inner nodes, so that a buffer holds many games
_HARD_NODES_FACTOR = 50
_START_ATTEMPTS = 1000
_TABLE_MEGABYTES = 0.25


class SelfPlay(Protocol):
    """Where one network plays. Each `config` has its depth or nodes set."""

    def set_weights(self, weights: Weights, rival: Weights | None = None) -> None:
        """With a rival, the network takes the side that is to move at the start, and only its moves are recorded."""

    def play(self, config: Config, generator: np.random.Generator, progress: float = 1) -> Episode: ...

    def play_from(self, state: Any, config: Config, generator: np.random.Generator) -> tuple[Episode, list[Any]]:
        """A game from a state of the `Game`, and each move's principal variation."""


def new_self_play(game: str, start_positions: Array | None = None) -> SelfPlay:
    return ChessSelfPlay(start_positions) if defaults_of(game).is_compiled else PlainSelfPlay(load_game(game))


def _thinned(tree: Samples, moves: int, generator: np.random.Generator) -> Samples:
    return tree[generator.permutation(len(tree))[: _TREE_NODES_PER_MOVE * moves]] if len(tree) else tree


class ChessSelfPlay:
    """Positions are packed. `start_positions`, if any, have the fewest pieces first."""

    def __init__(self, start_positions: Array | None = None) -> None:
        self._start_positions = start_positions
        self._engines: list[Engine] = []

    def set_weights(self, weights: Weights, rival: Weights | None = None) -> None:
        networks = [weights] if rival is None else [weights, rival]
        if len(networks) != len(self._engines):
            self._engines = [Engine(network, new_table(_TABLE_MEGABYTES), TRAINING) for network in networks]
        for engine, network in zip(self._engines, networks, strict=True):
            engine.set_network(network, params_for(network, TRAINING))
            engine.forget()

    def random_start(self, config: Config, generator: np.random.Generator, progress: float = 1) -> Array:
        for _ in range(_START_ATTEMPTS):
            if self._start_positions is None:
                setup, plies = random_setup(generator, config.varied_starts, config.random_plies)
            else:
                share = min(0.1 + 1.8 * progress, 1) if config.endings_first else 1
                setup = self._start_positions[generator.integers(max(round(share * len(self._start_positions)), 1))]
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
            engine.set_limits(config.nodes, config.nodes and _HARD_NODES_FACTOR * config.nodes, config.depth)
        own.keep_tree(config.rule == "tree_strap")
        white, black = (own, rival) if int(start[-1]) & 1 == c.WHITE else (rival, own)
        length = min(config.max_plies, most_plies or config.max_plies)
        plies, status = white.play(black, length, decisive), own.status()
        if status == c.ONGOING:
            return plies, None
        return plies, sign(int(plies["side"][-1])) if status == c.CHECKMATE else 0

    def _episode(self, plies: Array, result: int | None, generator: np.random.Generator) -> Episode:
        if len(self._engines) > 1:
            plies = plies[::2]
        players, nodes = plies["side"].copy(), self._engines[0].tree()
        values = (sign(players) * value_of(plies["score"])).astype(np.float32)
        tree = Samples(nodes["position"], value_of(nodes["score"]).astype(np.float32), nodes["bound"].astype(np.int8))
        return Episode(
            roots=plies["root"].copy(),
            leaves=plies["leaf"].copy(),
            root_players=players,
            leaf_players=plies["leaf_side"].copy(),
            values=values,
            static_values=(sign(players) * value_of(plies["static"])).astype(np.float32),
            leaf_is_static=plies["leaf_static"] != 0,
            root_is_quiet=plies["root_quiet"] != 0,
            final=float(values[-1] if result is None else result),
            tree=_thinned(tree, len(plies), generator),
        )

    def play(self, config: Config, generator: np.random.Generator, progress: float = 1) -> Episode:
        start = self.random_start(config, generator, progress)
        if generator.random() < _PLAYED_OUT_SHARE:
            return self._episode(*self.play_plies(start, config), generator)
        decisive = int(generator.integers(*_DECISIVE_CENTIPAWNS))
        return self._episode(*self.play_plies(start, config, decisive, _LONG_GAME_PLIES), generator)

    def play_from(self, state: Any, config: Config, generator: np.random.Generator) -> tuple[Episode, list[Any]]:
        plies, result = self.play_plies(pack(state), config)
        lines = [tuple(decode_move(move, state.chess960) for move in pv if move) for pv in plies["pv"].tolist()]
        return self._episode(plies, result, generator), lines


class PlainSelfPlay:
    """Positions are stored as their feature lists."""

    def __init__(self, game: Game) -> None:
        self._game = game
        self._searchers: list[PlainSearcher] = []

    def set_weights(self, weights: Weights, rival: Weights | None = None) -> None:
        self._weights = weights
        networks = [weights] if rival is None else [weights, rival]
        self._searchers = [PlainSearcher(self._game, network_evaluator(self._game, each)) for each in networks]

    def play(self, config: Config, generator: np.random.Generator, progress: float = 1) -> Episode:
        plies = int(generator.integers(config.random_plies + 1))
        return self.play_from(random_state(self._game, plies, generator), config, generator)[0]

    def play_from(self, state: Any, config: Config, generator: np.random.Generator) -> tuple[Episode, list[Any]]:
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
        return self._episode(roots, lines, game.result(state), generator), [line.moves for line in lines]

    def _episode(
        self, roots: list[Any], lines: list[Line], result: float | None, generator: np.random.Generator
    ) -> Episode:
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
            static_values=(sign(players) * self._weights.values(root_rows)).astype(np.float32),
            leaf_is_static=np.array([line.static for line in lines]),
            root_is_quiet=np.ones(len(roots), bool),
            final=float(values[-1] if result is None else result),
            tree=_thinned(tree, len(roots), generator),
        )
