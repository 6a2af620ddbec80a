"""A run's ratings.json: its rated snapshots, the games that they played among themselves, and which are best."""

import dataclasses
import functools
import logging
import math
from collections.abc import Iterable
from dataclasses import dataclass, field

import msgspec

from tdleaf.matches.elo import Elo
from tdleaf.ratings.bradley_terry import EloScale, Result
from tdleaf.ratings.snapshots import Snapshot, snapshot_path
from tdleaf.runs.folder import Damaged, RunFolder
from tdleaf.runs.metrics import read_metrics, typed

_log = logging.getLogger(__name__)
RATINGS_FILE = "ratings.json"
ZERO = "material"


@dataclass(frozen=True)
class Ratings:
    """`best` maps each network to one of its snapshots."""

    snapshots: dict[str, Snapshot] = field(default_factory=dict)
    results: list[Result] = field(default_factory=list)
    best: dict[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        named_right = all(name == snapshot.name for name, snapshot in self.snapshots.items())
        if not named_right or not all(name in self.snapshots for name in self.best.values()):
            raise ValueError("it names snapshots that it does not have")

    @functools.cached_property
    def scale(self) -> EloScale:
        """The run's own scale. Snapshots whose games have been dropped keep their places on it."""
        played = {result.first for result in self.results if sum(result.pairs)}
        settled = {
            name: own.elo or 0 for name, own in self.snapshots.items() if own.elo is not None or name not in played
        }
        return EloScale(self.results, {ZERO: 0} | settled)

    @functools.cached_property
    def _settled_margin(self) -> float:
        return max((own.over_material.margin for own in self.snapshots.values() if own.over_material), default=0)

    def history(self, network: str) -> list[str]:
        """The network's snapshots, oldest first."""
        own = [name for name, snapshot in self.snapshots.items() if snapshot.network == network]
        return sorted(own, key=lambda name: self.snapshots[name].update)

    def newest(self) -> dict[str, str]:
        """Each rated network's latest snapshot."""
        return {network: self.history(network)[-1] for network in {own.network: 0 for own in self.snapshots.values()}}

    def half_as_old(self, name: str, among: Iterable[str] | None = None) -> str | None:
        """The newest snapshot of the same network with at most half the updates."""
        own = self.snapshots[name]
        earlier = [each for each in among or self.history(own.network) if 2 * self.snapshots[each].update <= own.update]
        return next((each for each in reversed(earlier) if each != name), None)

    def strongest(self, names: Iterable[str]) -> str:
        return max(names, key=lambda name: self.scale.rating(name).elo)

    def is_clearly_weaker(self, name: str, than: str) -> bool:
        own, other = self.snapshots[name].against_reference, self.snapshots[than].against_reference
        if own and other:
            return other.elo - own.elo > math.hypot(own.margin, other.margin)
        both_played = self.snapshots[name].elo is None and self.snapshots[than].elo is None
        return both_played and self.scale.is_clearly_weaker(name, than)

    def fitted(self, name: str) -> Snapshot:
        """The snapshot with its `elo`."""
        snapshot = self.snapshots[name]
        if snapshot.elo is not None:
            return snapshot
        found = self.scale.rating(name)
        margin = math.hypot(found.margin, self._settled_margin)
        figures = Elo(found.elo, round(found.elo - margin, 1), round(found.elo + margin, 1))
        return dataclasses.replace(snapshot, **dataclasses.asdict(figures))

    def current(self) -> dict[str, Snapshot]:
        """Each network's newest snapshot. If that has too few games for a rating, the one before lends its own."""
        shown = {}
        for network in self.newest():
            *earlier, newest = (self.fitted(name) for name in self.history(network)[-2:])
            if newest.rating is None and earlier:
                lent = {name: getattr(earlier[0], name) for name in ("rating", "rating_low", "rating_high")}
                newest = dataclasses.replace(newest, **lent, update=earlier[0].update) if earlier[0].rating else newest
            shown[network] = newest
        return shown


def _rebuilt(run: RunFolder) -> Ratings:
    """From the metrics, which have each snapshot's figures but not its games."""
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
    try:
        return run.read_json(RATINGS_FILE, Ratings) or Ratings()
    except Damaged as damage:
        _log.warning("%s Rebuilding it from the metrics.", damage)
        return _rebuilt(run)
