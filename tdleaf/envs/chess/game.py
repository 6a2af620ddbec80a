"""Chess as a `Game`, on python-chess. Training and play use the compiled engine; this is its reference."""

import chess
import numpy as np

from tdleaf.engine.constants import FEATURES, MAX_PIECES
from tdleaf.engine.memory import Array
from tdleaf.nn.architecture import CENTIPAWNS_PER_LOGIT

PIECE_CENTIPAWNS = (100, 300, 300, 500, 900, 0)
KINGSIDE = chess.BB_FILE_E | chess.BB_FILE_F | chess.BB_FILE_G | chess.BB_FILE_H


def material_logits() -> Array:
    """The linear weights that count material."""
    own_and_enemy = np.outer(PIECE_CENTIPAWNS, (1, -1)).ravel()
    return np.repeat(own_and_enemy, 64) / CENTIPAWNS_PER_LOGIT


def material_lead(board: chess.Board) -> int:
    """In centipawns, for the side to move."""
    pieces = board.piece_map().values()
    return sum(PIECE_CENTIPAWNS[piece.piece_type - 1] * (1 if piece.color == board.turn else -1) for piece in pieces)


def ending(board: chess.Board) -> str | None:
    """Why the game is over, or None. Draws that a player could claim are taken at once."""
    if not any(board.generate_legal_moves()):
        return "checkmate" if board.is_check() else "stalemate"
    if board.is_insufficient_material():
        return "insufficient material"
    if board.halfmove_clock >= 100:
        return "fifty moves"
    return "repetition" if board.halfmove_clock >= 8 and board.is_repetition(3) else None


class Chess:
    feature_count = FEATURES
    max_active = MAX_PIECES

    def start(self) -> chess.Board:
        return chess.Board()

    def player(self, state: chess.Board) -> int:
        return int(state.turn == chess.BLACK)

    def moves(self, state: chess.Board) -> list[chess.Move]:
        return list(state.legal_moves)

    def play(self, state: chess.Board, move: chess.Move) -> chess.Board:
        after = state.copy()
        after.push(move)
        return after

    def result(self, state: chess.Board) -> float | None:
        reason = ending(state)
        if reason == "checkmate":
            return -1 if state.turn == chess.WHITE else 1
        return None if reason is None else 0

    def features(self, state: chess.Board, player: int) -> list[int]:
        """A piece on a square, seen from `player`'s end and mirrored so that its king is on files a to d."""
        colour = player == 0
        kingside = state.kings & state.occupied_co[colour] & KINGSIDE
        orientation = (0 if colour == chess.WHITE else chess.A8) ^ (chess.H1 if kingside else 0)
        return [
            64 * (2 * (piece.piece_type - 1) + (piece.color != colour)) + (square ^ orientation)
            for square, piece in state.piece_map().items()
        ]
