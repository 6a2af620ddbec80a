"""A whole match: checks what a user asks for before the first game, plays to the end, and says what the games show."""

import collections
import contextlib
import dataclasses
from collections.abc import Generator, Sequence
from dataclasses import dataclass, field
from typing import Any

from tdleaf.errors import InputError
from tdleaf.matches.elo import Elo, Sprt
from tdleaf.matches.match import Match, check_player, play_pairs
from tdleaf.matches.openings import Book, read_book
from tdleaf.matches.players import PlayerSpec
from tdleaf.matches.score import Pair, Score
from tdleaf.search.clock import Pace
from tdleaf.system.console import counted

_REPEATS_OF_A_DEAD_END = 20  # so many repeated pairs running, and an SPRT would learn no more


@dataclass(frozen=True, kw_only=True)
class Conditions:
    openings: str | None = None
    opening_plies: int | None = None
    shuffle_openings: bool = False
    chess960: bool = False
    seed: int = 0
    wants_pgn: bool = False
    winning_margin: int | None = None


def plan_match(
    players: Sequence[PlayerSpec], paces: Sequence[Pace], pairs: int, conditions: Conditions
) -> tuple[Match, Book]:
    """With more than two players, the match is a pattern for those among them."""
    for flag, given in (
        ("openings", conditions.openings),
        ("pgn", conditions.wants_pgn),
        ("chess960", conditions.chess960),
        ("adjudicate_at", conditions.winning_margin),
    ):
        if given:
            players[0].kind.require_chess(f"--{flag}")
    book = Book()
    if conditions.openings is not None:
        shuffle_seed = conditions.seed if conditions.shuffle_openings else None
        book = read_book(conditions.openings, pairs, conditions.opening_plies, shuffle_seed)
    elif conditions.opening_plies is not None or conditions.shuffle_openings:
        raise InputError("--opening_plies and --shuffle_openings are for a file of openings. Give --openings.")
    has_chess960 = conditions.chess960 or any(opening.chess960 for opening in book.openings)
    for player, pace in zip(players, paces, strict=True):
        check_player(player, pace, has_chess960)
    match = Match(
        players=players,
        paces=paces,
        openings=book.openings,
        chess960=conditions.chess960,
        seed=conditions.seed,
        wants_pgn=conditions.wants_pgn,
        winning_margin=conditions.winning_margin,
    )
    return match, book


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
