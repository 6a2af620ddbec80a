"""Turns the name of a PLAYER into something that can play. Importing this loads neither Numba nor TensorFlow."""

import importlib.resources
import logging
import os
from dataclasses import dataclass

from tdleaf.agents.schedule import material_weights
from tdleaf.envs.game import Game, load_game, max_active
from tdleaf.envs.trust import remembered, trusted_game
from tdleaf.errors import InputError, suggest
from tdleaf.evaluation.ratings import Ratings, snapshot_path
from tdleaf.nn.weights import MAX_FILE_BYTES, Weights
from tdleaf.runs.checkpoints import newest_checkpoint, read_checkpoint, stored_updates
from tdleaf.runs.folder import RunFolder, is_remote
from tdleaf.search.outside_engine import EngineCommand, OutsideSearcher
from tdleaf.search.plain_search import PlainSearcher, RandomSearcher, network_evaluator
from tdleaf.search.searcher import Searcher

_log = logging.getLogger(__name__)
BASELINES = ("material", "random")  # these play any game
_RATINGS_REACH = 1.5  # ratings say nothing of a network that has trained this many times as long


@dataclass(frozen=True)
class PlayerSpec:
    """A player before it sits down. With neither weights nor a command, it moves at random."""

    name: str
    game: str
    weights: Weights | None = None
    command: EngineCommand | None = None

    def searcher(self, megabytes: float = 16) -> Searcher:
        if self.command:
            return OutsideSearcher(self.command)
        if self.weights is None:
            return RandomSearcher(load_game(self.game))
        if self.game == "chess":
            from tdleaf.search.chess_search import ChessSearcher

            return ChessSearcher(self.weights, megabytes)
        game = load_game(self.game)
        return PlainSearcher(game, network_evaluator(game, self.weights))

    def network(self, purpose: str) -> Weights:
        if self.weights is None:
            raise InputError(f"{self.name} has no network to {purpose}. Give a run, a weights file or default.")
        return self.weights


def find_players(names: list[str], runs_dir: str, game: str | None = None) -> list[PlayerSpec]:
    """Players of one game: `game`, or else that of the first one that has its own."""
    found = {}
    for name in sorted(names, key=lambda name: name in BASELINES):
        found[name] = find_player(name, runs_dir, game)
        game = found[name].game
    return [found[name] for name in names]


def find_player(name: str, runs_dir: str, game: str | None = None) -> PlayerSpec:
    if name in BASELINES:
        load_game(game := game or "chess")
        return PlayerSpec(name, game, material_weights(game) if name == "material" else None)
    if name.startswith("uci:"):
        return PlayerSpec(
            name, trusted_game("chess", game, name), command=EngineCommand.parse(name.removeprefix("uci:"))
        )
    if name == "default":
        data = importlib.resources.files("tdleaf").joinpath("default.safetensors").read_bytes()
        weights = Weights.from_bytes(data, "The bundled network")
    elif _is_weights_file(name, runs_dir):
        weights = _read_weights(name)
    else:
        run, selectors = _find_run(name, runs_dir)
        weights = _choose(run, selectors)
    game = trusted_game(weights.game, game or remembered(weights.game), name)
    _check_fit(weights, load_game(game), name)
    return PlayerSpec(name, game, weights)


def _is_weights_file(name: str, runs_dir: str) -> bool:
    if os.path.isdir(name) or os.path.isdir(os.path.join(runs_dir, name)):
        return False
    return name.endswith(".safetensors") or os.path.isfile(os.path.expanduser(name))


def _read_weights(path: str) -> Weights:
    try:
        if is_remote(path):
            folder, _, file_name = path.rpartition("/")
            return Weights.from_bytes(RunFolder(folder).read(file_name), path)
        if os.path.getsize(os.path.expanduser(path)) > MAX_FILE_BYTES:
            raise InputError(f"{path} is past the limit of {MAX_FILE_BYTES >> 20} MB for a weights file.")
        with open(os.path.expanduser(path), "rb") as file:
            return Weights.from_bytes(file.read(), path)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or 'no such file'}. Check the path.") from error


def _check_fit(weights: Weights, game: Game, name: str) -> None:
    if (weights.shape.features, weights.shape.max_active) != (game.feature_count, max_active(game)):
        raise InputError(f"{name} was trained on other features than its game now has. Train it again.")


def _find_run(name: str, runs_dir: str) -> tuple[RunFolder, list[str]]:
    folder, slash, last = name.rstrip("/").rpartition("/")
    run, *selectors = last.split("@")
    try:
        return RunFolder.find(folder + slash + run, runs_dir), selectors
    except InputError as error:
        raise InputError(
            f"{error} Other players are a weights file, default, material, random or uci:COMMAND."
        ) from error


def _choose(run: RunFolder, selectors: list[str]) -> Weights:
    """`selectors` may name a network, and then `best`, `latest` or an update."""
    networks, ratings = run.config().network_names(), Ratings.of(run)
    if selectors and selectors[0] in networks:
        network, *selectors = selectors
    elif ratings.best:
        network = ratings.snapshots[ratings.strongest(list(ratings.best.values()))]["network"]
    else:
        network = networks[0]
    which = "@".join(selectors) if selectors else "best"
    if which.isascii() and which.isdigit() and len(which) < 20:
        return _at_update(run, network, int(which))
    if which not in ("best", "latest"):
        raise InputError(f"{run.name} has nothing named {which!r}. {suggest(which, ['best', 'latest', *networks])}")
    if not (checkpoint := newest_checkpoint(run)):
        raise InputError(f"{run.place} has no checkpoint yet. Train it first.")
    if which == "best" and network in ratings.best:
        rated_update = ratings.snapshots[ratings.history(network)[-1]]["update"]
        if checkpoint.counters[network]["updates"] <= _RATINGS_REACH * rated_update:
            try:
                return _stored(run, snapshot_path(ratings.best[network], "best"))
            except (FileNotFoundError, InputError) as error:
                _log.warning("Cannot read the best network of %s (%s). Using the latest.", run.name, error)
    return checkpoint.weights[network]


def _stored(run: RunFolder, path: str) -> Weights:
    return Weights.from_bytes(run.read(path), f"{run.place}/{path}")


def _at_update(run: RunFolder, network: str, update: int) -> Weights:
    if update in (updates := stored_updates(run)):
        return read_checkpoint(run, update).weights[network]
    for folder in ("snapshots", "best"):
        if run.exists(path := snapshot_path(f"{network}@{update}", folder)):
            return _stored(run, path)
    raise InputError(f"{run.name} has no checkpoint at update {update}. It has: {', '.join(map(str, updates))}.")
