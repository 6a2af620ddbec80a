"""Random chess set-ups. Ordinary games seldom show uneven material or simple endings, so some starts do."""

import chess
import numpy as np

from tdleaf.engine import constants as c
from tdleaf.engine.memory import Array
from tdleaf.envs.chess.codec import pack, pack_pieces, piece_codes

STANDARD = pack(chess.Board())
_BACK_RANK = [c.ROOK, c.KNIGHT, c.BISHOP, c.QUEEN, c.KING, c.BISHOP, c.KNIGHT, c.ROOK]
_ENDING_KINDS = [c.PAWN] * 6 + [c.KNIGHT, c.BISHOP, c.ROOK, c.ROOK, c.QUEEN]


def _army(back_rank: list[int], colour: int) -> dict[int, int]:
    return {square ^ 56 * colour: 2 * kind + colour for square, kind in enumerate([*back_rank, *[c.PAWN] * 8])}


def _shuffled(generator: np.random.Generator) -> Array:
    """Double Chess960: each side has a back rank of its own, and may castle."""
    white, black = (chess.Board.from_chess960_pos(number) for number in generator.integers(960, size=2).tolist())
    pieces = {square: piece for square, piece in piece_codes(white).items() if piece % 2 == c.WHITE}
    pieces |= {square: piece for square, piece in piece_codes(black).items() if piece % 2 == c.BLACK}
    return pack_pieces(pieces, c.WHITE, white.rooks & chess.BB_RANK_1 | black.rooks & chess.BB_RANK_8)


def _at_odds(generator: np.random.Generator) -> Array:
    """Each side lacks a few pieces, not the same ones."""
    pieces: dict[int, int] = {}
    missing = int(generator.integers(1, 5))
    for colour in (c.WHITE, c.BLACK):
        army = _army(_BACK_RANK, colour)
        others = [square for square, piece in army.items() if piece // 2 != c.KING]
        gone = generator.permutation(others)[: missing + generator.integers(2)].tolist()
        pieces |= {square: piece for square, piece in army.items() if square not in gone}
    return pack_pieces(pieces, c.WHITE, chess.BB_CORNERS & sum(1 << square for square in pieces))


def _ending(generator: np.random.Generator) -> Array:
    """Kings and a few pieces anywhere, most of them in equal pairs. A king may be en prise."""
    pairs = generator.choice(_ENDING_KINDS, generator.integers(5)).tolist()
    odd = generator.choice(_ENDING_KINDS, generator.integers(1, 4)).tolist()
    codes = [2 * kind + colour for kind in [c.KING, *pairs] for colour in (c.WHITE, c.BLACK)]
    codes += [2 * kind + int(generator.integers(2)) for kind in odd]
    free, pieces = generator.permutation(64).tolist(), {}
    for piece in codes:
        square = next(square for square in free if piece // 2 != c.PAWN or chess.A2 <= square <= chess.H7)
        free.remove(square)
        pieces[square] = piece
    return pack_pieces(pieces, int(generator.integers(2)))


def random_setup(generator: np.random.Generator, varied_share: float, plies: int) -> tuple[Array, int]:
    """A packed position, and the number of random moves to play from it."""
    plies += int(generator.integers(2)) if plies else 0
    if generator.random() >= varied_share:
        return STANDARD, plies
    setup = (_shuffled, _at_odds, _ending)[generator.integers(3)]
    return setup(generator), 0 if setup is _ending else plies // 2
