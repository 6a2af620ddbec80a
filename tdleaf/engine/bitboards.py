"""Sets of squares, and the squares that each piece attacks."""

import itertools
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from tdleaf.engine import constants as c
from tdleaf.engine.intrinsics import shift_right, wrapping_minus, wrapping_times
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

# [square, line]: the other squares of each line through the square.
_LINE_SQUARES = np.stack([_reach([(file, rank), (-file, -rank)], 7) for file, rank in _LINES], axis=1)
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

_FILE_TO_RANK = 0x0204081020408000  # a product with this takes ranks 2 to 7 of the a-file to the top six bits


def _reached_places(unit: int, spacing: int) -> NDArray[np.int64]:
    """[a slider's place on a line of eight, the blockers on its six inner places]: where the slider can go.

    Each place that it reaches is marked by `unit`, shifted by `spacing` bits for each place.
    """
    table = [[0] * 64 for _ in range(8)]
    for start, blockers, step in itertools.product(range(8), range(64), (-1, 1)):
        for place in range(start + step, -1 if step < 0 else 8, step):
            table[start][blockers] |= unit << spacing * place
            if blockers << 1 & 1 << place:
                break
    return np.array(table, np.uint64).view(np.int64)


_FILES_REACHED, _A_FILE_REACHED = _reached_places(FILE_A, spacing=1), _reached_places(1, spacing=8)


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
    """Along a rank or a diagonal. These lines have one square on each file, so a product stacks them onto one rank."""
    squares = _LINE_SQUARES[square & 63, line]
    blockers = shift_right(wrapping_times(occupied & squares, FILE_A << 1), 58)
    return _FILES_REACHED[square & 7, blockers] & squares


@inline
def _slide_along_file(square: int, occupied: int) -> int:
    """The file is moved to the board's edge, where a product turns it into a rank."""
    blockers = shift_right(wrapping_times(occupied >> (square & 7) & FILE_A, _FILE_TO_RANK), 58)
    return _A_FILE_REACHED[square >> 3 & 7, blockers] << (square & 7)


@inline
def bishop_attacks(square: int, occupied: int) -> int:
    return _slide(square, DIAGONAL, occupied) | _slide(square, ANTIDIAGONAL, occupied)


@inline
def rook_attacks(square: int, occupied: int) -> int:
    return _slide(square, RANK, occupied) | _slide_along_file(square, occupied)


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
