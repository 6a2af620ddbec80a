"""Ends a game early when both players' scores agree on its result."""

from collections.abc import Sequence

_WINNING_PLIES = 6
_EARLIEST_DRAW_PLY, _LEVEL_PLIES, _LEVEL_CENTIPAWNS = 68, 16, 10


def adjudicated_result(all_scores: Sequence[int | None], winning_margin: int) -> int | None:
    """The result for the player who moved last, or None if the game goes on.

    Each score is for its own mover, in the centipawns that the PGN shows. Nothing is judged across a missing score.
    """
    scores: list[int] = []
    for score in all_scores[-_LEVEL_PLIES:]:
        scores = [] if score is None else [*scores, score]
    if len(scores) < _WINNING_PLIES:
        return None
    newest_first = reversed(scores[-_WINNING_PLIES:])
    leads = [-score if plies_ago % 2 else score for plies_ago, score in enumerate(newest_first)]
    if min(leads) >= winning_margin:
        return 1
    if max(leads) <= -winning_margin:
        return -1
    is_level = len(scores) == _LEVEL_PLIES and max(map(abs, scores)) <= _LEVEL_CENTIPAWNS
    if is_level and len(all_scores) >= _EARLIEST_DRAW_PLY:
        return 0
    return None
