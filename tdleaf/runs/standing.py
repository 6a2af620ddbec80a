"""How a stored run stands: its status, and its ratings, which the metrics can rebuild if their file is damaged."""

import dataclasses
import logging
from dataclasses import dataclass
from typing import Any

import msgspec

from tdleaf.agents.game_kinds import kind_of
from tdleaf.ratings.ratings import RATINGS_FILE, Ratings
from tdleaf.ratings.snapshots import Snapshot, snapshot_path
from tdleaf.runs import old_formats
from tdleaf.runs.checkpoints import newest_checkpoint
from tdleaf.runs.counters import Counters
from tdleaf.runs.description import read_description
from tdleaf.runs.folder import Damaged, RunFolder
from tdleaf.runs.lock import is_live
from tdleaf.runs.metrics import last_progress, read_metrics, typed
from tdleaf.runs.status import Status, describe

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
        old_games = run.read_json(RATINGS_FILE, old_formats.ReferenceGames) or old_formats.ReferenceGames()
        estimates = list(map(old_formats.estimate, ratings.estimates))
        ratings = dataclasses.replace(ratings, results=ratings.results + old_games.results(), estimates=estimates)
    except Damaged as damage:
        _log.warning("%s Rebuilding it from the metrics.", damage)
        ratings = _rebuilt(run)
    return dataclasses.replace(ratings, anchor=anchor)


@dataclass(frozen=True, kw_only=True)
class RunStatus:
    run: str
    game: str
    live: bool
    status: Status

    def as_json(self) -> dict[str, Any]:
        return {"run": self.run, "game": self.game, "live": self.live} | self.status.as_json()


def stored_status(run: RunFolder) -> RunStatus:
    """From the newest checkpoint, or for a live run from its metrics where those are newer."""
    config, live, checkpoint = read_description(run).config, is_live(run), newest_checkpoint(run)
    counters = checkpoint.state.counters if checkpoint else {name: Counters() for name in config.network_names()}
    status = describe(counters, read_ratings(run).current)
    status = dataclasses.replace(status, volunteers=checkpoint.state.volunteers if checkpoint else {})
    if live and (progress := last_progress(run)) and progress.updates >= status.updates:
        status = progress
    return RunStatus(run=run.name, game=config.game, live=live, status=status)
