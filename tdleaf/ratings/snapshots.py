"""What is known of a snapshot: a frozen copy of a network, named NETWORK@UPDATE, that the tester has examined."""

from dataclasses import dataclass, field

from tdleaf.matches.elo import Elo
from tdleaf.matches.score import SuiteScore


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
        return f"{Elo(self.elo, self.elo_low, self.elo_high).text()} ({counts})"


@dataclass(frozen=True, kw_only=True)
class Rated:
    """Four estimates from the one fit, each with the ends of its 95% interval. They are None until there are games.

    - `rating` is Elo against the anchor: `reference` in chess, and `material` in other games.
    - `elo` is the lead over `material`.
    - `gain` is the lead over the network that the run began as.
    - `resumed_gain` is the lead over the network that the run had when it was last resumed.
    """

    rating: float | None = None
    rating_low: float | None = None
    rating_high: float | None = None
    elo: float | None = None
    elo_low: float | None = None
    elo_high: float | None = None
    gain: float | None = None
    gain_low: float | None = None
    gain_high: float | None = None
    resumed_gain: float | None = None
    resumed_gain_low: float | None = None
    resumed_gain_high: float | None = None

    def estimate(self, name: str = "rating") -> Elo | None:
        values = [getattr(self, name + end) for end in ("", "_low", "_high")]
        return None if None in values else Elo(*values)

    def rating_text(self, anchor: str) -> str:
        rating = self.estimate()
        return f"{rating.text_or_bound()} against {anchor}" if rating else "not rated yet"


@dataclass(frozen=True, kw_only=True)
class Snapshot(Rated):
    """In ratings.json, a snapshot has estimates only in place of games that are not stored. The fit gives the rest."""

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

    @property
    def name(self) -> str:
        return f"{self.network}@{self.update}"


@dataclass(frozen=True, kw_only=True)
class RatedSnapshot(Snapshot):
    """The metrics' record of a rating."""

    snapshot: str
    games: int


def player_name(run: str, snapshot: str) -> str:
    """A snapshot's name as a PLAYER. `run` is the run's own name as a PLAYER."""
    return f"{run}@{snapshot.removeprefix('main@')}"


def snapshot_path(name: str, folder: str = "snapshots") -> str:
    return f"{folder}/{name.replace('@', '-')}.safetensors"
