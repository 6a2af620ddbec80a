"""Sets of squares, and the squares that each piece attacks."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from tdleaf.engine import constants as c
from tdleaf.engine.intrinsics import leading_zeros, shift_right, wrapping_minus
from tdleaf.engine.jit import inline


def _signed(bits: int) -> int:
    return bits - (1 << 64) if bits >> 63 else bits


def _reach(steps: Iterable[tuple[int, int]], distance: int) -> NDArray[np.int64]:
    """For each square, the squares up to `distance` (file, rank) steps away."""
    table = [0] * 64
    for file_step, rank_step in steps:
        for square in range(64):
            for count in range(1, distance + 1):
                file, rank = square % 8 + count * file_step, square // 8 + count * rank_step
                if 0 <= file < 8 and 0 <= rank < 8:
                    table[square] |= 1 << (8 * rank + file)
    return np.array([_signed(bits) for bits in table], np.int64)


_LINES = [(1, 0), (0, 1), (1, 1), (-1, 1)]
RANK, FILE, DIAGONAL, ANTIDIAGONAL = range(4)
_ALL_WAYS = _LINES + [(-file, -rank) for file, rank in _LINES]

# [square, line]: the part of the line below the square, and the part above.
_BELOW = np.stack([_reach([(-file, -rank)], 7) for file, rank in _LINES], axis=1)
_ABOVE = np.stack([_reach([step], 7) for step in _LINES], axis=1)
QUEEN_RAYS = _reach(_ALL_WAYS, 7)
KING_ATTACKS = _reach(_ALL_WAYS, 1)
KNIGHT_ATTACKS = _reach([(f, r) for f in (-2, -1, 1, 2) for r in (-2, -1, 1, 2) if abs(f) != abs(r)], 1)
PAWN_ATTACKS = np.stack([_reach([(-1, rank), (1, rank)], 1) for rank in (1, -1)])

FILE_A, FILE_H = 0x0101010101010101, _signed(0x8080808080808080)
LAST_RANKS = _signed(0xFF000000000000FF)
RANK_3, RANK_6 = 0xFF << 16, 0xFF << 40
LIGHT_SQUARES = 0x55AA55AA55AA55AA
_FILES, _RANKS = np.arange(64) % 8, np.arange(64) // 8
DISTANCE = np.maximum(abs(_FILES[:, None] - _FILES), abs(_RANKS[:, None] - _RANKS)).astype(np.int8)  # in king moves
FROM_CENTRE = (abs(_FILES - 3.5) + abs(_RANKS - 3.5) - 1).astype(np.int8)


@inline
def bit(square: int) -> int:
    return 1 << square


@inline
def without_lowest(squares: int) -> int:
    return squares & wrapping_minus(squares, 1)


@inline
def back_rank(side: int) -> int:
    return 0xFF << 56 * side


@inline
def span(one: int, other: int) -> int:
    """Two squares of a rank, and those between them."""
    return wrapping_minus(2 << max(one, other), bit(min(one, other)))


@inline
def _slide(square: int, line: int, occupied: int) -> int:
    """Subtracting the nearest blocker below from the blockers above flips just the squares between them."""
    below, above = _BELOW[square & 63, line], _ABOVE[square & 63, line]
    nearest_below = shift_right(bit(63), leading_zeros(below & occupied | 1))
    blockers = above & occupied
    return (below | above) & (blockers ^ wrapping_minus(blockers, nearest_below))


@inline
def bishop_attacks(square: int, occupied: int) -> int:
    return _slide(square, DIAGONAL, occupied) | _slide(square, ANTIDIAGONAL, occupied)


@inline
def rook_attacks(square: int, occupied: int) -> int:
    return _slide(square, RANK, occupied) | _slide(square, FILE, occupied)


@inline
def ahead(squares: int, side: int, ranks: int) -> int:
    return squares << 8 * ranks if side == c.WHITE else shift_right(squares, 8 * ranks)


@inline
def beside(squares: int) -> int:
    return (squares & ~FILE_H) << 1 | shift_right(squares & ~FILE_A, 1)


@inline
def piece_attacks(kind: int, square: int, occupied: int) -> int:
    if kind == c.KNIGHT:
        return KNIGHT_ATTACKS[square & 63]
    straight = 0 if kind == c.BISHOP else rook_attacks(square, occupied)
    return straight | (0 if kind == c.ROOK else bishop_attacks(square, occupied))
