"""From what a user asks of a match to one that can be played. All is checked before the first game."""

from collections.abc import Sequence
from dataclasses import dataclass

from tdleaf.errors import InputError
from tdleaf.matches.games import Pace
from tdleaf.matches.match import Match, check_player
from tdleaf.matches.openings import Book, read_book
from tdleaf.matches.players import PlayerSpec
from tdleaf.search.searcher import Limit


@dataclass(frozen=True, kw_only=True)
class Conditions:
    openings: str | None = None
    opening_plies: int | None = None
    shuffle_openings: bool = False
    chess960: bool = False
    seed: int = 0
    wants_pgn: bool = False


def default_pace(player: PlayerSpec) -> Limit:
    return Limit(nodes=10_000) if player.is_chess else Limit(depth=2)


def plan_match(
    players: Sequence[PlayerSpec], paces: Sequence[Pace], pairs: int, conditions: Conditions
) -> tuple[Match, Book]:
    """With more than two players, the match is a pattern for those among them."""
    if not players[0].is_chess and (conditions.openings or conditions.wants_pgn or conditions.chess960):
        raise InputError(f"--openings, --pgn and --chess960 are for chess, not {players[0].game}. Leave them out.")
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
    )
    return match, book
