"""What play knows of endings by hand: dead draws, and how to mate a bare king. Training uses none of it.

Self-play is too shallow to mate with bishop and knight, and a young network takes any extra piece for a win.
"""

from tdleaf.engine import constants as c
from tdleaf.engine.bitboards import DISTANCE, FILE_A, FILE_H, FROM_CENTRE, LIGHT_SQUARES, bit
from tdleaf.engine.intrinsics import lowest_square, popcount
from tdleaf.engine.jit import inline, kernel
from tdleaf.engine.position import king_square
from tdleaf.engine.state import Position

_CERTAIN_WIN = 3000
_MINOR, _ROOK, _QUEEN = 3, 5, 9
_FULL_SCALE = 64


@inline
def _pieces(p: Position, kind: int, side: int) -> int:
    return p.kinds[kind] & p.colours[side]


@inline
def _piece_material(p: Position, side: int) -> int:
    """In pawns, without the pawns."""
    minors = popcount(_pieces(p, c.KNIGHT, side) | _pieces(p, c.BISHOP, side))
    return _MINOR * minors + _ROOK * popcount(_pieces(p, c.ROOK, side)) + _QUEEN * popcount(_pieces(p, c.QUEEN, side))


@inline
def _can_force_mate(p: Position, side: int) -> bool:
    bishops, knights = _pieces(p, c.BISHOP, side), _pieces(p, c.KNIGHT, side)
    if _pieces(p, c.ROOK, side) or _pieces(p, c.QUEEN, side) or popcount(knights) > 2:
        return True
    return bishops != 0 and (knights != 0 or (bishops & LIGHT_SQUARES != 0 and bishops & ~LIGHT_SQUARES != 0))


@inline
def _mating_score(p: Position, side: int) -> int:
    """Grows as the bare king nears the edge, or against bishop and knight a corner of the bishop's colour."""
    own, bare = king_square(p, side), king_square(p, side ^ 1)
    score = _CERTAIN_WIN + 200 * _piece_material(p, side)
    pressure = 30 * (7 - DISTANCE[own, bare])
    if _piece_material(p, side) == 2 * _MINOR and _pieces(p, c.KNIGHT, side):
        file = bare & 7 if _pieces(p, c.BISHOP, side) & ~LIGHT_SQUARES else 7 - (bare & 7)
        knight_nearness = 7 - DISTANCE[lowest_square(_pieces(p, c.KNIGHT, side)), bare]
        pressure += 200 * abs(7 - file - (bare >> 3)) + 20 * FROM_CENTRE[bare] + 10 * knight_nearness
        return score + 2 * pressure  # this mate is so long that smaller steps get lost in the search's margins
    return score + pressure + 40 * FROM_CENTRE[bare]


@inline
def _pawnless_scale(p: Position, side: int) -> int:
    """Without pawns, a lead of a minor piece seldom wins."""
    own, other = _piece_material(p, side), _piece_material(p, side ^ 1)
    if not _can_force_mate(p, side):
        return 4 if own > _MINOR and _pieces(p, c.PAWN, side ^ 1) else 1
    queen_against_minors = own == _QUEEN and _pieces(p, c.QUEEN, side) != 0 and other == 2 * _MINOR
    if own - other > _MINOR or own > _QUEEN + _ROOK or queen_against_minors:
        return _FULL_SCALE
    return 6


@inline
def _holds_the_corner(p: Position, side: int) -> bool:
    """Whether the other king stops `side`'s rook pawns, which have at most a bishop of the wrong colour for help."""
    pawns, bishops = _pieces(p, c.PAWN, side), _pieces(p, c.BISHOP, side)
    if p.colours[side] & ~(pawns | bishops | p.kinds[c.KING]) or (pawns & ~FILE_A and pawns & ~FILE_H):
        return False
    corner = (0 if pawns & FILE_A else 7) + (56 if side == c.WHITE else 0)
    same_colour = LIGHT_SQUARES if bit(corner) & LIGHT_SQUARES else ~LIGHT_SQUARES
    return not bishops & same_colour and DISTANCE[king_square(p, side ^ 1), corner] <= 1


@kernel
def _known_score(p: Position, score: int) -> int:
    for side in range(2):
        if popcount(p.colours[side ^ 1]) == 1 and not p.kinds[c.PAWN] and _can_force_mate(p, side):
            return _mating_score(p, side) * (1 if side == p.side else -1)
    leader = p.side if score > 0 else p.side ^ 1
    if not _pieces(p, c.PAWN, leader):
        return score * _pawnless_scale(p, leader) // _FULL_SCALE
    if _holds_the_corner(p, leader):
        return score // _FULL_SCALE
    return score


@inline
def with_ending_knowledge(p: Position, score: int) -> int:
    """The network's `score` for the side to move, or what is known to be nearer the truth."""
    inner_pawns = p.kinds[c.PAWN] & ~(FILE_A | FILE_H)
    if inner_pawns & p.colours[c.WHITE] and inner_pawns & p.colours[c.BLACK]:
        return score
    return _known_score(p, score)
