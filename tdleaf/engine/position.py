"""A position: what attacks what, making a move, and packing into 32 bytes."""

import numpy as np

from tdleaf.engine import constants as c
from tdleaf.engine.bitboards import (
    KING_ATTACKS,
    KNIGHT_ATTACKS,
    LIGHT_SQUARES,
    PAWN_ATTACKS,
    back_rank,
    bishop_attacks,
    bit,
    rook_attacks,
    without_lowest,
)
from tdleaf.engine.intrinsics import lowest_square, popcount, shift_right
from tdleaf.engine.jit import inline, kernel
from tdleaf.engine.moves import colour_of, en_passant_victim, flag, is_promotion, kind_of, new_piece, origin, target
from tdleaf.engine.state import Position, Words

# A bit generator's raw stream is the same in every NumPy version, and so then is the bench node count.
_KEYS = np.random.PCG64(1).random_raw(1024).view(np.int64)
PIECE_KEYS = _KEYS[:768].reshape(12, 64).copy()
_SQUARE_KEYS = np.append(_KEYS[784:848], 0)  # of an en passant square, or of a rook that may castle
SIDE_KEY = int(_KEYS[848])
_C_FILE, _D_FILE, _F_FILE, _G_FILE = 2, 3, 5, 6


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
    p.key ^= PIECE_KEYS[piece & 15, square & 63]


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
            p.key ^= _SQUARE_KEYS[square]
            return
        takers = without_lowest(takers)


@inline
def pass_turn(p: Position) -> None:
    p.key ^= SIDE_KEY ^ _SQUARE_KEYS[p.en_passant]
    p.en_passant = c.NO_SQUARE
    p.side ^= 1


@inline
def castled_king(king: int, rook: int) -> int:
    return king & 56 | (_G_FILE if rook > king else _C_FILE)


@inline
def castled_rook(king: int, rook: int) -> int:
    return king & 56 | (_F_FILE if rook > king else _D_FILE)


@inline
def _toggle_castling(p: Position, rooks: int) -> None:
    p.castling ^= rooks
    while rooks:
        p.key ^= _SQUARE_KEYS[lowest_square(rooks)]
        rooks = without_lowest(rooks)


@inline
def make_move(p: Position, move: int) -> None:
    """Plays a legal move in place."""
    start, end = origin(move), target(move)
    piece = p.board[start]
    p.halfmoves = 0 if kind_of(piece) == c.PAWN or is_noisy(p, move) else p.halfmoves + 1
    if p.board[end] != c.EMPTY:
        _remove(p, end)
    _remove(p, start)
    if flag(move) == c.CASTLING:
        _put(p, piece, castled_king(start, end))
        _put(p, new_piece(c.ROOK, p.side), castled_rook(start, end))
    else:
        _put(p, new_piece(flag(move), p.side) if is_promotion(move) else piece, end)
    if flag(move) == c.EN_PASSANT:
        _remove(p, en_passant_victim(end))
    if p.castling:
        disturbed = back_rank(p.side) if kind_of(piece) == c.KING else bit(start)
        _toggle_castling(p, p.castling & (disturbed | bit(end)))
    pass_turn(p)
    if kind_of(piece) == c.PAWN and abs(end - start) == 16:
        _offer_en_passant(p, (start + end) // 2)
    p.checkers = enemy_attackers(p, king_square(p, p.side), occupancy(p))


@inline
def is_capture(p: Position, move: int) -> bool:
    return p.colours[p.side ^ 1] & bit(target(move)) != 0 or flag(move) == c.EN_PASSANT


@inline
def is_noisy(p: Position, move: int) -> bool:
    """A capture or a promotion."""
    return p.board[target(move)] != c.EMPTY if flag(move) == c.PLAIN else flag(move) != c.CASTLING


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
    rook_files = p.castling & 0xFF | shift_right(p.castling, 56) << 8
    details = rook_files << c.CASTLING_SHIFT | p.en_passant << c.EN_PASSANT_SHIFT
    words[3] = p.side | details | p.halfmoves << c.HALFMOVES_SHIFT


@kernel
def unpack(words: Words, p: Position) -> None:
    for kind in range(c.NO_KIND):
        p.kinds[kind] = 0
    for square in range(64):
        p.board[square] = c.EMPTY
    p.colours[c.WHITE], p.colours[c.BLACK] = 0, 0
    p.side = words[3] & 1
    p.halfmoves = words[3] >> c.HALFMOVES_SHIFT & 0xFFFF
    p.key = SIDE_KEY if p.side else 0
    p.castling = 0
    rook_files = words[3] >> c.CASTLING_SHIFT
    _toggle_castling(p, rook_files & 0xFF | rook_files >> 8 << 56)
    squares = words[0]
    for index in range(popcount(squares)):
        _put(p, packed_piece(words, index), lowest_square(squares))
        squares = without_lowest(squares)
    p.en_passant = c.NO_SQUARE
    passed_square = words[3] >> c.EN_PASSANT_SHIFT & 127
    if passed_square < c.NO_SQUARE:
        _offer_en_passant(p, passed_square)
    p.checkers = enemy_attackers(p, king_square(p, p.side), occupancy(p))
