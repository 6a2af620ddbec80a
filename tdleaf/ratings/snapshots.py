"""What is known of a snapshot: a frozen copy of a network, named NETWORK@UPDATE, that the tester has examined."""

from dataclasses import dataclass, field

from tdleaf.matches.elo import Elo, Pairs
from tdleaf.matches.score import SuiteScore
from tdleaf.system.console import elo_text


@dataclass(frozen=True, kw_only=True)
class EngineScore:
    """A snapshot's games against an outside engine. The Elo is None unless it is telling."""

    limit: str
    wins: int
    draws: int
    losses: int
    forfeits: int = 0
    elo: float | None = None
    elo_low: float | None = None
    elo_high: float | None = None

    def text(self) -> str:
        counts = f"+{self.wins} ={self.draws} -{self.losses} at {self.limit}"
        if self.forfeits:
            counts += f", and {self.forfeits} forfeited"
        if self.elo is None or self.elo_low is None or self.elo_high is None:
            return counts
        return f"{elo_text(self.elo, self.elo_low, self.elo_high)} ({counts})"


@dataclass(frozen=True, kw_only=True)
class Rated:
    """`rating` is Elo against `reference`, and None unless it is telling. `elo` is on the run's own scale."""

    rating: float | None = None
    rating_low: float | None = None
    rating_high: float | None = None
    elo: float | None = None
    elo_low: float | None = None
    elo_high: float | None = None

    @property
    def against_reference(self) -> Elo | None:
        if self.rating is None or self.rating_low is None or self.rating_high is None:
            return None
        return Elo(self.rating, self.rating_low, self.rating_high)

    @property
    def over_material(self) -> Elo | None:
        if self.elo is None or self.elo_low is None or self.elo_high is None:
            return None
        return Elo(self.elo, self.elo_low, self.elo_high)

    def headline(self, has_reference: bool) -> Elo | None:
        """The figure that people are shown, if there is a telling one."""
        figure = self.against_reference if has_reference else self.over_material
        return figure if figure and figure.is_telling else None


def scale_name(has_reference: bool) -> str:
    return "against reference" if has_reference else "over a search with no network"


@dataclass(frozen=True, kw_only=True)
class Snapshot(Rated):
    """In ratings.json, `elo` is set only once the snapshot's games have been dropped. Until then it is fitted."""

    network: str
    update: int
    core_seconds: float = 0
    positions: int = 0
    copies: int = 0
    value_spread: float = 1
    dead_share: float = 0
    saturated_share: float = 0
    true_error: float | None = None
    suites: dict[str, SuiteScore] = field(default_factory=dict)
    engines: dict[str, EngineScore] = field(default_factory=dict)
    reference_pairs: dict[int, Pairs] = field(default_factory=dict)  # by the nodes that `reference` had

    @property
    def name(self) -> str:
        return f"{self.network}@{self.update}"


@dataclass(frozen=True, kw_only=True)
class RatedSnapshot(Snapshot):
    """The metrics' record of a rating."""

    snapshot: str
    games: int


def snapshot_path(name: str, folder: str = "snapshots") -> str:
    return f"{folder}/{name.replace('@', '-')}.safetensors"
