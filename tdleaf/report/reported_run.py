"""What the report reads of one run."""

import contextlib
import dataclasses
import functools
from dataclasses import dataclass
from typing import Any

from tdleaf.agents import schedule
from tdleaf.agents.game_kinds import kind_of
from tdleaf.errors import InputError
from tdleaf.nn.weights import Weights
from tdleaf.nn.weights_file import decode_weights
from tdleaf.ratings.snapshots import Snapshot, snapshot_path
from tdleaf.ratings.verdict import gain_lines, standing_lines
from tdleaf.runs.checkpoints import read_checkpoint, stored_updates
from tdleaf.runs.description import read_description
from tdleaf.runs.folder import Damaged, RunFolder
from tdleaf.runs.metrics import read_metrics, typed
from tdleaf.runs.standing import read_ratings, stored_status

_MAX_STAGES = 6


@dataclass(frozen=True)
class Change:
    """A launch, with the settings that it changed as `text`. `core_seconds` are one network's, as in the charts."""

    updates: int
    core_seconds: float | None
    text: str


class ReportedRun:
    def __init__(self, folder: RunFolder, name: str, is_live: bool = False) -> None:
        self.name = name
        self.description = read_description(folder)
        self.config = self.description.config
        self.anchor = kind_of(self.config.game).anchor
        found = stored_status(folder)
        self.status = found.status
        self.is_live = is_live or found.live
        self.records = read_metrics(folder)
        self._folder = folder
        self._ratings = read_ratings(folder)

    def records_of(self, kind: str) -> list[Any]:
        return [typed(record) for record in self.records if record["kind"] == kind]

    def rated(self, network: str) -> Snapshot | None:
        """The network's newest rated snapshot. The headline and the curve thus come from the same fit."""
        return self._ratings.current.get(network)

    @property
    def verdict(self) -> list[str]:
        rated = self.rated(self.leader)
        return [*gain_lines(rated), *standing_lines(rated, self.config.game)] if rated else []

    @property
    def parent_rating(self) -> float | None:
        first = f"{self.leader}@0"
        return (
            self._ratings.scale.rating(first).elo if self.description.parent and first in self._ratings.scale else None
        )

    def label(self, network: str) -> str:
        return self.name if self.config.population == 1 else f"{self.name}@{network}"

    @functools.cached_property
    def snapshots(self) -> dict[str, list[Snapshot]]:
        """By each network's label, the oldest first."""
        return {
            self.label(network): [self._ratings.fitted(name) for name in self._ratings.history(network)]
            for network in self.config.network_names()
        }

    @property
    def leader(self) -> str:
        """The network whose insides are shown."""
        rated = self._ratings.current
        return max(rated, key=lambda name: rated[name].rating or 0, default=self.status.networks[0].name)

    def stages(self) -> list[tuple[Snapshot, Weights]]:
        """The leader at its first and last checkpoints, at some between, and as it was last rated."""
        updates, leader, found = stored_updates(self._folder), self.leader, {}
        count = min(len(updates), _MAX_STAGES)
        for place in sorted({round(step * (len(updates) - 1) / max(count - 1, 1)) for step in range(count)}):
            with contextlib.suppress(Damaged):  # also one that a live run has just thinned away
                checkpoint = read_checkpoint(self._folder, updates[place])
                moment = checkpoint.state.counters[leader].snapshot(leader)
                found[moment.update] = moment, checkpoint.weights[leader]
        if (rated := self.rated(leader)) and rated.update not in found:
            with contextlib.suppress(InputError, FileNotFoundError):
                found[rated.update] = rated, decode_weights(self._folder.read(snapshot_path(rated.name)), rated.name)
        return [found[update] for update in sorted(found)]

    @functools.cached_property
    def changes(self) -> list[Change]:
        found = []
        for record in self.records:
            changed = record.get("changes") or {}
            if record["kind"] == "widen":
                changed = {name: record[name] for name in ("hidden", "architecture")}
            if changed or (record["kind"] == "start" and record["updates"]):
                text = ", ".join(
                    f"{name} = {'automatic' if value is None else value}" for name, value in changed.items()
                )
                seconds = record.get("core_seconds")
                found.append(Change(record["updates"], seconds and seconds / self.config.population, text))
        return found

    def settings(self) -> dict[str, str]:
        """As text. One that follows the schedule has the value that it has now."""
        inherited = self.description.parent.positions if self.description.parent else 0
        positions = inherited + self.status.positions // self.config.population
        now = dataclasses.asdict(schedule.scheduled(self.config, positions))
        texts = {}
        for name, value in dataclasses.asdict(self.config).items():
            if value is None and now[name] is not None:
                texts[name] = (
                    f"automatic, now {now[name]:,.4g}" if now[name] < 1000 else f"automatic, now {now[name]:,}"
                )
            else:
                texts[name] = "none" if value in (None, "", (), {}) else str(value)
        return texts
