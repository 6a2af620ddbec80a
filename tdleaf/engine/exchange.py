"""Static exchange evaluation: what a series of captures on one square wins."""

import numpy as np

from tdleaf.engine import constants as c
from tdleaf.engine.bitboards import bishop_attacks, bit, rook_attacks
from tdleaf.engine.intrinsics import lowest_square
from tdleaf.engine.jit import inline, kernel
from tdleaf.engine.moves import flag, kind_of, origin, target
from tdleaf.engine.position import attackers, occupancy
from tdleaf.engine.state import Position

PIECE_VALUES = np.array([100, 320, 320, 500, 950, 0, 0, 0], np.int64)


@inline
def victim(p: Position, move: int) -> int:
    """The kind of piece that a capture or promotion takes, or NO_KIND."""
    return c.PAWN if flag(move) == c.EN_PASSANT else kind_of(p.board[target(move)])


@kernel
def exchange_gains(p: Position, move: int, threshold: int) -> bool:
    """Whether `move` wins at least `threshold` when each side recaptures with its cheapest piece or stops."""
    if flag(move) != c.PLAIN:  # rare, and seldom a loss
        return threshold <= 0
    square = target(move)
    balance = PIECE_VALUES[victim(p, move)] - threshold
    if balance < 0:
        return False
    balance -= PIECE_VALUES[kind_of(p.board[origin(move)])]
    if balance >= 0:
        return True
    occupied = occupancy(p) ^ bit(origin(move))
    pending = attackers(p, square, occupied) & occupied
    side = p.side ^ 1  # who must capture next, or else lose the exchange
    while pending & p.colours[side]:
        kind = c.PAWN
        while not pending & p.colours[side] & p.kinds[kind]:
            kind += 1
        if kind == c.KING and pending & p.colours[side ^ 1]:
            break
        occupied ^= bit(lowest_square(pending & p.colours[side] & p.kinds[kind]))
        side ^= 1
        balance = -balance - 1 - PIECE_VALUES[kind]
        if balance >= 0:
            break
        pending |= bishop_attacks(square, occupied) & (p.kinds[c.BISHOP] | p.kinds[c.QUEEN])
        pending |= rook_attacks(square, occupied) & (p.kinds[c.ROOK] | p.kinds[c.QUEEN])
        pending &= occupied
    return side != p.side
