"""Turns the name of a PLAYER, such as RUN@latest, a file or uci:COMMAND, into a player."""

import contextlib
import dataclasses
import logging
import os
from dataclasses import dataclass

from tdleaf.config.settings import DEFAULT_GAME
from tdleaf.errors import InputError, suggest
from tdleaf.matches.players import (
    BASELINES,
    RESERVED_NAMES,
    PlayerSpec,
    baseline,
    bundled,
    checked_game,
    outside_player,
)
from tdleaf.nn.weights import Weights
from tdleaf.nn.weights_file import MAX_FILE_BYTES, decode_weights
from tdleaf.ratings.ratings import Ratings
from tdleaf.ratings.snapshots import player_name, snapshot_path
from tdleaf.runs.checkpoints import Checkpoint, RunState, newest_checkpoint, read_checkpoint, stored_updates
from tdleaf.runs.description import read_description
from tdleaf.runs.folder import DESCRIPTION_FILE, RunFolder, is_remote
from tdleaf.runs.standing import read_ratings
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
    is_older: bool = False  # than the latest, because it is clearly stronger

    def player(self, given: str) -> str:
        """The exact name of the network that the PLAYER `given` has led to."""
        return player_name(_split(given)[0], f"{self.network}@{self.update}")


def _split(name: str) -> tuple[str, list[str]]:
    folder, slash, last = name.rstrip("/").rpartition("/")
    run, *selectors = last.split("@")
    return folder + slash + run, selectors


def find_run(name: str, runs_dir: str) -> tuple[RunFolder, list[str]]:
    """The run of a PLAYER, and the words after each @."""
    run, selectors = _split(name)
    try:
        return RunFolder.find(run, runs_dir, _other_players(run)), selectors
    except InputError as error:
        raise InputError(f"{error} `tdleaf --help` lists the kinds of PLAYER.") from error


def _other_players(name: str) -> list[str]:
    """What the user may have meant, if `name` is no run."""
    with contextlib.suppress(InputError):
        return [outside_player(name).name]
    return [*RESERVED_NAMES, "reference"]


def _from_checkpoint(checkpoint: Checkpoint, network: str, what: str) -> Choice:
    update = checkpoint.state.counters[network].updates
    return Choice(checkpoint.weights[network], network, update, what, checkpoint)


def _stored(run: RunFolder, path: str) -> Weights:
    return decode_weights(run.read(path), f"{run.place}/{path}")


def _at_update(run: RunFolder, network: str, update: int) -> Choice:
    """`update` is the network's own. Failing that, it is a checkpoint's, which in a population is the networks' sum."""
    updates = stored_updates(run)
    for number in (each for each in updates if each >= update):
        state = run.read_json(f"checkpoints/{number}/state.json", RunState)
        if state and state.counters[network].updates == update:
            return _from_checkpoint(read_checkpoint(run, number), network, "from a checkpoint")
        if state and state.counters[network].updates > update:
            break
    for folder in ("snapshots", "best"):
        if run.exists(path := snapshot_path(f"{network}@{update}", folder)):
            return Choice(_stored(run, path), network, update, "a rated snapshot")
    if update in updates:
        return _from_checkpoint(read_checkpoint(run, update), network, "from a checkpoint")
    raise InputError(f"{run.name} has no checkpoint at update {update}. It has: {', '.join(map(str, updates))}.")


def _best(run: RunFolder, network: str, ratings: Ratings, checkpoint: Checkpoint) -> Choice:
    """The latest network, unless the last rating showed that an earlier one is clearly stronger."""
    latest, history = _from_checkpoint(checkpoint, network, "its latest network"), ratings.history(network)
    if not history or ratings.best.get(network, history[-1]) == history[-1]:
        return latest
    if latest.update > _RATINGS_REACH * ratings.snapshots[history[-1]].update:
        return latest
    best = ratings.snapshots[ratings.best[network]]
    try:
        weights = _stored(run, snapshot_path(best.name, "best"))
    except (FileNotFoundError, InputError) as error:
        _log.warning("Cannot read the best network of %s (%s). Using the latest.", run.name, error)
        return latest
    return Choice(weights, network, best.update, "which is older than its latest network but stronger", is_older=True)


def choose_network(run: RunFolder, selectors: list[str], otherwise: str = "best") -> Choice:
    """`selectors` may name a network, and then `best`, `latest` or an update."""
    networks, ratings = read_description(run).config.network_names(), read_ratings(run)
    network = networks[0]
    if selectors and selectors[0] in networks:
        network, *selectors = selectors
    elif rated := [name for each, name in ratings.best.items() if each in networks and name in ratings.scale]:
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
        trusted("game", DEFAULT_GAME, game, name)
        return outside_player(name)
    if names_a_run(name, runs_dir):
        run, selectors = find_run(name, runs_dir)
        choice = choose_network(run, selectors)
        level = logging.WARNING if choice.is_older and not selectors else logging.INFO  # Python shows only warnings
        _log.log(level, "%s is %s, %s.", name, choice.player(name), choice.description)
        source = f"run {run.name} (id {read_description(run).id}), {choice.network}@{choice.update}"
        weights = dataclasses.replace(choice.weights, source=source)
    elif name == "default" or (name == "reference" and not os.path.isfile(name)):
        weights = bundled(name).network("play with")
    else:
        weights = decode_weights(read_network_file(name), name)
    return PlayerSpec(name, checked_game(weights, game, name), weights)


def read_network_file(path: str) -> bytes:
    try:
        if is_remote(path):
            folder, _, file_name = path.rpartition("/")
            return RunFolder(folder).read(file_name)
        if os.path.getsize(os.path.expanduser(path)) > MAX_FILE_BYTES:
            raise InputError(f"{path} is past the limit of {MAX_FILE_BYTES >> 20} MB for a weights file.")
        with open(os.path.expanduser(path), "rb") as file:
            return file.read(MAX_FILE_BYTES)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or 'no such file'}. Check the path.") from error
