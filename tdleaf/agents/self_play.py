"""Plays training games: chess in compiled code, other games through their `Game` methods.

A game follows from the weights, the settings, a seed and its own number, on any CPU. So a chief can check a
volunteer's game by playing it again.
"""

import abc
import math
import random
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from tdleaf.agents.experience import Games, Samples
from tdleaf.config.settings import Config
from tdleaf.engine import constants as c
from tdleaf.engine.facade import Engine
from tdleaf.engine.memory import Array, new_table
from tdleaf.engine.search_params import TRAINING
from tdleaf.envs.chess.codec import decode_move, pack
from tdleaf.envs.chess.random_starts import random_setup
from tdleaf.envs.game import Game, feature_lists, max_active, random_state, sign
from tdleaf.errors import InputError
from tdleaf.nn.architecture import value_of
from tdleaf.nn.weights import Weights
from tdleaf.search.plain_search import Evaluator, Line, PlainSearcher
from tdleaf.search.score_scale import params_for

PLAYED_OUT_SHARE = 1 / 8  # the other games stop once they are decided, or long
DECISIVE_CENTIPAWNS = (300, 600)  # each game draws its own margin, so that the data thins out gradually
LONG_GAME_PLIES = 120
TREE_NODES_PER_MOVE = 8  # TreeStrap keeps a random choice of inner nodes, so that a buffer holds many games
HARD_NODES_FACTOR = 50
MAX_BATCH_SECONDS = 3  # so that the run hears of slow games in good time
_SPARE_POSITIONS = 2048
_START_ATTEMPTS = 1000
_TABLE_MEGABYTES = 0.25


class Played(NamedTuple):
    """One game. `result` is for player 0, or NaN if the game was cut short."""

    plies: Array
    result: float
    tree: Samples | None = None


class SelfPlay(abc.ABC):
    """Plays the games of one seed in order. Each `config` has its depth or nodes set.

    Against a `rival`, the learning network takes the side that is to move at the start. The random numbers are
    Python's, because NumPy's streams differ between its versions.
    """

    def __init__(self, seed: int) -> None:
        self.seed = seed
        self.next_game = 0
        self._networks: list[Weights] = []

    def play(
        self,
        weights: Weights,
        config: Config,
        positions: int,
        rival: Weights | None = None,
        has_time: Callable[[], bool] = lambda: False,
    ) -> Games:
        """Whole games with about so many positions: at least one game, and fewer positions if games are slow.

        While the caller `has_time`, some more games follow.
        """
        self.set_networks([weights, rival] if rival else [weights])
        played: list[Played] = []
        deadline = time.monotonic() + MAX_BATCH_SECONDS
        while not played or (positions + _SPARE_POSITIONS * has_time() > 0 and time.monotonic() < deadline):
            played.append(self._play_one(config, random.Random(self.seed << 64 | self.next_game)))
            positions -= len(played[-1].plies) // len(self._networks)
            self.next_game += 1
        return self._joined(played)

    def set_networks(self, networks: list[Weights]) -> None:
        if networks != self._networks:
            self._networks = networks
            self._load(networks)

    def _joined(self, played: Sequence[Played]) -> Games:
        plies = np.frombuffer(bytearray().join(each.plies.tobytes() for each in played), played[0].plies.dtype)
        return Games(
            plies=plies,
            lengths=np.array([len(each.plies) for each in played]),
            results=np.array([each.result for each in played], np.float32),
            tree=Samples.joined([Samples.none_of(plies["root"]), *(each.tree for each in played if each.tree)]),
            tree_lengths=np.array([len(each.tree or ()) for each in played]),
        )

    @abc.abstractmethod
    def _load(self, networks: list[Weights]) -> None: ...

    @abc.abstractmethod
    def _play_one(self, config: Config, generator: random.Random) -> Played: ...

    @abc.abstractmethod
    def play_from(self, state: Any, config: Config) -> tuple[Games, list[Any]]:
        """A game from a state of the `Game`, and each move's principal variation."""


def _thinned(tree: Samples, moves: int, generator: random.Random) -> Samples:
    return tree[np.array(generator.sample(range(len(tree)), min(len(tree), TREE_NODES_PER_MOVE * moves)), int)]


def chess_result(last_mover: Any, status: Any) -> Any:
    """For White, or NaN for a game that goes on. `status` is the engine's. Both arguments may be arrays."""
    return np.where(status == c.ONGOING, np.nan, sign(last_mover) * (status == c.CHECKMATE))


def complete_chess_plies(games: Games, has_rival: bool) -> Games:
    """Fills in the fields of the `PLY` records that follow from those which the engine has written."""
    plies = games.plies
    signs = sign(plies["side"]).astype(np.float32)
    first_movers = np.repeat(plies["side"][np.cumsum(games.lengths) - games.lengths], games.lengths)
    plies["value"] = value_of(signs * plies["score"])
    plies["static_value"] = value_of(signs * plies["static"])
    plies["is_random"] = plies["move"] != plies["pv"][:, 0]
    plies["is_rivals"] = has_rival & (plies["side"] != first_movers)
    return games


class ChessSelfPlay(SelfPlay):
    """Positions are packed."""

    def __init__(self, seed: int, start_positions: Array | None = None) -> None:
        super().__init__(seed)
        self._start_positions = start_positions
        self._engines: list[Engine] = []

    def _load(self, networks: list[Weights]) -> None:
        if len(networks) != len(self._engines):
            self._engines = [Engine(network, new_table(_TABLE_MEGABYTES), TRAINING) for network in networks]
        for engine, network in zip(self._engines, networks, strict=True):
            engine.set_network(network, params_for(network, TRAINING))

    def _joined(self, played: Sequence[Played]) -> Games:
        return complete_chess_plies(super()._joined(played), has_rival=len(self._engines) > 1)

    def _random_start(self, config: Config, generator: random.Random) -> Array:
        for _ in range(_START_ATTEMPTS):
            if self._start_positions is None:
                setup, plies = random_setup(generator, config.varied_starts, config.random_plies)
            else:
                setup = self._start_positions[generator.randrange(len(self._start_positions))]
                # The search has no chance in it, so without a random move a position would give one game only.
                plies = generator.randint(1, 3) if config.random_plies else 0
            self._engines[0].set_randomness(generator.getrandbits(62))
            if (start := self._engines[0].wander(setup, plies)) is not None:
                return start
        raise InputError("Every start position ends the game at once. Give others, or lower random_plies.")

    def _play_one(self, config: Config, generator: random.Random) -> Played:
        start = self._random_start(config, generator)
        if not config.adjudicate or generator.random() < PLAYED_OUT_SHARE:
            return self._play_on(start, config, generator, config.max_plies)
        most_plies = min(config.max_plies, LONG_GAME_PLIES)
        return self._play_on(start, config, generator, most_plies, generator.randrange(*DECISIVE_CENTIPAWNS))

    def _play_on(
        self, start: Array, config: Config, generator: random.Random, most_plies: int, decisive: int = c.INFINITE
    ) -> Played:
        own, rival = self._engines[0], self._engines[-1]
        for engine in self._engines:
            engine.forget()
            engine.set_position(start)
            engine.set_limits(config.nodes, config.nodes and HARD_NODES_FACTOR * config.nodes, config.depth)
            engine.set_randomness(generator.getrandbits(62), config.epsilon)
        own.keep_tree(config.rule == "tree_strap")
        first_mover = int(start[-1]) & 1
        white, black = (own, rival) if first_mover == c.WHITE else (rival, own)
        plies = white.play(black, most_plies, decisive)
        result = chess_result((first_mover + len(plies) - 1) % 2, own.status())
        if config.rule != "tree_strap":
            return Played(plies, result)
        nodes = own.tree()
        tree = Samples(nodes["position"], value_of(nodes["score"]).astype(np.float32), nodes["bound"].astype(np.int8))
        return Played(plies, result, _thinned(tree, len(plies) // len(self._engines), generator))

    def play_from(self, state: Any, config: Config) -> tuple[Games, list[Any]]:
        games = self._joined([self._play_on(pack(state), config, random.Random(self.seed), config.max_plies)])
        lines = games.plies["pv"].tolist()
        return games, [tuple(decode_move(move, state.chess960) for move in line if move) for line in lines]


def plain_ply_type(game: Game) -> np.dtype[Any]:
    """The record of a move in another game than chess. Its positions are lists of features."""
    flags = ("side", "leaf_side", "leaf_static", "root_quiet", "is_random", "is_rivals")
    return np.dtype(
        [(name, "i2", (2, max_active(game))) for name in ("root", "leaf")]
        + [(name, "f4") for name in ("value", "static_value")]
        + [(name, "i1") for name in flags]
    )


class PlainSelfPlay(SelfPlay):
    def __init__(self, game: Game, seed: int) -> None:
        super().__init__(seed)
        self._game = game
        self._ply_type = plain_ply_type(game)

    def _load(self, networks: list[Weights]) -> None:
        self._evaluators = [Evaluator(self._game, network) for network in networks]
        self._searchers = [PlainSearcher(self._game, evaluator) for evaluator in self._evaluators]

    def _play_one(self, config: Config, generator: random.Random) -> Played:
        start = random_state(self._game, generator.randint(0, config.random_plies), generator.randrange)
        return self._play_on(start, config, generator)[0]

    def play_from(self, state: Any, config: Config) -> tuple[Games, list[Any]]:
        played, lines = self._play_on(state, config, random.Random(self.seed))
        return self._joined([played]), [line.moves for line in lines]

    def _play_on(self, state: Any, config: Config, generator: random.Random) -> tuple[Played, list[Line]]:
        game, own, rival = self._game, self._searchers[0], self._searchers[-1]
        own_player = game.player(state)
        own.tree = [] if config.rule == "tree_strap" else None
        roots: list[Any] = []
        lines, is_random, result = [], [], None
        while result is None and len(roots) < config.max_plies:
            line = (own if game.player(state) == own_player else rival).best_line(state, config.depth or 1)
            move = generator.choice(game.moves(state)) if generator.random() < config.epsilon else line.moves[0]
            roots.append(state)
            lines.append(line)
            is_random.append(move is not line.moves[0] and str(move) != str(line.moves[0]))
            state = game.play(state, move)
            result = game.result(state)

        plies = self._records(roots, lines)
        plies["is_random"] = is_random
        plies["is_rivals"] = (rival is not own) & (plies["side"] != own_player)
        tree = own.tree and _thinned(self._tree_samples(own.tree), len(plies) // len(self._searchers), generator)
        return Played(plies, math.nan if result is None else result, tree or None), lines

    def _records(self, roots: list[Any], lines: list[Line]) -> Array:
        game, plies = self._game, np.zeros(len(roots), self._ply_type)
        # A finished game need not have features, and teaches nothing: its root stands in.
        leaves = [line.leaf if line.static else root for root, line in zip(roots, lines, strict=True)]
        plies["root"] = root_lists = feature_lists(game, roots)
        plies["leaf"] = feature_lists(game, leaves)
        plies["side"] = [game.player(root) for root in roots]
        plies["leaf_side"] = [game.player(leaf) for leaf in leaves]
        plies["value"] = np.clip([line.value for line in lines], -1, 1)
        plies["static_value"] = sign(plies["side"]) * self._evaluators[0].values(root_lists)
        plies["leaf_static"] = [line.static for line in lines]
        plies["root_quiet"] = True
        return plies

    def _tree_samples(self, nodes: list[tuple[Any, float, int]]) -> Samples:
        states, values, bounds = zip(*nodes, strict=True)
        targets = np.clip(values, -1, 1).astype(np.float32)
        return Samples(feature_lists(self._game, states), targets, np.array(bounds, np.int8))
