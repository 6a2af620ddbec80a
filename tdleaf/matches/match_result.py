"""Plays a match to its end, and says what its games show."""

import collections
import contextlib
import dataclasses
from collections.abc import Generator
from dataclasses import dataclass, field
from typing import Any

from tdleaf.matches.elo import Elo, Sprt
from tdleaf.matches.match import Match, play_pairs
from tdleaf.matches.openings import Book
from tdleaf.matches.score import Pair, Score
from tdleaf.system.console import counted

_REPEATS_OF_A_DEAD_END = 20  # so many repeated pairs running, and an SPRT would learn no more


def elo_fields(elo: Elo | None) -> dict[str, float | None]:
    return dataclasses.asdict(elo) if elo else dict.fromkeys(("elo", "elo_low", "elo_high"))


@dataclass
class MatchResult:
    match: Match
    book: Book = field(default_factory=Book)
    sprt: Sprt | None = None
    score: Score = field(default_factory=Score)

    def play(self, pairs: int, processes: int) -> Generator[Pair, None, None]:
        """Gives each pair once it is counted."""
        with contextlib.closing(play_pairs(self.match, pairs, processes)) as played:
            for pair in played:
                self.score.add(pair)
                yield pair
                if self.sprt and (self.verdict or self._has_nothing_new):
                    return

    @property
    def _has_nothing_new(self) -> bool:
        return self.score.repeats_running >= max(_REPEATS_OF_A_DEAD_END, len(self.match.openings))

    @property
    def verdict(self) -> str | None:
        return self.sprt.verdict(self.score.pairs) if self.sprt and self.score.elo() else None

    def forfeits(self) -> list[dict[str, Any]]:
        counts = collections.Counter((each.offender, each.kind) for each in self.score.forfeits)
        details = {(each.offender, each.kind): each.detail for each in reversed(self.score.forfeits)}
        return [
            {"player": self.match.players[place].name, "reason": kind, "games": count, "first": details[place, kind]}
            for (place, kind), count in sorted(counts.items())
        ]

    def remarks(self) -> list[str]:
        """Which games are left out of the Elo, and why."""
        lines = [
            f"{each['player']} forfeited {each['games']} of the games: {each['reason']} ({each['first']}). "
            "Those pairs are left out of the Elo."
            for each in self.forfeits()
        ]
        if self.score.repeated_pairs:
            different = counted(2 * sum(self.score.pairs), "different game")
            lines.append(f"The players repeat themselves: the Elo rests on {different}. Give more openings.")
        return lines

    def as_json(self) -> dict[str, Any]:
        score = self.score
        result: dict[str, Any] = {
            "games": score.games,
            "wins": score.wins,
            "draws": score.draws,
            "losses": score.losses,
            **elo_fields(score.elo()),
            "pairs": score.pairs,
            "repeated_pairs": score.repeated_pairs,
            "openings": self.book.size,
            "skipped": self.book.skipped,
            "forfeits": self.forfeits(),
        }
        if self.sprt:
            result["sprt"] = dataclasses.asdict(self.sprt) | {
                "llr": round(self.sprt.log_likelihood_ratio(score.pairs), 3),
                "bound": round(self.sprt.bound, 3),
                "accepted": self.verdict,
            }
        return result
