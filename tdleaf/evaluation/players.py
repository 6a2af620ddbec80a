"""Turns the name of a PLAYER into something that can play. Importing this loads neither Numba nor TensorFlow."""

import functools
import importlib.resources
import logging
import os
from dataclasses import dataclass

from tdleaf.agents.networks import material_weights
from tdleaf.config.settings import DEFAULT_GAME
from tdleaf.engine.memory import new_table
from tdleaf.envs.defaults import defaults_of
from tdleaf.envs.game import check_fingerprint, load_game, max_active
from tdleaf.errors import InputError
from tdleaf.evaluation.stored_players import choose_network, find_run
from tdleaf.nn.weights import Weights
from tdleaf.nn.weights_file import MAX_FILE_BYTES, decode_weights
from tdleaf.runs.folder import DESCRIPTION_FILE, RunFolder, is_remote
from tdleaf.search.outside_engine import EngineCommand, OutsideSearcher
from tdleaf.search.plain_search import PlainSearcher, RandomSearcher, network_evaluator
from tdleaf.search.searcher import Searcher
from tdleaf.system.user_code import remembered, trusted

_log = logging.getLogger(__name__)
BASELINES = ("material", "random")  # these play any game
RESERVED_NAMES = ("default", *BASELINES)  # these win over a run of the same name


@dataclass(frozen=True)
class PlayerSpec:
    """What a searcher is made from. With neither weights nor a command, it moves at random."""

    name: str
    game: str
    weights: Weights | None = None
    command: EngineCommand | None = None

    @property
    def is_chess(self) -> bool:
        return defaults_of(self.game).is_compiled

    def searcher(self, megabytes: float = 16) -> Searcher:
        if self.command:
            return OutsideSearcher(self.command)
        if self.weights is None:
            return RandomSearcher(load_game(self.game))
        if self.is_chess:
            from tdleaf.search.chess_search import ChessSearcher

            return ChessSearcher(self.weights, new_table(megabytes))
        game = load_game(self.game)
        return PlainSearcher(game, network_evaluator(game, self.weights))

    def network(self, purpose: str) -> Weights:
        if self.weights is None:
            raise InputError(f"{self.name} has no network to {purpose}. Give a run, a weights file or default.")
        return self.weights


def baseline(name: str, game: str) -> PlayerSpec:
    load_game(game)
    return PlayerSpec(name, game, material_weights(game) if name == "material" else None)


@functools.cache
def bundled(name: str) -> PlayerSpec:
    """`default` or `reference`."""
    data = importlib.resources.files("tdleaf.nn").joinpath(f"{name}.safetensors").read_bytes()
    return PlayerSpec(name, DEFAULT_GAME, decode_weights(data, f"The bundled network {name}"))


def find_players(names: list[str], runs_dir: str, game: str | None = None) -> list[PlayerSpec]:
    """Players of one game: `game`, or else that of the first one that has its own."""
    found = {}
    for name in sorted(dict.fromkeys(names), key=lambda name: name in BASELINES):
        found[name] = find_player(name, runs_dir, game)
        game = found[name].game
    return [found[name] for name in names]


def _is_run(name: str, runs_dir: str) -> bool:
    return any(RunFolder(place).exists(DESCRIPTION_FILE) for place in (f"{runs_dir or '.'}/{name}", name))


def names_a_run(name: str, runs_dir: str) -> bool:
    """Whether a PLAYER is to be looked for among the runs."""
    if name in RESERVED_NAMES or name.startswith("uci:"):
        return False
    if os.path.isdir(name) or os.path.isdir(os.path.join(runs_dir, name)):
        return name != "reference" or _is_run(name, runs_dir)
    if name.endswith(".safetensors") or os.path.isfile(os.path.expanduser(name)):
        return False
    return name != "reference" or _is_run(name, runs_dir)


def find_player(name: str, runs_dir: str, game: str | None = None) -> PlayerSpec:
    if "\0" in name:
        raise InputError("A player's name cannot hold a NUL character. Check the path.")
    if name in BASELINES:
        return baseline(name, game or DEFAULT_GAME)
    if name.startswith("uci:"):
        command = EngineCommand.parse(name.removeprefix("uci:"))
        return PlayerSpec(name, trusted("game", DEFAULT_GAME, game, name), command=command)
    if names_a_run(name, runs_dir):
        choice = choose_network(*find_run(name, runs_dir))
        _log.info("%s is %s.", name, choice.description)
        weights = choice.weights
    elif name == "default" or (name == "reference" and not os.path.isfile(name)):
        weights = bundled(name).network("play with")
    else:
        weights = _read_weights(name)
    return PlayerSpec(name, checked_game(weights, game, name), weights)


def checked_game(weights: Weights, named: str | None, player: str) -> str:
    """The name by which to load a network's game, if the network fits that."""
    name = trusted("game", weights.game, named or remembered(weights.game), player)
    game, shape = load_game(name), weights.shape
    has_inputs = defaults_of(name).is_compiled or not (shape.patterns or weights.architecture.is_chess_only)
    if (shape.features, shape.max_active) != (game.feature_count, max_active(game)) or not has_inputs:
        raise InputError(f"{player} was trained on other features than its game now has. Train it again.")
    check_fingerprint(weights.game_fingerprint, name, player)
    return name


def _read_weights(path: str) -> Weights:
    try:
        if is_remote(path):
            folder, _, file_name = path.rpartition("/")
            return decode_weights(RunFolder(folder).read(file_name), path)
        if os.path.getsize(os.path.expanduser(path)) > MAX_FILE_BYTES:
            raise InputError(f"{path} is past the limit of {MAX_FILE_BYTES >> 20} MB for a weights file.")
        with open(os.path.expanduser(path), "rb") as file:
            return decode_weights(file.read(MAX_FILE_BYTES), path)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or 'no such file'}. Check the path.") from error
