"""A node's static score: the network's, and in play what corrects it.

The correction history holds how far the search has found the network off in positions that share a trait.
"""

from tdleaf.engine import constants as c
from tdleaf.engine.endings import with_ending_knowledge
from tdleaf.engine.intrinsics import shift_right, wrapping_times
from tdleaf.engine.jit import inline
from tdleaf.engine.networks.dispatch import EXACTLY, finish_score
from tdleaf.engine.state import CORRECTION_BITS, CORRECTION_TABLES, Frame, State
from tdleaf.engine.transposition import entry_network_score

_PAWNS, _LAST_MOVES, _WHITE_PIECES, _BLACK_PIECES = range(CORRECTION_TABLES)
_LIMIT_SHIFT = 10  # an entry stays within ± 2^10
_MAX_STEP = 256
_MIXER = 0x2545F4914F6CDD1D
_LAZY_DEPTH = 3


@inline
def _slot(frame: Frame, table: int) -> int:
    p = frame.position
    if table == _PAWNS:
        key = p.kinds[c.PAWN] ^ shift_right(p.kinds[c.PAWN] & p.colours[c.WHITE], 7)
    elif table == _LAST_MOVES:
        key = frame.recent_moves & 0xFFFFFFFF
    else:
        key = p.colours[table & 1] & ~p.kinds[c.PAWN]
    return shift_right(wrapping_times(key ^ shift_right(key, 29), _MIXER), 64 - CORRECTION_BITS)


@inline
def _entry(s: State, frame: Frame, table: int) -> int:
    return s.corrections[table, _slot(frame, table), frame.position.side & 1]


@inline
def correction(s: State, frame: Frame) -> int:
    """Centipawns to add to the network's score."""
    total = _entry(s, frame, _PAWNS) * s.params.pawn_correction
    total += _entry(s, frame, _LAST_MOVES) * s.params.move_correction
    total += (_entry(s, frame, _WHITE_PIECES) + _entry(s, frame, _BLACK_PIECES)) * s.params.piece_correction
    return total >> _LIMIT_SHIFT


@inline
def learn_correction(s: State, frame: Frame, error: int, depth: int) -> None:
    step = max(-_MAX_STEP, min(error * depth * s.params.correction_rate >> 8, _MAX_STEP))
    side = frame.position.side & 1
    for table in range(CORRECTION_TABLES):
        entry = s.corrections[table, _slot(frame, table)]
        entry[side] += step - (entry[side] * abs(step) >> _LIMIT_SHIFT)


@inline
def static_score(s: State, ply: int, entry: int, depth: int, beta: int, on_pv: bool) -> int:
    """For the side to move. At depth 0 with `exact_leaf`, it is the network's own.

    Near the horizon and off the principal variation, a score far from `beta` need only be roughly right.
    """
    frame, params = s.frames[ply], s.params
    p = frame.position
    frame.correction = 0 if params.exact_leaf and depth == 0 else correction(s, frame)
    known = entry_network_score(entry)
    if params.exact_leaf and on_pv:  # keys can collide, so a score that the table gave to the scout search is not used
        known, frame.pattern_error = c.NO_SCORE, c.INFINITE
    margin_factor = EXACTLY if on_pv or depth > _LAZY_DEPTH or not params.selective else depth + 2
    score = finish_score(s, ply, known, beta - frame.correction, margin_factor)
    if not params.exact_leaf:
        score = with_ending_knowledge(p, score)
        score -= score * min(p.halfmoves, c.FIFTY_MOVES) * params.fifty_move_fade // (256 * c.FIFTY_MOVES)
    return score + frame.correction
