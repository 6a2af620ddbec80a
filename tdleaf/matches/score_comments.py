"""Each move's score and depth as a PGN comment, in cutechess's form: +0.35/12, or -M6/9 for a mate in 6 plies."""

from collections.abc import Sequence

import chess

from tdleaf.engine.constants import MATE, MATE_BOUND
from tdleaf.search.score_scale import shown_centipawns


def _comment(board: chess.Board, score: int | None, depth: int, pawn: float | None) -> str:
    if score is None:
        return ""
    if abs(score) >= MATE_BOUND:
        return f"{'+' if score > 0 else '-'}M{MATE - abs(score)}/{depth}"
    return f"{shown_centipawns(score, board, pawn) / 100:+.2f}/{depth}"


def play_with_comments(
    board: chess.Board,
    moves: Sequence[chess.Move],
    scores: Sequence[int | None],
    depths: Sequence[int],
    pawns: Sequence[float | None],
) -> list[str]:
    """Makes the moves on `board`. Scores are the mover's, or None where the mover gave none.

    `pawns` has White's and Black's `pawn_centipawns`, or None for an outside engine, whose scores stand as they are.
    """
    comments = []
    for move, score, depth in zip(moves, scores, depths, strict=True):
        comments.append(_comment(board, score, depth, pawns[0 if board.turn == chess.WHITE else 1]))
        board.push(move)
    return comments
