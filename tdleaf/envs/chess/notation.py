"""Chess moves as people write them."""

import re
from typing import Any

import chess

from tdleaf.errors import InputError

_SPELLINGS = str.maketrans(
    dict(zip("♔♕♖♗♘♚♛♜♝♞", "KQRBN" * 2, strict=True)) | dict.fromkeys("–—‑−", "-") | {"×": "x", "♙": "", "♟": ""}
)
_GERMAN_PIECES = str.maketrans("DTLS", "QRBN")
_OLD_PROMOTION = re.compile(r"(?<=[18])[(/]([QRBN])\)?")  # b8(Q) and b8/Q
_CAPTURE_SIGNS = re.compile(r"(?<=\w)[:Xх](?=[a-h])")  # the last is Cyrillic
_NULL_MOVES = ("--", "Z0", "0000", "@@@@", "null")
_SIGNS_BEHIND = re.compile(r"(?<=[1-8QRBNOo0])(?:e\.p\.)?[\W_]+$")  # of check, and annotators' verdicts


class IllegalMove(InputError):
    """`reason` is the message without the position, for a person who has the board in view."""

    def __init__(self, reason: str, board: chess.Board) -> None:
        super().__init__(f"{reason} in {board.fen()}")
        self.reason = reason


def is_annotation(word: str) -> bool:
    """A sign that stands apart from its move, such as +/=, N for a novelty or D for a diagram."""
    return word not in _NULL_MOVES and (word in ("N", "TN", "D", "RR", "e.p.") or not re.search(r"[A-Za-z0-9]", word))


def parse_move(board: chess.Board, text: str, null: bool = False) -> chess.Move:
    """A legal move in SAN or UCI, or with `null` a pass."""
    english = text.translate(_SPELLINGS).translate(_GERMAN_PIECES)
    plain = _SIGNS_BEHIND.sub("", _OLD_PROMOTION.sub(r"=\1", english))
    plain = _CAPTURE_SIGNS.sub("x", plain)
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
            raise IllegalMove(f"the move {text!r} is ambiguous", board) from error
        except ValueError:
            pass
    raise IllegalMove(f"{text[:40]!r} is not a legal move", board)


def move_text(state: Any, move: Any) -> str:
    """A move of any game as people read it."""
    if hasattr(state, "action_to_string"):  # OpenSpiel's moves are numbers
        return state.action_to_string(state.current_player(), move)
    return state.san(move) if isinstance(state, chess.Board) else str(move)
