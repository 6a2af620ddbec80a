"""A run's ratings.json: its rated snapshots, the games that they played, and which are best."""

import collections
import dataclasses
import functools
from dataclasses import dataclass, field
from typing import Any

from tdleaf.evaluation.ladder import Ladder
from tdleaf.runs.checkpoints import newest_checkpoint
from tdleaf.runs.folder import RunFolder
from tdleaf.runs.metrics import last_record
from tdleaf.runs.mirror import is_live
from tdleaf.runs.status import describe

RATINGS_FILE = "ratings.json"


@dataclass(frozen=True)
class Ratings:
    """A snapshot is named NETWORK@UPDATE. `best` maps each network to one of its snapshots."""

    snapshots: dict[str, dict[str, Any]] = field(default_factory=dict)
    results: list[dict[str, Any]] = field(default_factory=list)
    best: dict[str, str] = field(default_factory=dict)

    @classmethod
    def of(cls, run: RunFolder) -> "Ratings":
        stored = run.read_json(RATINGS_FILE, {})
        return cls(**{each.name: stored[each.name] for each in dataclasses.fields(cls) if each.name in stored})

    @functools.cached_property
    def ladder(self) -> Ladder:
        return Ladder(self.results)

    def history(self, network: str) -> list[str]:
        """The network's snapshots, oldest first."""
        own = [name for name, snapshot in self.snapshots.items() if snapshot["network"] == network]
        return sorted(own, key=lambda name: self.snapshots[name]["update"])

    def newest(self) -> dict[str, str]:
        """Each rated network's latest snapshot."""
        return {network: self.history(network)[-1] for network in self.best}

    def current(self) -> dict[str, dict[str, float]]:
        return {network: self.ladder.rating(name) for network, name in self.newest().items()}

    def strongest(self, names: list[str]) -> str:
        return max(names, key=lambda name: self.ladder.lead(name)[0])

    def describe(self, name: str) -> dict[str, Any]:
        return self.snapshots[name] | self.ladder.rating(name)


def snapshot_path(name: str, folder: str = "snapshots") -> str:
    return f"{folder}/{name.replace('@', '-')}.safetensors"


def stored_status(run: RunFolder) -> dict[str, Any]:
    """From the newest checkpoint, or for a live run from its metrics where those are newer."""
    config, live, checkpoint = run.config(), is_live(run), newest_checkpoint(run)
    unstarted = {name: collections.defaultdict(int) for name in config.network_names()}  # type: ignore[var-annotated]
    figures = describe(checkpoint.counters if checkpoint else unstarted, Ratings.of(run).current())
    if live and (record := last_record(run, "progress")) and record["updates"] >= figures["updates"]:
        figures = {key: value for key, value in record.items() if key not in ("kind", "time")}
    return {"run": run.name, "game": config.game, "live": live} | figures
