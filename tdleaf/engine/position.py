"""A position: what attacks what, making a move, and packing into 32 bytes."""

import numpy as np

from tdleaf.engine import constants as c
from tdleaf.engine.bitboards import (
    KING_ATTACKS,
    KNIGHT_ATTACKS,
    LIGHT_SQUARES,
    PAWN_ATTACKS,
    bishop_attacks,
    bit,
    rook_attacks,
    without_lowest,
)
from tdleaf.engine.intrinsics import lowest_square, popcount
from tdleaf.engine.jit import inline, kernel
from tdleaf.engine.moves import colour_of, en_passant_victim, flag, is_promotion, kind_of, new_piece, origin, target
from tdleaf.engine.state import Position, Words

# A bit generator's raw stream is the same in every NumPy version, and so then is the bench node count.
_KEYS = np.random.PCG64(1).random_raw(1024).view(np.int64)
_PIECE_KEYS, _CASTLING_KEYS = _KEYS[:768].reshape(12, 64).copy(), _KEYS[768:784].copy()
_EN_PASSANT_KEYS = np.append(_KEYS[784:848], 0)
_SIDE_KEY = int(_KEYS[848])

# The castling rights that end when a move starts or ends on a square.
_RIGHTS_LOST = np.zeros(64, np.int8)
_RIGHTS_LOST[[0, 4, 7]] = c.WHITE_LONG, c.WHITE_LONG | c.WHITE_SHORT, c.WHITE_SHORT
_RIGHTS_LOST[[56, 60, 63]] = c.BLACK_LONG, c.BLACK_LONG | c.BLACK_SHORT, c.BLACK_SHORT


@inline
def occupancy(p: Position) -> int:
    return p.colours[c.WHITE] | p.colours[c.BLACK]


@inline
def king_square(p: Position, colour: int) -> int:
    return lowest_square(p.kinds[c.KING] & p.colours[colour & 1]) & 63


@inline
def attackers(p: Position, square: int, occupied: int) -> int:
    """The pieces of both colours that attack `square`, were `occupied` the occupied squares."""
    square &= 63
    pawns = PAWN_ATTACKS[c.WHITE, square] & p.colours[c.BLACK] | PAWN_ATTACKS[c.BLACK, square] & p.colours[c.WHITE]
    return (
        pawns & p.kinds[c.PAWN]
        | KNIGHT_ATTACKS[square] & p.kinds[c.KNIGHT]
        | KING_ATTACKS[square] & p.kinds[c.KING]
        | bishop_attacks(square, occupied) & (p.kinds[c.BISHOP] | p.kinds[c.QUEEN])
        | rook_attacks(square, occupied) & (p.kinds[c.ROOK] | p.kinds[c.QUEEN])
    )


@inline
def enemy_attackers(p: Position, square: int, occupied: int) -> int:
    return attackers(p, square, occupied) & p.colours[p.side ^ 1] & occupied


@inline
def _toggle(p: Position, piece: int, square: int) -> None:
    p.kinds[kind_of(piece)] ^= bit(square)
    p.colours[colour_of(piece)] ^= bit(square)
    p.key ^= _PIECE_KEYS[piece & 15, square & 63]


@inline
def _put(p: Position, piece: int, square: int) -> None:
    _toggle(p, piece, square)
    p.board[square] = piece


@inline
def _remove(p: Position, square: int) -> None:
    _toggle(p, p.board[square], square)
    p.board[square] = c.EMPTY


@kernel
def en_passant_is_safe(p: Position, start: int, end: int) -> bool:
    occupied = occupancy(p) ^ bit(start) ^ bit(en_passant_victim(end)) | bit(end)
    return enemy_attackers(p, king_square(p, p.side), occupied) == 0


@inline
def _offer_en_passant(p: Position, square: int) -> None:
    """The square counts only if the capture is legal, as the repetition rule has it."""
    takers = PAWN_ATTACKS[p.side ^ 1, square] & p.kinds[c.PAWN] & p.colours[p.side]
    while takers:
        if en_passant_is_safe(p, lowest_square(takers), square):
            p.en_passant = square
            p.key ^= _EN_PASSANT_KEYS[square]
            return
        takers = without_lowest(takers)


@inline
def pass_turn(p: Position) -> None:
    p.key ^= _SIDE_KEY ^ _EN_PASSANT_KEYS[p.en_passant]
    p.en_passant = c.NO_SQUARE
    p.side ^= 1


@inline
def make_move(p: Position, move: int) -> None:
    """Plays a legal move in place."""
    start, end = origin(move), target(move)
    piece = p.board[start]
    p.halfmoves = 0 if kind_of(piece) == c.PAWN or p.board[end] != c.EMPTY else p.halfmoves + 1
    if p.board[end] != c.EMPTY:
        _remove(p, end)
    _remove(p, start)
    _put(p, new_piece(flag(move), p.side) if is_promotion(move) else piece, end)
    if flag(move) == c.EN_PASSANT:
        _remove(p, en_passant_victim(end))
    elif flag(move) == c.CASTLING:
        _remove(p, start + 3 if end > start else start - 4)
        _put(p, new_piece(c.ROOK, p.side), (start + end) // 2)
    rights = p.castling & ~(_RIGHTS_LOST[start] | _RIGHTS_LOST[end])
    p.key ^= _CASTLING_KEYS[p.castling & 15] ^ _CASTLING_KEYS[rights & 15]
    p.castling = rights
    pass_turn(p)
    if kind_of(piece) == c.PAWN and abs(end - start) == 16:
        _offer_en_passant(p, (start + end) // 2)
    p.checkers = enemy_attackers(p, king_square(p, p.side), occupancy(p))


@inline
def is_noisy(p: Position, move: int) -> bool:
    """A capture or a promotion."""
    return p.board[target(move)] != c.EMPTY or c.KNIGHT <= flag(move) <= c.EN_PASSANT


@inline
def has_pieces(p: Position) -> bool:
    """Whether the side to move has more than king and pawns."""
    return p.colours[p.side] & ~(p.kinds[c.PAWN] | p.kinds[c.KING]) != 0


@inline
def lacks_mating_material(p: Position) -> bool:
    if p.kinds[c.PAWN] | p.kinds[c.ROOK] | p.kinds[c.QUEEN]:
        return False
    bishops = p.kinds[c.BISHOP]
    if p.kinds[c.KNIGHT]:
        return popcount(p.kinds[c.KNIGHT] | bishops) == 1
    return bishops & LIGHT_SQUARES == 0 or bishops & ~LIGHT_SQUARES == 0


@inline
def packed_piece(words: Words, index: int) -> int:
    return words[1 + index // 16] >> 4 * (index % 16) & 15


@kernel
def pack(p: Position, words: Words) -> None:
    squares = occupancy(p)
    words[0], words[1], words[2] = squares, 0, 0
    for index in range(popcount(squares)):
        words[1 + index // 16] |= p.board[lowest_square(squares)] << 4 * (index % 16)
        squares = without_lowest(squares)
    details = p.castling << c.CASTLING_SHIFT | p.en_passant << c.EN_PASSANT_SHIFT
    words[3] = p.side | details | p.halfmoves << c.HALFMOVES_SHIFT


@kernel
def unpack(words: Words, p: Position) -> None:
    for kind in range(c.NO_KIND):
        p.kinds[kind] = 0
    for square in range(64):
        p.board[square] = c.EMPTY
    p.colours[c.WHITE], p.colours[c.BLACK] = 0, 0
    p.side = words[3] & 1
    p.castling = words[3] >> c.CASTLING_SHIFT & 15
    p.halfmoves = words[3] >> c.HALFMOVES_SHIFT
    p.key = _CASTLING_KEYS[p.castling] ^ (_SIDE_KEY if p.side else 0)
    squares = words[0]
    for index in range(popcount(squares)):
        _put(p, packed_piece(words, index), lowest_square(squares))
        squares = without_lowest(squares)
    p.en_passant = c.NO_SQUARE
    passed_square = words[3] >> c.EN_PASSANT_SHIFT & 127
    if passed_square < c.NO_SQUARE:
        _offer_en_passant(p, passed_square)
    p.checkers = enemy_attackers(p, king_square(p, p.side), occupancy(p))
