"""Chess moves as people write them, and games as PGN."""

import datetime
import os
import re
from collections.abc import Mapping
from typing import Any, TextIO

import chess
import chess.pgn

from tdleaf.errors import InputError

_SPELLINGS = str.maketrans(
    dict(zip("♔♕♖♗♘♚♛♜♝♞", "KQRBN" * 2, strict=True)) | dict.fromkeys("–—‑−", "-") | {"×": "x", "♙": "", "♟": ""}
)
_NULL_MOVES = ("--", "Z0", "0000", "@@@@", "null")
_RESULTS = {1: "1-0", 0: "1/2-1/2", -1: "0-1", None: "*"}


def parse_move(board: chess.Board, text: str, null: bool = False) -> chess.Move:
    """A legal move in SAN or UCI, or with `null` a pass."""
    plain = (text if text.isascii() else text.translate(_SPELLINGS)).rstrip("!?+#").removesuffix("e.p.")
    if plain in _NULL_MOVES:
        if null and not board.is_check():
            return chess.Move.null()
    else:
        castling = re.fullmatch(r"[oO0](-?[oO0]){1,2}", plain)
        try:
            if re.fullmatch(r"([a-h][1-8]){2}[qrbnQRBN]?", plain):
                move = board.parse_uci(plain.lower())
                return board.parse_san(board.san(move)) if board.is_castling(move) else move  # also e1h1
            return board.parse_san("-".join("O" * len(plain.replace("-", ""))) if castling else plain)
        except chess.AmbiguousMoveError as error:
            raise InputError(f"the move {text!r} is ambiguous in {board.fen()}") from error
        except ValueError:
            pass
    raise InputError(f"{text[:40]!r} is not a legal move in {board.fen()}")


def move_text(state: Any, move: Any) -> str:
    """A move of any game as people read it."""
    return state.san(move) if isinstance(state, chess.Board) else str(move)


def pgn_text(board: chess.Board, result: float | None, headers: Mapping[str, str], comment: str = "") -> str:
    """The game that led to `board`. `result` is White's."""
    game = chess.pgn.Game.from_board(board)
    tags = dict(game.headers) | {"Date": f"{datetime.date.today():%Y.%m.%d}", **headers}
    tags["Result"] = game.headers["Result"] = _RESULTS[result if result is None else int(result)]
    moves = game.accept(chess.pgn.StringExporter(headers=False))
    if comment:
        moves = f"{moves.removesuffix(tags['Result']).rstrip()}\n{{{re.sub('[{}]', '', comment)}}} {tags['Result']}"
    return "".join(f'[{name} "{_quoted(value)}"]\n' for name, value in tags.items()) + f"\n{moves.lstrip()}\n\n"


def _quoted(value: str) -> str:
    one_line = "".join(letter if letter.isprintable() else " " for letter in value[:240])
    return one_line.replace("\\", "\\\\").replace('"', '\\"')


def open_pgn(path: str) -> TextIO:
    """For adding games, so that those already in the file are kept."""
    try:
        return open(os.path.expanduser(path), "a", encoding="utf-8")
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Give --pgn another path.") from error
