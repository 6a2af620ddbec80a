"""Counts, for each side, things that a sum over pieces and squares is slow to discover: mobility, pawn structure,
threats and king safety. What each is worth is learned, from zero. Their order is part of the weight format.
"""

from tdleaf.engine import constants as c
from tdleaf.engine.bitboards import (
    DISTANCE,
    FROM_CENTRE,
    KING_ATTACKS,
    KNIGHT_ATTACKS,
    LIGHT_SQUARES,
    ahead,
    beside,
    bishop_attacks,
    bit,
    piece_attacks,
    rook_attacks,
    without_lowest,
)
from tdleaf.engine.intrinsics import lowest_square, popcount
from tdleaf.engine.jit import inline
from tdleaf.engine.position import king_square, occupancy
from tdleaf.engine.state import PatternCounts, Position

# Four of each, for knight, bishop, rook and queen.
MOBILITY, CRAMPED, ENEMY_HALF, KING_ZONE, SAFE_CHECK, ATTACKED_BY_LESSER = range(0, 24, 4)
PASSED = 24  # six, by rank
PASSER_UNBLOCKED, PASSER_SAFE, PASSER_OWN_KING, PASSER_ENEMY_KING, PASSER_UNSTOPPABLE, PASSER_SUPPORTED = range(30, 36)
DOUBLED, ISOLATED, SUPPORTED, ABREAST, CONNECTED_ADVANCED, BACKWARD, WEAK_ON_OPEN_FILE, PAWN_PUSHES = range(36, 44)
ROOK_OPEN_FILE, ROOK_HALF_OPEN_FILE, BISHOP_PAIR, BISHOP_PAWNS, OUTPOST, BEHIND_PAWN, ROOK_BATTERY = range(44, 51)
HANGING_PIECES, HANGING_PAWNS, PUSH_THREATS, CENTRE = range(51, 55)
SHIELD, KING_OPEN_FILES, KING_EXPOSURE, KING_WEAK_SQUARES, KING_PRESSURE, PAWN_STORM = range(55, 61)
BARE_KING_EDGE, BARE_KING_NEARNESS, NO_PAWNS = range(61, c.PATTERNS)

_ANY = c.NO_KIND  # in `attacks`: by any piece but the king
_A8 = 56
_WHITE_HALF = (1 << 32) - 1
_CENTRE = 0x3C3C << 24


@inline
def _all_ahead(squares: int, side: int) -> int:
    """The squares themselves, and all in front of them."""
    squares |= ahead(squares, side, 1)
    squares |= ahead(squares, side, 2)
    return squares | ahead(squares, side, 4)


@inline
def _files(squares: int) -> int:
    return _all_ahead(squares, c.WHITE) | _all_ahead(squares, c.BLACK)


@inline
def _enemy_half(side: int) -> int:
    return ~_WHITE_HALF if side == c.WHITE else _WHITE_HALF


@inline
def _own(p: Position, kind: int, side: int) -> int:
    return p.kinds[kind] & p.colours[side]


@inline
def _count_moves(p: Position, t: PatternCounts, side: int, kind: int) -> None:
    """A move counts if no enemy pawn guards its square, and no pawn or king of its own stands there."""
    room = ~(t.attacks[side ^ 1, c.PAWN] | _own(p, c.PAWN, side) | _own(p, c.KING, side))
    ring = t.attacks[side ^ 1, c.KING]
    zone, pieces = ring | ahead(ring, side ^ 1, 1), _own(p, kind, side)
    attacked = moves = cramped = advanced = near_king = 0
    while pieces:
        attacks = piece_attacks(kind, lowest_square(pieces), occupancy(p))
        attacked |= attacks
        moves += popcount(attacks & room)
        cramped += max(3 - popcount(attacks & room), 0)
        advanced += popcount(attacks & room & _enemy_half(side))
        near_king += popcount(attacks & room & zone)
        pieces = without_lowest(pieces)
    counts, at = t.counts[side], kind - c.KNIGHT
    counts[MOBILITY + at], counts[CRAMPED + at] = moves, cramped
    counts[ENEMY_HALF + at], counts[KING_ZONE + at] = advanced, near_king
    t.attacks[side, kind] = attacked
    t.attacks[side, _ANY] |= attacked


@inline
def _count_all_moves(p: Position, t: PatternCounts, side: int) -> None:
    t.attacks[side, _ANY] = t.attacks[side, c.PAWN]
    _count_moves(p, t, side, c.KNIGHT)
    _count_moves(p, t, side, c.BISHOP)
    _count_moves(p, t, side, c.ROOK)
    _count_moves(p, t, side, c.QUEEN)


@inline
def guarded(t: PatternCounts, side: int) -> int:
    return t.attacks[side, _ANY] | t.attacks[side, c.KING]


@inline
def _count_passers(p: Position, t: PatternCounts, side: int) -> None:
    """Most of these count for more, the further the pawn has come."""
    counts, pawns = t.counts[side], _own(p, c.PAWN, side)
    stoppers = _all_ahead(ahead(p.kinds[c.PAWN], side ^ 1, 1) | t.attacks[side ^ 1, c.PAWN], side ^ 1)
    passers, own_king, enemy_king = pawns & ~stoppers, king_square(p, side), king_square(p, side ^ 1)
    for pattern in range(PASSED, PASSER_SUPPORTED + 1):
        counts[pattern] = 0
    while passers:
        square = lowest_square(passers)
        rank, stop = (square >> 3, square + 8) if side == c.WHITE else (7 - (square >> 3), square - 8)
        urgency, last_square = max(rank - 2, 0), square & 7 | (_A8 if side == c.WHITE else 0)
        counts[PASSED + rank - 1] += 1
        counts[PASSER_UNBLOCKED] += urgency * (occupancy(p) & bit(stop) == 0)
        counts[PASSER_SAFE] += urgency * ((occupancy(p) | guarded(t, side ^ 1)) & bit(stop) == 0)
        counts[PASSER_OWN_KING] += urgency * (3 - min(DISTANCE[own_king, stop & 63], 5))
        counts[PASSER_ENEMY_KING] += urgency * (3 - min(DISTANCE[enemy_king, stop & 63], 5))
        counts[PASSER_SUPPORTED] += urgency * ((t.attacks[side, c.PAWN] | beside(pawns)) & bit(square) != 0)
        if not p.colours[side ^ 1] & ~(p.kinds[c.PAWN] | p.kinds[c.KING]):
            counts[PASSER_UNSTOPPABLE] |= min(7 - rank, 5) < DISTANCE[enemy_king, last_square] - (p.side != side)
        passers = without_lowest(passers)


@inline
def _count_pawns(p: Position, t: PatternCounts, side: int) -> None:
    counts, pawns, guards = t.counts[side], _own(p, c.PAWN, side), t.attacks[side, c.PAWN]
    isolated = pawns & ~beside(_files(pawns))
    backward = ahead(ahead(pawns, side, 1) & t.attacks[side ^ 1, c.PAWN] & ~_all_ahead(guards, side), side ^ 1, 1)
    pushes = ahead(pawns, side, 1) & ~occupancy(p) & ~t.attacks[side ^ 1, c.PAWN]
    counts[DOUBLED] = popcount(pawns & _all_ahead(ahead(pawns, side, 1), side))
    counts[ISOLATED], counts[BACKWARD] = popcount(isolated), popcount(backward)
    counts[SUPPORTED], counts[ABREAST] = popcount(pawns & guards), popcount(pawns & beside(pawns))
    counts[CONNECTED_ADVANCED] = popcount(pawns & (guards | beside(pawns)) & _enemy_half(side))
    counts[WEAK_ON_OPEN_FILE] = popcount((isolated | backward) & ~_files(_own(p, c.PAWN, side ^ 1)))
    counts[PAWN_PUSHES], counts[NO_PAWNS] = popcount(pushes), pawns == 0
    targets = p.colours[side ^ 1] & ~p.kinds[c.PAWN]
    counts[PUSH_THREATS] = popcount(beside(ahead(pushes & guarded(t, side), side, 1)) & targets)


@inline
def _count_pieces(p: Position, t: PatternCounts, side: int) -> None:
    counts, pawns = t.counts[side], _own(p, c.PAWN, side)
    rooks, bishops = _own(p, c.ROOK, side), _own(p, c.BISHOP, side)
    minors, light, dark = bishops | _own(p, c.KNIGHT, side), bishops & LIGHT_SQUARES != 0, bishops & ~LIGHT_SQUARES != 0
    counts[ROOK_OPEN_FILE] = popcount(rooks & ~_files(p.kinds[c.PAWN]))
    counts[ROOK_HALF_OPEN_FILE] = popcount(rooks & ~_files(pawns))
    counts[ROOK_BATTERY] = popcount(t.attacks[side, c.ROOK] & (rooks | _own(p, c.QUEEN, side)))
    counts[BISHOP_PAIR] = light and dark
    counts[BISHOP_PAWNS] = light * popcount(pawns & LIGHT_SQUARES) + dark * popcount(pawns & ~LIGHT_SQUARES)
    holes = (_enemy_half(side) | _CENTRE) & ~_all_ahead(t.attacks[side ^ 1, c.PAWN], side ^ 1)
    counts[OUTPOST] = popcount(minors & holes & t.attacks[side, c.PAWN])
    counts[BEHIND_PAWN] = popcount(ahead(minors, side, 1) & p.kinds[c.PAWN])
    counts[CENTRE] = popcount(_CENTRE & t.attacks[side, _ANY])


@inline
def _count_threats(p: Position, t: PatternCounts, side: int) -> None:
    """To this side's men."""
    counts, enemy = t.counts[side], t.attacks[side ^ 1]
    by_minors = enemy[c.PAWN] | enemy[c.KNIGHT] | enemy[c.BISHOP]
    counts[ATTACKED_BY_LESSER] = popcount(_own(p, c.KNIGHT, side) & enemy[c.PAWN])
    counts[ATTACKED_BY_LESSER + 1] = popcount(_own(p, c.BISHOP, side) & enemy[c.PAWN])
    counts[ATTACKED_BY_LESSER + 2] = popcount(_own(p, c.ROOK, side) & by_minors)
    counts[ATTACKED_BY_LESSER + 3] = popcount(_own(p, c.QUEEN, side) & (by_minors | enemy[c.ROOK]))
    loose = p.colours[side] & guarded(t, side ^ 1) & ~guarded(t, side)
    counts[HANGING_PIECES] = popcount(loose & ~(p.kinds[c.PAWN] | p.kinds[c.KING]))
    counts[HANGING_PAWNS] = popcount(loose & p.kinds[c.PAWN])


@inline
def _count_king(p: Position, t: PatternCounts, side: int) -> None:
    """Dangers to this side's king. Some count only while the enemy has a queen."""
    counts, enemy, king = t.counts[side], t.attacks[side ^ 1], king_square(p, side)
    diagonals, lines = bishop_attacks(king, occupancy(p)), rook_attacks(king, occupancy(p))
    safe, pawns = ~(guarded(t, side) | p.colours[side ^ 1]), _own(p, c.PAWN, side)
    counts[SAFE_CHECK] = KNIGHT_ATTACKS[king] & enemy[c.KNIGHT] & safe != 0
    counts[SAFE_CHECK + 1] = diagonals & enemy[c.BISHOP] & safe != 0
    counts[SAFE_CHECK + 2] = lines & enemy[c.ROOK] & safe != 0
    counts[SAFE_CHECK + 3] = (diagonals | lines) & enemy[c.QUEEN] & safe != 0
    queen, abreast, ring = _own(p, c.QUEEN, side ^ 1) != 0, bit(king) | beside(bit(king)), t.attacks[side, c.KING]
    front, attack = ahead(abreast, side, 1) | ahead(abreast, side, 2), t.counts[side ^ 1]
    pressure = attack[KING_ZONE] + attack[KING_ZONE + 1] + attack[KING_ZONE + 2] + attack[KING_ZONE + 3]
    counts[SHIELD] = queen * popcount(pawns & (front | ring))
    counts[KING_OPEN_FILES] = queen * popcount(abreast & ~_all_ahead(pawns, side ^ 1))
    counts[KING_EXPOSURE] = queen * popcount((diagonals | lines) & ~p.colours[side])
    counts[KING_WEAK_SQUARES] = queen * popcount(ring & enemy[_ANY] & ~t.attacks[side, _ANY])
    counts[KING_PRESSURE] = queen * (min(pressure, 14) * min(pressure, 14) >> 3)
    counts[PAWN_STORM] = queen * popcount(_own(p, c.PAWN, side ^ 1) & (front | ahead(front, side, 1)))
    bare = p.colours[side] == bit(king) and p.colours[side ^ 1] & ~(p.kinds[c.PAWN] | p.kinds[c.KING]) != 0
    counts[BARE_KING_EDGE] = bare * FROM_CENTRE[king]
    counts[BARE_KING_NEARNESS] = bare * (7 - DISTANCE[king, king_square(p, side ^ 1)])


@inline
def _count_the_rest(p: Position, t: PatternCounts, side: int) -> None:
    _count_passers(p, t, side)
    _count_pawns(p, t, side)
    _count_pieces(p, t, side)
    _count_threats(p, t, side)
    _count_king(p, t, side)


@inline
def count_patterns(p: Position, t: PatternCounts) -> None:
    """Fills `t.counts`, a row for each colour. Each colour has its own call, so that its shifts are constants."""
    for side in range(2):
        t.attacks[side, c.PAWN] = beside(ahead(_own(p, c.PAWN, side), side, 1))
        t.attacks[side, c.KING] = KING_ATTACKS[king_square(p, side)]
    _count_all_moves(p, t, c.WHITE)
    _count_all_moves(p, t, c.BLACK)
    _count_the_rest(p, t, c.WHITE)
    _count_the_rest(p, t, c.BLACK)
