"""How far the search has found the network off in like positions. Only pruning uses this, never a leaf's score."""

from tdleaf.engine import constants as c
from tdleaf.engine.intrinsics import shift_right, wrapping_times
from tdleaf.engine.jit import inline
from tdleaf.engine.state import CORRECTION_BITS, LIKENESSES, State

_LIMIT_SHIFT = 10  # an entry stays within ± 2^10
_MAX_STEP = 256
_MIXER = 0x2545F4914F6CDD1D


@inline
def _slot(s: State, ply: int, likeness: int) -> int:
    """Positions are alike by their pawns, by either colour's pieces, or by the last two moves."""
    frame = s.frames[ply]
    p = frame.position
    if likeness == 0:
        key = p.kinds[c.PAWN] ^ shift_right(p.kinds[c.PAWN] & p.colours[c.WHITE], 7)
    elif likeness == 1:
        key = frame.piece_square << 10 | s.frames[max(ply - 1, 0)].piece_square
    else:
        key = p.colours[likeness & 1] & ~p.kinds[c.PAWN]
    return shift_right(wrapping_times(key ^ shift_right(key, 29), _MIXER), 64 - CORRECTION_BITS)


@inline
def correction(s: State, ply: int) -> int:
    total = 0
    for likeness in range(LIKENESSES):
        total += s.corrections[likeness, _slot(s, ply, likeness), s.frames[ply].position.side & 1]
    return total * s.tuning.correction_limit >> _LIMIT_SHIFT


@inline
def learn_correction(s: State, ply: int, error: int, depth: int) -> None:
    step, side = max(-_MAX_STEP, min(error * depth >> 2, _MAX_STEP)), s.frames[ply].position.side & 1
    for likeness in range(LIKENESSES):
        entry = s.corrections[likeness, _slot(s, ply, likeness)]
        entry[side] += step - (entry[side] * abs(step) >> _LIMIT_SHIFT)
