"""Reads a run's ratings, and rebuilds them from the metrics if their file is damaged."""

import dataclasses
import logging

import msgspec

from tdleaf.agents.game_kinds import kind_of
from tdleaf.ratings.ratings import RATINGS_FILE, Ratings
from tdleaf.ratings.snapshots import Snapshot, snapshot_path
from tdleaf.runs.description import read_description
from tdleaf.runs.folder import Damaged, RunFolder
from tdleaf.runs.metrics import read_metrics, typed
from tdleaf.runs.old_formats import ReferenceGames

_log = logging.getLogger(__name__)


def _rebuilt(run: RunFolder) -> Ratings:
    """The metrics have each snapshot's estimates, but not its games."""
    snapshots: dict[str, Snapshot] = {}
    for record in read_metrics(run):
        if record["kind"] == "rating":
            snapshot = msgspec.convert(record, Snapshot, str_keys=True)
            snapshots[snapshot.name] = snapshot
        elif record["kind"] == "rollback":
            reached = typed(record).updates
            snapshots = {name: own for name, own in snapshots.items() if own.update <= reached.get(own.network, 0)}
    stored = {f"best/{name}" for name in run.children("best")}
    best = {own.network: name for name, own in snapshots.items() if snapshot_path(name, "best") in stored}
    return Ratings(snapshots, [], best)


def read_ratings(run: RunFolder) -> Ratings:
    anchor = kind_of(read_description(run).config.game).anchor
    try:
        ratings = run.read_json(RATINGS_FILE, Ratings) or Ratings()
        old_games = run.read_json(RATINGS_FILE, ReferenceGames) or ReferenceGames()
        ratings = dataclasses.replace(ratings, results=ratings.results + old_games.results())
    except Damaged as damage:
        _log.warning("%s Rebuilding it from the metrics.", damage)
        ratings = _rebuilt(run)
    return dataclasses.replace(ratings, anchor=anchor)
