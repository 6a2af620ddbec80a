"""The keeper of a run's ratings: it freezes snapshots, sets trials, and files their results."""

import dataclasses
import secrets
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tdleaf.evaluation.health import symptoms
from tdleaf.evaluation.rating_jobs import RatingJob
from tdleaf.evaluation.ratings import RATINGS_FILE, Ratings, snapshot_path
from tdleaf.nn.weights import Weights
from tdleaf.runs.checkpoints import kept_updates
from tdleaf.runs.files import json_bytes, write_whole
from tdleaf.runs.folder import RunFolder

_YOUNG_UPDATES = 100  # until then, a network that started from nothing has good reason to say little
_FALL_ELO = 30


class Rater:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.ratings = Ratings.of(RunFolder(str(folder)))

    def _file(self, name: str) -> Path | None:
        paths = (self._folder / snapshot_path(name, folder) for folder in ("snapshots", "best"))
        return next((path for path in paths if path.exists()), None)

    def _rivals(self, network: str, update: int) -> list[str]:
        """The snapshot before, one of half the age so that errors do not pile up, and the strongest peer."""
        ratings = self.ratings
        ages = {name: ratings.snapshots[name]["update"] for name in ratings.history(network) if self._file(name)}
        rivals = [name for name, age in ages.items() if age < update][-1:]
        rivals += [name for name, age in ages.items() if age <= update / 2][-1:]
        rivals += [name for name, age in ages.items() if age > update][:1]
        if peers := [name for other, name in ratings.newest().items() if other != network]:
            rivals.append(ratings.strongest(peers))
        return rivals

    def new_trial(self, network: str, weights: Weights, counters: Mapping[str, int], seconds: float) -> RatingJob:
        name = f"{network}@{counters['updates']}"
        if not (stored := self._file(name)) or name not in self.ratings.snapshots:
            write_whole(stored := self._folder / snapshot_path(name), weights.to_bytes())
        files = {rival: self._file(rival) for rival in self._rivals(network, counters["updates"])} | {name: stored}
        snapshot = {"network": network, "update": counters["updates"], "core_seconds": counters["cpu_us"] / 1e6}
        snapshot |= {key: counters[key] for key in ("positions", "copies")}
        networks = {each: path.read_bytes() for each, path in files.items() if path}
        return RatingJob(secrets.randbits(62), name, snapshot, seconds, networks)

    def file(self, result: Mapping[str, Any]) -> bool:
        """Adds a trial's result. False if it has come before."""
        name, old = result["subject"], self.ratings
        if any(earlier["trial"] == result["seed"] for earlier in old.results):
            return False
        games = [
            {"first": name, "second": rival, "pairs": pairs, "trial": result["seed"]}
            for rival, pairs in result["pairs"].items()
        ]
        snapshot = old.snapshots.get(name, {}) | result["snapshot"]
        ratings, network = (
            Ratings(old.snapshots | {name: snapshot}, old.results + games, dict(old.best)),
            snapshot["network"],
        )
        # Learning mostly goes forward, so the newest is best unless games show otherwise.
        kept = [each for each in ratings.history(network) if self._file(each)]
        standing = [each for each in kept if not any(ratings.ladder.is_clearly_weaker(each, than) for than in kept)]
        if standing:
            ratings.best[network] = best = standing[-1]
            if not (apart := self._folder / snapshot_path(best, "best")).exists():
                write_whole(apart, (self._folder / snapshot_path(best)).read_bytes())
        write_whole(self._folder / RATINGS_FILE, json_bytes(dataclasses.asdict(ratings)))
        self.ratings = ratings
        self._thin(network)
        return True

    def _thin(self, network: str) -> None:
        ages = {name: self.ratings.snapshots[name]["update"] for name in self.ratings.history(network)}
        kept = kept_updates(list(ages.values()))
        for name, update in ages.items():
            if update not in kept:
                (self._folder / snapshot_path(name)).unlink(missing_ok=True)
            if name != self.ratings.best.get(network):
                (self._folder / snapshot_path(name, "best")).unlink(missing_ok=True)

    def troubles(self, name: str) -> dict[str, str]:
        """Warnings about a rated snapshot, by kind."""
        ratings = self.ratings
        snapshot = ratings.snapshots[name]
        found = symptoms(snapshot) if snapshot["update"] > _YOUNG_UPDATES else {}
        if earlier := [
            each
            for each in ratings.history(snapshot["network"])
            if ratings.snapshots[each]["update"] < snapshot["update"]
        ]:
            lead, margin = ratings.ladder.lead(name, peak := ratings.strongest(earlier))
            if lead + margin < -_FALL_ELO:
                found["fall"] = f"its rating has fallen {-lead:.0f} Elo below {peak}"
        return {kind: f"{name}: {trouble}. A lower learning_rate may help." for kind, trouble in found.items()}
