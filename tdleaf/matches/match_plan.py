"""From what a user asks of a match to one that can be played. All is checked before the first game."""

from collections.abc import Sequence
from dataclasses import dataclass

from tdleaf.errors import InputError
from tdleaf.matches.games import Pace
from tdleaf.matches.match import Match, check_player
from tdleaf.matches.openings import Book, read_book
from tdleaf.matches.players import PlayerSpec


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
