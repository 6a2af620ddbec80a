"""Plays training games: chess in compiled code, other games through their `Game` methods."""

from typing import Any, Protocol

import numpy as np

from tdleaf.agents.episode import Episode, Samples
from tdleaf.config.settings import Config
from tdleaf.engine import constants as c
from tdleaf.engine import facade
from tdleaf.envs.chess.codec import decode_move
from tdleaf.envs.chess.random_starts import random_setup
from tdleaf.envs.game import Game, feature_lists, load_game, sign
from tdleaf.errors import InputError
from tdleaf.nn.weights import Array, Weights, value_of
from tdleaf.search.plain_search import PlainSearcher, network_evaluator

_DECISIVE_CENTIPAWNS = 700
_PLAYED_OUT_SHARE = 1 / 3  # the other games stop once they are decided
_TREE_NODES_PER_MOVE = 8  # TreeStrap keeps a random choice of inner nodes, so that a buffer holds many games
_START_ATTEMPTS = 1000


class SelfPlay(Protocol):
    """Where one network plays. It alone knows how its episodes' positions are stored."""

    def set_weights(self, weights: Weights, rival: Weights | None = None) -> None:
        """With a rival, the network takes the side that is to move at the start, and only its moves are recorded."""

    def play(self, config: Config, generator: np.random.Generator, progress: float = 1) -> Episode:
        """`config` has its depth or nodes set."""

    def features(self, positions: Array) -> Array: ...


def new_self_play(game: str, starts: Array | None = None) -> SelfPlay:
    return ChessSelfPlay(starts) if game == "chess" else PlainSelfPlay(load_game(game))


def _thinned(tree: Samples, moves: int, generator: np.random.Generator) -> Samples:
    return tree[generator.permutation(len(tree))[: _TREE_NODES_PER_MOVE * moves]] if len(tree) else tree


class ChessSelfPlay:
    """`starts`, if any, are packed positions with the fewest pieces first."""

    def __init__(self, starts: Array | None = None) -> None:
        self._starts = starts
        self._engines: list[facade.Engine] = []

    def set_weights(self, weights: Weights, rival: Weights | None = None) -> None:
        networks = [weights] if rival is None else [weights, rival]
        if len(networks) != len(self._engines):
            self._engines = [facade.Engine(network, facade.new_table(0.25)) for network in networks]
        for engine, network in zip(self._engines, networks, strict=True):
            engine.set_weights(network)
            engine.forget()

    def features(self, positions: Array) -> Array:
        return facade.features(positions)

    def _start(self, config: Config, generator: np.random.Generator, progress: float) -> Array:
        for _ in range(_START_ATTEMPTS):
            if self._starts is None:
                setup, plies = random_setup(generator, config.varied_starts, config.random_plies)
            else:
                # The search has no chance in it, so without a random move a start would give one game only.
                share = min(0.1 + 1.8 * progress, 1) if config.endings_first else 1
                setup = self._starts[generator.integers(max(round(share * len(self._starts)), 1))]
                plies = int(generator.integers(1, 4)) if config.random_plies else 0
            start = self._engines[0].wander(setup, plies, int(generator.integers(1 << 62)))
            if start is not None:
                return start
        raise InputError("Every start position ends the game at once. Give others, or lower random_plies.")

    def play(self, config: Config, generator: np.random.Generator, progress: float = 1) -> Episode:
        start = self._start(config, generator, progress)
        decisive = c.INFINITE if generator.random() < _PLAYED_OUT_SHARE else _DECISIVE_CENTIPAWNS
        return self.play_from(start, config, generator, decisive)

    def play_from(
        self, start: Array, config: Config, generator: np.random.Generator, decisive: int, pvs: list[Any] | None = None
    ) -> Episode:
        """If `pvs` is a list, each principal variation is added to it."""
        own, rival = self._engines[0], self._engines[-1]
        for engine in self._engines:
            engine.set_position(start)
            engine.limit_nodes(config.nodes, config.nodes and 50 * config.nodes)
        own.keep_tree(config.rule == "tree_strap")
        side = int(start[-1]) & 1
        white, black = (own, rival) if side == c.WHITE else (rival, own)
        plies = white.play(black, config.depth or c.MAX_DEPTH, config.max_plies, decisive)
        status, last_player = own.status(), sign(int(plies["side"][-1]))
        if rival is not own:
            plies = plies[::2]
        if pvs is not None:
            pvs += [tuple(decode_move(move) for move in pv if move) for pv in plies["pv"].tolist()]
        players = plies["side"].copy()
        values = (sign(players) * value_of(plies["score"])).astype(np.float32)
        nodes = own.tree()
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
            final=float(values[-1] if status == c.ONGOING else last_player * (status == c.CHECKMATE)),
            tree=_thinned(tree, len(plies), generator),
        )


class PlainSelfPlay:
    """Positions are stored as their feature lists."""

    def __init__(self, game: Game) -> None:
        self._game = game
        self._searchers: list[PlainSearcher] = []

    def set_weights(self, weights: Weights, rival: Weights | None = None) -> None:
        self._weights = weights
        networks = [weights] if rival is None else [weights, rival]
        self._searchers = [PlainSearcher(self._game, network_evaluator(self._game, each)) for each in networks]

    def features(self, positions: Array) -> Array:
        return positions

    def play(self, config: Config, generator: np.random.Generator, progress: float = 1) -> Episode:
        plies = int(generator.integers(config.random_plies + 1))
        return self.play_from(random_state(self._game, plies, generator), config, generator)

    def play_from(
        self, state: Any, config: Config, generator: np.random.Generator, pvs: list[Any] | None = None
    ) -> Episode:
        game, own, own_player = self._game, self._searchers[0], self._game.player(state)
        nodes: list[tuple[Any, float, int]] = []
        own.tree = nodes if config.rule == "tree_strap" else None
        roots, lines = [], []
        for _ in range(config.max_plies):
            searcher = own if game.player(state) == own_player else self._searchers[-1]
            line = searcher.best_line(state, config.depth or 1)
            if searcher is own:
                roots.append(state)
                lines.append(line)
            state = game.play(state, line.moves[0])
            if (result := game.result(state)) is not None:
                break
        if pvs is not None:
            pvs += [line.moves for line in lines]
        # A finished game need not have features, and teaches nothing: its root stands in.
        leaves = [line.leaf if line.static else root for root, line in zip(roots, lines, strict=True)]
        players, root_rows = np.array([game.player(root) for root in roots], np.int8), feature_lists(game, roots)
        values = np.clip([line.value for line in lines], -1, 1).astype(np.float32)
        tree = Samples(
            feature_lists(game, [node[0] for node in nodes]),
            np.clip([node[1] for node in nodes], -1, 1).astype(np.float32),
            np.array([node[2] for node in nodes], np.int8),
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


def random_state(game: Game, plies: int, generator: np.random.Generator) -> Any:
    """The state after `plies` random moves, or after fewer where one more would end the game."""
    state = game.start()
    for _ in range(plies):
        moves = game.moves(state)
        after = game.play(state, moves[int(generator.integers(len(moves)))])
        if game.result(after) is not None:
            break
        state = after
    return state
