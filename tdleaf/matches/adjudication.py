"""Ends a game early when both players' scores agree on its result."""

from collections.abc import Sequence

_WINNING_PLIES = 6
_EARLIEST_DRAW_PLY, _LEVEL_PLIES, _LEVEL_CENTIPAWNS = 68, 16, 10


def adjudicated_result(scores: Sequence[int], winning_margin: int) -> int | None:
    """The result for the player who moved last, or None if the game goes on. Each score is for its own mover."""
    if len(scores) < _WINNING_PLIES:
        return None
    newest_first = reversed(scores[-_WINNING_PLIES:])
    leads = [-score if plies_ago % 2 else score for plies_ago, score in enumerate(newest_first)]
    if min(leads) >= winning_margin:
        return 1
    if max(leads) <= -winning_margin:
        return -1
    if len(scores) >= _EARLIEST_DRAW_PLY and max(map(abs, scores[-_LEVEL_PLIES:])) <= _LEVEL_CENTIPAWNS:
        return 0
    return None
