"""Games as PGN."""

import datetime
from collections.abc import Mapping, Sequence

import chess
import chess.pgn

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
