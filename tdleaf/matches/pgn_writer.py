"""Games as PGN. A move's comment has its score and depth, in cutechess's form: +0.35/12, or -M6/9 for a mate."""

import datetime
from collections.abc import Mapping, Sequence

import chess
import chess.pgn

from tdleaf.engine.constants import MATE, MATE_BOUND
from tdleaf.search.score_scale import shown_centipawns

_RESULTS = {1: "1-0", 0: "1/2-1/2", -1: "0-1", None: "*"}
_MAX_TAG_CHARACTERS = 240


def _one_line(text: str) -> str:
    return "".join(letter if letter.isprintable() else " " for letter in text[:_MAX_TAG_CHARACTERS])


def pgn_text(
    board: chess.Board,
    result: float | None,
    tags: Mapping[str, str],
    comments: Sequence[str] = (),
    last_comment: str = "",
) -> str:
    """The game that led to `board`. `result` is White's. `comments` are for its last moves, one each."""
    game = chess.pgn.Game.from_board(board)
    game.headers.update(
        {name: _one_line(value) for name, value in tags.items()}, Date=f"{datetime.date.today():%Y.%m.%d}"
    )
    game.headers["Result"] = _RESULTS[None if result is None else int(result)]
    for node, comment in zip(reversed(game.mainline()), reversed(comments), strict=False):
        node.comments = [comment] if comment else []
    if last_comment:
        game.end().comments.append(_one_line(last_comment))
    return game.accept(chess.pgn.StringExporter()) + "\n\n"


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
