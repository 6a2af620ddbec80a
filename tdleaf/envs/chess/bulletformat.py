"""Positions in bulletformat, the 32-byte records that the bullet trainer reads. Each is from the mover's side."""

import numpy as np

from tdleaf.engine import constants as c
from tdleaf.engine.memory import Array

BOARD = np.dtype(
    [
        ("occupied", "u1", 8),
        ("pieces", "u1", 16),  # four bits each, in the order of the squares: the kind, plus 8 for the other side
        ("score", "<i2"),
        ("result", "u1"),  # 0, 1 or 2, for a loss, a draw or a win
        ("king", "u1"),
        ("other_king", "u1"),  # from that king's own end of the board
        ("unused", "u1", 3),
    ]
)
_OTHER_SIDE, _NO_PIECE = 8, 16


def _squares(packed: Array) -> Array:
    """[positions, 64]: bulletformat's code of the piece on each square, with the mover at the bottom."""
    data, mover = np.ascontiguousarray(packed).view(np.uint8), packed[:, -1:] & 1
    occupied = np.unpackbits(data[:, :8], axis=1, bitorder="little").astype(bool)
    pieces = np.stack([data[:, 8:24] & 15, data[:, 8:24] >> 4], axis=2).reshape(-1, c.MAX_PIECES)
    pieces = np.take_along_axis(pieces, np.cumsum(occupied, axis=1) - 1, axis=1)
    codes = np.where(occupied, pieces // 2 + _OTHER_SIDE * (pieces % 2 != mover), _NO_PIECE)
    return np.take_along_axis(codes, np.arange(64) ^ 56 * mover, axis=1)


def bullet_boards(packed: Array, scores: Array, results: Array) -> Array:
    """`scores` and `results` are for the side to move. A result is -1, 0 or 1."""
    squares, boards = _squares(packed), np.zeros(len(packed), BOARD)
    occupied_first = np.argsort(squares == _NO_PIECE, axis=1, kind="stable")[:, : c.MAX_PIECES]
    pieces = np.take_along_axis(squares, occupied_first, axis=1) % _NO_PIECE
    boards["occupied"] = np.packbits(squares != _NO_PIECE, axis=1, bitorder="little")
    boards["pieces"] = pieces[:, 0::2] | pieces[:, 1::2] << 4
    boards["score"] = scores
    boards["result"] = results + 1
    boards["king"] = (squares == c.KING).argmax(axis=1)
    boards["other_king"] = (squares == c.KING + _OTHER_SIDE).argmax(axis=1) ^ 56
    return boards
