"""A run's ratings.json: its snapshots and their games. One Bradley-Terry fit over all the games rates them.

Landmarks, whose ratings are known, tie each run to the one scale. A chess rating is Elo against the frozen network
`reference`, both at 1,000 nodes a move. A far weaker or stronger network would only lose or only win. Such a network
meets `reference` with fewer or more nodes, as `reference/250`.
"""

import dataclasses
import functools
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from tdleaf.matches.elo import Elo
from tdleaf.ratings.bradley_terry import EloScale, Estimate, Result
from tdleaf.ratings.snapshots import Snapshot

# Each landmark's rating and its 95% margin. `benchmarks/landmarks.py` measures them. It must be run again when the
# search or the bundled network changes.
_CHESS = {
    "material": (-986, 47),
    "reference/125": (-702, 40),
    "reference/250": (-508, 34),
    "reference/500": (-294, 26),
    "default": (191, 22),
    "reference/2000": (336, 28),
    "reference/4000": (659, 39),
}
_EVEN_REACH_ELO = 250  # within this, a network meets the anchor itself, so that its rating rests on no calibration
RATINGS_FILE = "ratings.json"


def landmarks(anchor: str) -> dict[str, float]:
    """By name, the weakest first."""
    known = {name: elo for name, (elo, _) in _CHESS.items()} if anchor == "reference" else {}
    return dict(sorted((known | {anchor: 0}).items(), key=lambda each: each[1]))


def calibration(anchor: str) -> list[Estimate]:
    measured = _CHESS if anchor == "reference" else {}
    return [Estimate(name, anchor, Elo(elo, elo - margin, elo + margin)) for name, (elo, margin) in measured.items()]


def as_default(snapshot: str) -> Estimate:
    """For a copy of the bundled network. It counts from the anchor, because a later release bundles another network."""
    return next(dataclasses.replace(own, first=snapshot) for own in calibration("reference") if own.first == "default")


def landmark_to_meet(anchor: str, rating: float) -> str:
    """The landmark that is a match for a network of about this rating."""
    if abs(rating) <= _EVEN_REACH_ELO:
        return anchor
    known = {name: elo for name, elo in landmarks(anchor).items() if name != "default"}
    return min(known, key=lambda name: abs(known[name] - rating))


@dataclass(frozen=True)
class Ratings:
    """`best` and `resumed_from` map each network to one of its snapshots. The `anchor`'s rating is 0."""

    snapshots: dict[str, Snapshot] = field(default_factory=dict)
    results: list[Result] = field(default_factory=list)
    best: dict[str, str] = field(default_factory=dict)
    resumed_from: dict[str, str] = field(default_factory=dict)
    estimates: list[Estimate] = field(default_factory=list)  # in place of the games of snapshots that are gone
    anchor: str = "material"

    def __post_init__(self) -> None:
        named_right = all(name == snapshot.name for name, snapshot in self.snapshots.items())
        if not named_right or not all(name in self.snapshots for name in self.best.values()):
            raise ValueError("it names snapshots that it does not have")

    @functools.cached_property
    def scale(self) -> EloScale:
        estimates = [*calibration(self.anchor), *self.estimates]
        for name, snapshot in self.snapshots.items():
            if rating := snapshot.estimate("rating"):
                estimates.append(Estimate(name, self.anchor, rating))
            elif lead := snapshot.estimate("elo"):
                estimates.append(Estimate(name, "material", lead))
        return EloScale(self.results, {self.anchor: 0}, estimates)

    def history(self, network: str) -> list[str]:
        """The network's rated snapshots, the oldest first."""
        own = [name for name, snapshot in self.snapshots.items() if snapshot.network == network and name in self.scale]
        return sorted(own, key=lambda name: self.snapshots[name].update)

    def newest(self) -> dict[str, str]:
        """Each rated network's latest snapshot."""
        histories = {network: self.history(network) for network in {own.network: 0 for own in self.snapshots.values()}}
        return {network: history[-1] for network, history in histories.items() if history}

    def baselines(self, network: str) -> dict[str, str]:
        """The snapshots from which gains are counted, by the name of the gain."""
        resumed = {"resumed_gain": self.resumed_from[network]} if network in self.resumed_from else {}
        return {"gain": f"{network}@0"} | resumed

    def strongest(self, names: Iterable[str]) -> str:
        return max(names, key=lambda name: self.scale.rating(name).elo)

    def fitted(self, name: str) -> Snapshot:
        """A rated snapshot, with its estimates."""
        snapshot = self.snapshots[name]
        figures: dict[str, Any] = {}
        for figure, rival in ({"rating": self.anchor, "elo": "material"} | self.baselines(snapshot.network)).items():
            if rival in self.scale:
                lead = self.scale.lead(name, rival)
                figures |= {figure: lead.elo, f"{figure}_low": lead.elo_low, f"{figure}_high": lead.elo_high}
        return dataclasses.replace(snapshot, **figures)

    @functools.cached_property
    def current(self) -> dict[str, Snapshot]:
        """Each network's newest rated snapshot, with its estimates."""
        return {network: self.fitted(name) for network, name in self.newest().items()}
