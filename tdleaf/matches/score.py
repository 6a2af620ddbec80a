"""A match's score, and which of its games are evidence of strength."""

from dataclasses import dataclass, field

from tdleaf.matches.elo import Elo, Pairs, elo_interval


@dataclass(frozen=True)
class Forfeit:
    """`kind` is "crash", "hang", "illegal move" or "time"."""

    offender: int
    kind: str
    detail: str


@dataclass(frozen=True, kw_only=True)
class Pair:
    """Two games from one opening. `results` are the first player's. A forfeit's offender is a place in the match."""

    results: tuple[int, ...]
    digest: bytes  # of the games' positions and moves
    forfeits: tuple[Forfeit, ...] = ()
    was_decided: bool = False  # by the opening, before a move was played
    pgn: str = ""


@dataclass
class Score:
    """For the first player. All games count as wins, draws and losses; only evidence counts in `pairs`."""

    wins: int = 0
    draws: int = 0
    losses: int = 0
    pairs: Pairs = field(default_factory=lambda: [0] * 5)
    forfeits: list[Forfeit] = field(default_factory=list)
    repeated_pairs: int = 0
    repeats_running: int = 0
    decided_pairs: int = 0
    _digests: set[bytes] = field(default_factory=set)

    @property
    def games(self) -> int:
        return self.wins + self.draws + self.losses

    def add(self, pair: Pair) -> None:
        self.wins += pair.results.count(1)
        self.draws += pair.results.count(0)
        self.losses += pair.results.count(-1)
        self.forfeits += pair.forfeits
        if pair.forfeits:
            return
        if pair.digest in self._digests:
            self.repeated_pairs += 1
            self.repeats_running += 1
            return
        self._digests.add(pair.digest)
        self.repeats_running = 0
        self.decided_pairs += pair.was_decided
        self.pairs[sum(pair.results) + 2] += 1

    def why_no_elo(self) -> str | None:
        if not sum(self.pairs):
            return "no pair of games was played out"
        if 2 * self.decided_pairs > sum(self.pairs):
            return "most of the openings had decided their games"
        return None

    def elo(self) -> Elo | None:
        if self.why_no_elo():
            return None
        return Elo(*(round(value, 1) + 0.0 for value in elo_interval(self.pairs)))  # + 0.0: no -0.0


@dataclass(kw_only=True)
class Points:
    positions: int = 0
    points: int = 0
    max_points: int = 0


@dataclass(kw_only=True)
class SuiteScore(Points):
    skipped: int = 0
    themes: dict[str, Points] = field(default_factory=dict)
