"""A player: a network, a baseline or an outside engine. Importing this loads neither Numba nor TensorFlow."""

import functools
import importlib.resources
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from tdleaf.agents.game_kinds import GameKind, kind_of
from tdleaf.agents.networks import material_weights
from tdleaf.config.settings import DEFAULT_GAME
from tdleaf.envs.game import check_fingerprint, load_game, max_active
from tdleaf.errors import InputError
from tdleaf.nn.weights import Weights
from tdleaf.nn.weights_file import decode_weights
from tdleaf.search.outside_engine import EngineCommand, OutsideSearcher
from tdleaf.search.plain_search import FunctionSearcher, RandomSearcher
from tdleaf.search.searcher import Searcher
from tdleaf.system.user_code import remembered, trusted

BASELINES = ("material", "random")  # these play any game
RESERVED_NAMES = ("default", *BASELINES)  # these win over a run of the same name


@dataclass(frozen=True)
class PlayerSpec:
    """What a searcher is made from. With no weights, command or function, it moves at random."""

    name: str
    game: str
    weights: Weights | None = None
    command: EngineCommand | None = None
    function: Callable[[Any], Any] | None = None  # from a state to a move

    @property
    def kind(self) -> GameKind:
        return kind_of(self.game)

    def searcher(self, megabytes: float = 16) -> Searcher:
        if self.command:
            return OutsideSearcher(self.command)
        if self.function:
            return FunctionSearcher(load_game(self.game), self.name, self.function)
        if self.weights is None:
            return RandomSearcher(load_game(self.game))
        return self.kind.searcher(self.weights, megabytes)

    def network(self, purpose: str) -> Weights:
        if self.weights is None:
            raise InputError(f"{self.name} has no network to {purpose}. Give a run, a weights file or default.")
        return self.weights


def baseline(name: str, game: str) -> PlayerSpec:
    load_game(game)
    return PlayerSpec(name, game, material_weights(game) if name == "material" else None)


def outside_player(command: str) -> PlayerSpec:
    command = command.removeprefix("uci:")
    return PlayerSpec(f"uci:{command}", DEFAULT_GAME, command=EngineCommand.parse(command))


@functools.cache
def bundled(name: str) -> PlayerSpec:
    """`default` or `reference`."""
    data = importlib.resources.files("tdleaf.nn").joinpath(f"{name}.safetensors").read_bytes()
    return PlayerSpec(name, DEFAULT_GAME, decode_weights(data, f"The bundled network {name}"))


def checked_game(weights: Weights, named: str | None, player: str) -> str:
    """The name by which to load a network's game, if the network fits that."""
    name = trusted("game", weights.game, named or remembered(weights.game), player)
    game, shape = load_game(name), weights.shape
    has_inputs = name == DEFAULT_GAME or not (shape.counts or weights.architecture.is_chess_only)
    if (shape.features, shape.max_active) != (game.feature_count, max_active(game)) or not has_inputs:
        raise InputError(f"{player} was trained on other features than its game now has. Train it again.")
    check_fingerprint(weights.game_fingerprint, name, player)
    return name
