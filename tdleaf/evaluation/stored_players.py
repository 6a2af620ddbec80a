"""Which of a run's networks a PLAYER such as RUN, RUN@latest or RUN@NETWORK@UPDATE means."""

import logging
from dataclasses import dataclass

from tdleaf.errors import InputError, suggest
from tdleaf.evaluation.ratings import Ratings, read_ratings
from tdleaf.nn.weights import Weights
from tdleaf.nn.weights_file import decode_weights
from tdleaf.runs.checkpoints import Checkpoint, newest_checkpoint, read_checkpoint, stored_updates
from tdleaf.runs.description import read_description
from tdleaf.runs.folder import RunFolder
from tdleaf.runs.snapshots import snapshot_path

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
