"""A run's ratings.json: its rated snapshots, the games that they played, and which are best."""

import dataclasses
import functools
from dataclasses import dataclass, field
from typing import Any

from tdleaf.evaluation.ladder import Ladder
from tdleaf.runs.folder import RunFolder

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

    def half_as_old(self, name: str) -> str | None:
        """The newest snapshot of the same network with at most half the updates."""
        own = self.snapshots[name]
        earlier = [each for each in self.history(own["network"]) if self.snapshots[each]["update"] <= own["update"] / 2]
        return next((each for each in reversed(earlier) if each != name), None)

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
