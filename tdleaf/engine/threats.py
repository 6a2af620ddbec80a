"""What the waiting side attacks. A search that tries few quiet moves must try the escapes first."""

from tdleaf.engine import constants as c
from tdleaf.engine.bitboards import KING_ATTACKS, ahead, beside, bit, piece_attacks, without_lowest
from tdleaf.engine.intrinsics import lowest_square
from tdleaf.engine.jit import inline, kernel
from tdleaf.engine.moves import kind_of, origin, target
from tdleaf.engine.position import attackers, king_square, occupancy
from tdleaf.engine.state import Frame, Position


@inline
def _attacks(p: Position, kind: int, side: int) -> int:
    pieces, attacked = p.kinds[kind] & p.colours[side], 0
    while pieces:
        attacked |= piece_attacks(kind, lowest_square(pieces), occupancy(p))
        pieces = without_lowest(pieces)
    return attacked


@kernel
def note_threats(frame: Frame) -> None:
    """Fills `attacked`, and for each kind of piece `unsafe`: the squares that a lesser one attacks."""
    p = frame.position
    enemy = p.side ^ 1
    by_pawns = beside(ahead(p.kinds[c.PAWN] & p.colours[enemy], enemy, 1))
    by_minors = by_pawns | _attacks(p, c.KNIGHT, enemy) | _attacks(p, c.BISHOP, enemy)
    by_rooks = by_minors | _attacks(p, c.ROOK, enemy)
    frame.unsafe[c.KNIGHT], frame.unsafe[c.BISHOP] = by_pawns, by_pawns
    frame.unsafe[c.ROOK], frame.unsafe[c.QUEEN] = by_minors, by_rooks
    frame.attacked = by_rooks | _attacks(p, c.QUEEN, enemy) | KING_ATTACKS[king_square(p, enemy)]


@inline
def endangered(frame: Frame) -> int:
    """The mover's pieces that a lesser one attacks, or that are attacked and unguarded."""
    p = frame.position
    pieces, found = frame.attacked & p.colours[p.side] & ~(p.kinds[c.PAWN] | p.kinds[c.KING]), 0
    while pieces:
        square = lowest_square(pieces)
        by_lesser = frame.unsafe[kind_of(p.board[square])] & bit(square)
        if by_lesser or not attackers(p, square, occupancy(p)) & p.colours[p.side]:
            found |= bit(square)
        pieces = without_lowest(pieces)
    return found


@inline
def safety_gain(frame: Frame, move: int, in_danger: int) -> int:
    """Positive if `move` rescues one of the pieces `in_danger`, negative if it walks into an attack."""
    kind = kind_of(frame.position.board[origin(move)])
    if frame.unsafe[kind] & bit(target(move)):
        return -1
    if not in_danger & bit(origin(move)):
        return 0
    return 1 if frame.attacked & bit(target(move)) else 2 + (kind >= c.ROOK) + (kind == c.QUEEN)


@inline
def exposure(frame: Frame, move: int) -> int:
    """From 0 to 3: whether the move's two squares are attacked."""
    return 2 * (frame.attacked >> origin(move) & 1) + (frame.attacked >> target(move) & 1)
