"""Random chess set-ups. Ordinary games seldom show uneven material or simple endings, so some starts do."""

import random

import chess

from tdleaf.engine import constants as c
from tdleaf.engine.memory import Array
from tdleaf.envs.chess.codec import pack, pack_pieces

STANDARD = pack(chess.Board())
_BACK_RANK = [c.ROOK, c.KNIGHT, c.BISHOP, c.QUEEN, c.KING, c.BISHOP, c.KNIGHT, c.ROOK]
_ENDING_KINDS = [c.PAWN] * 6 + [c.KNIGHT, c.BISHOP, c.ROOK, c.ROOK, c.QUEEN]


def _army(back_rank: list[int], colour: int) -> dict[int, int]:
    return {square ^ 56 * colour: 2 * kind + colour for square, kind in enumerate([*back_rank, *[c.PAWN] * 8])}


def _shuffled_army(generator: random.Random, colour: int) -> dict[int, int]:
    """As Chess960 has it: the bishops on both colours, and the king between the rooks."""
    back_rank = [c.ROOK, c.KING, c.ROOK]
    for kind in (c.QUEEN, c.KNIGHT, c.KNIGHT):
        back_rank.insert(generator.randint(0, len(back_rank)), kind)
    for file in sorted([generator.randrange(0, 8, 2), generator.randrange(1, 8, 2)]):
        back_rank.insert(file, c.BISHOP)
    return _army(back_rank, colour)


def _shuffled(generator: random.Random) -> Array:
    """Double Chess960: each side has a back rank of its own, and may castle."""
    pieces = _shuffled_army(generator, c.WHITE) | _shuffled_army(generator, c.BLACK)
    return pack_pieces(pieces, c.WHITE, sum(1 << square for square, piece in pieces.items() if piece // 2 == c.ROOK))


def _at_odds(generator: random.Random) -> Array:
    """Each side lacks a few pieces, not the same ones."""
    pieces: dict[int, int] = {}
    missing = generator.randint(1, 4)
    for colour in (c.WHITE, c.BLACK):
        army = _army(_BACK_RANK, colour)
        others = [square for square, piece in army.items() if piece // 2 != c.KING]
        gone = generator.sample(others, missing + generator.randrange(2))
        pieces |= {square: piece for square, piece in army.items() if square not in gone}
    return pack_pieces(pieces, c.WHITE, chess.BB_CORNERS & sum(1 << square for square in pieces))


def _ending(generator: random.Random) -> Array:
    """Kings and a few pieces anywhere, most of them in equal pairs. A king may be en prise."""
    pairs = generator.choices(_ENDING_KINDS, k=generator.randrange(5))
    odd = generator.choices(_ENDING_KINDS, k=generator.randint(1, 3))
    codes = [2 * kind + colour for kind in [c.KING, *pairs] for colour in (c.WHITE, c.BLACK)]
    codes += [2 * kind + generator.randrange(2) for kind in odd]
    pieces: dict[int, int] = {}
    while codes:
        square = generator.randint(chess.A2, chess.H7) if codes[-1] // 2 == c.PAWN else generator.randrange(64)
        if square not in pieces:
            pieces[square] = codes.pop()
    return pack_pieces(pieces, generator.randrange(2))


def random_setup(generator: random.Random, varied_share: float, plies: int) -> tuple[Array, int]:
    """A packed position, and the number of random moves to play from it."""
    plies += generator.randrange(2) if plies else 0
    if generator.random() >= varied_share:
        return STANDARD, plies
    setup = generator.choice((_shuffled, _at_odds, _ending))
    return setup(generator), 0 if setup is _ending else plies // 2
