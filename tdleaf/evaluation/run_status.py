"""How a stored run stands."""

import collections
from typing import Any

from tdleaf.evaluation.ratings import Ratings
from tdleaf.runs.checkpoints import newest_checkpoint
from tdleaf.runs.folder import RunFolder
from tdleaf.runs.metrics import last_record
from tdleaf.runs.mirror import is_live
from tdleaf.runs.status import describe


def stored_status(run: RunFolder) -> dict[str, Any]:
    """From the newest checkpoint, or for a live run from its metrics where those are newer."""
    config, live, checkpoint = run.config(), is_live(run), newest_checkpoint(run)
    unstarted = {name: collections.defaultdict(int) for name in config.network_names()}  # type: ignore[var-annotated]
    figures = describe(checkpoint.counters if checkpoint else unstarted, Ratings.of(run).current())
    if live and (record := last_record(run, "progress")) and record["updates"] >= figures["updates"]:
        figures = {key: value for key, value in record.items() if key not in ("kind", "time")}
    return {"run": run.name, "game": config.game, "live": live} | figures
