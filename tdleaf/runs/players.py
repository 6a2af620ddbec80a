"""Turns the name of a PLAYER, such as RUN@latest, a file or uci:COMMAND, into a player."""

import logging
import os
from dataclasses import dataclass

from tdleaf.config.settings import DEFAULT_GAME
from tdleaf.errors import InputError, suggest
from tdleaf.matches.players import BASELINES, RESERVED_NAMES, PlayerSpec, baseline, bundled, checked_game
from tdleaf.nn.weights import Weights
from tdleaf.nn.weights_file import MAX_FILE_BYTES, decode_weights
from tdleaf.ratings.ratings import Ratings, read_ratings
from tdleaf.ratings.snapshots import snapshot_path
from tdleaf.runs.checkpoints import Checkpoint, newest_checkpoint, read_checkpoint, stored_updates
from tdleaf.runs.description import read_description
from tdleaf.runs.folder import DESCRIPTION_FILE, RunFolder, is_remote
from tdleaf.search.outside_engine import EngineCommand
from tdleaf.system.user_code import trusted

_log = logging.getLogger(__name__)
_RATINGS_REACH = 1.5  # ratings say nothing of a network that has trained this many times as long


@dataclass(frozen=True)
class Choice:
    """`checkpoint` is the one that holds the network, if any does."""

    weights: Weights
    network: str
    update: int
    description: str
    checkpoint: Checkpoint | None = None


def find_run(name: str, runs_dir: str) -> tuple[RunFolder, list[str]]:
    """The run of a PLAYER, and the words after each @."""
    folder, slash, last = name.rstrip("/").rpartition("/")
    run, *selectors = last.split("@")
    try:
        return RunFolder.find(folder + slash + run, runs_dir), selectors
    except InputError as error:
        raise InputError(
            f"{error} Other players are a weights file, default, reference, material, random or uci:COMMAND."
        ) from error


def _from_checkpoint(checkpoint: Checkpoint, network: str, what: str) -> Choice:
    update = checkpoint.state.counters[network].updates
    return Choice(checkpoint.weights[network], network, update, f"{network}@{update}, {what}", checkpoint)


def _stored(run: RunFolder, path: str) -> Weights:
    return decode_weights(run.read(path), f"{run.place}/{path}")


def _at_update(run: RunFolder, network: str, update: int) -> Choice:
    if update in (updates := stored_updates(run)):
        return _from_checkpoint(read_checkpoint(run, update), network, "from a checkpoint")
    for folder in ("snapshots", "best"):
        if run.exists(path := snapshot_path(f"{network}@{update}", folder)):
            return Choice(_stored(run, path), network, update, f"{network}@{update}, a rated snapshot")
    raise InputError(f"{run.name} has no checkpoint at update {update}. It has: {', '.join(map(str, updates))}.")


def _best(run: RunFolder, network: str, ratings: Ratings, checkpoint: Checkpoint) -> Choice:
    latest = checkpoint.state.counters[network].updates
    if network not in ratings.best:
        return _from_checkpoint(checkpoint, network, "its latest network, as none is rated")
    best, last_rated = ratings.snapshots[ratings.best[network]], ratings.snapshots[ratings.history(network)[-1]]
    if best.update == latest:
        return _from_checkpoint(checkpoint, network, "its best and latest network")
    if latest > _RATINGS_REACH * last_rated.update:
        return _from_checkpoint(
            checkpoint, network, f"its latest network, as the last rating is only of {last_rated.name}"
        )
    try:
        weights = _stored(run, snapshot_path(best.name, "best"))
    except (FileNotFoundError, InputError) as error:
        _log.warning("Cannot read the best network of %s (%s). Using the latest.", run.name, error)
        return _from_checkpoint(checkpoint, network, "its latest network")
    return Choice(
        weights, network, best.update, f"{best.name}, its best rated network, older than its latest, {network}@{latest}"
    )


def choose_network(run: RunFolder, selectors: list[str], otherwise: str = "best") -> Choice:
    """`selectors` may name a network, and then `best`, `latest` or an update."""
    networks, ratings = read_description(run).config.network_names(), read_ratings(run)
    network = networks[0]
    if selectors and selectors[0] in networks:
        network, *selectors = selectors
    elif rated := [name for each, name in ratings.best.items() if each in networks]:
        network = ratings.snapshots[ratings.strongest(rated)].network
    which = "@".join(selectors) if selectors else otherwise
    if which.isascii() and which.isdigit() and len(which) < 20:
        return _at_update(run, network, int(which))
    if which not in ("best", "latest"):
        raise InputError(f"{run.name} has nothing named {which!r}. {suggest(which, ['best', 'latest', *networks])}")
    if not (checkpoint := newest_checkpoint(run)):
        raise InputError(f"{run.place} has no checkpoint yet. Train it first.")
    if which == "latest":
        return _from_checkpoint(checkpoint, network, "its latest network")
    return _best(run, network, ratings, checkpoint)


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
