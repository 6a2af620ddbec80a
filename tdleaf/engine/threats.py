"""What the waiting side attacks. A search that tries few quiet moves must try the escapes first."""

from tdleaf.engine import constants as c
from tdleaf.engine.bitboards import (
    KING_ATTACKS,
    KNIGHT_ATTACKS,
    PAWN_ATTACKS,
    ahead,
    beside,
    bishop_attacks,
    bit,
    piece_attacks,
    rook_attacks,
    without_lowest,
)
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
    """Fills `attacked`, and for each kind of piece `unsafe`, where a lesser one attacks, and `checks`."""
    p = frame.position
    enemy = p.side ^ 1
    king = king_square(p, enemy)
    by_pawns = beside(ahead(p.kinds[c.PAWN] & p.colours[enemy], enemy, 1))
    by_minors = by_pawns | _attacks(p, c.KNIGHT, enemy) | _attacks(p, c.BISHOP, enemy)
    by_rooks = by_minors | _attacks(p, c.ROOK, enemy)
    frame.unsafe[c.KNIGHT], frame.unsafe[c.BISHOP] = by_pawns, by_pawns
    frame.unsafe[c.ROOK], frame.unsafe[c.QUEEN] = by_minors, by_rooks
    frame.attacked = by_rooks | _attacks(p, c.QUEEN, enemy) | KING_ATTACKS[king]
    diagonals, lines = bishop_attacks(king, occupancy(p)), rook_attacks(king, occupancy(p))
    frame.checks[c.PAWN], frame.checks[c.KNIGHT] = PAWN_ATTACKS[enemy, king], KNIGHT_ATTACKS[king]
    frame.checks[c.BISHOP], frame.checks[c.ROOK], frame.checks[c.QUEEN] = diagonals, lines, diagonals | lines


@inline
def gives_direct_check(frame: Frame, move: int) -> bool:
    return frame.checks[kind_of(frame.position.board[origin(move)])] & bit(target(move)) != 0


@inline
def lesser_piece_attacks(frame: Frame) -> bool:
    """Whether a lesser piece attacks one of the mover's pieces."""
    p = frame.position
    threatened = 0
    for kind in range(c.KNIGHT, c.KING):
        threatened |= p.kinds[kind] & frame.unsafe[kind]
    return threatened & p.colours[p.side] != 0


@inline
def is_endangered(frame: Frame, kind: int, square: int) -> bool:
    """Whether a lesser piece attacks the mover's piece on `square`, or any does while it is unguarded."""
    p = frame.position
    if kind == c.KING or not frame.attacked & bit(square):
        return False
    return frame.unsafe[kind] & bit(square) != 0 or not attackers(p, square, occupancy(p)) & p.colours[p.side]


@inline
def exposure(frame: Frame, move: int) -> int:
    """From 0 to 3: whether the move's two squares are attacked."""
    return 2 * (frame.attacked >> origin(move) & 1) + (frame.attacked >> target(move) & 1)
