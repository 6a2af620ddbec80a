"""How a stored run stands."""

import dataclasses
from dataclasses import dataclass
from typing import Any

from tdleaf.runs.checkpoints import newest_checkpoint
from tdleaf.runs.counters import Counters
from tdleaf.runs.description import read_description
from tdleaf.runs.folder import RunFolder
from tdleaf.runs.live import is_live
from tdleaf.runs.metrics import last_progress
from tdleaf.runs.status import Status, describe
from tdleaf.runs.stored_ratings import read_ratings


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
