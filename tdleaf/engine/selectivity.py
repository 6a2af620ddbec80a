"""Which nodes and moves get less search, or more. `constants.Tuning` holds the margins."""

import numpy as np

from tdleaf.engine import constants as c
from tdleaf.engine.accumulator import ANY_MARGIN, lazy_score
from tdleaf.engine.corrections import correction
from tdleaf.engine.exchange import exchange_gains
from tdleaf.engine.history import quiet_merit
from tdleaf.engine.jit import inline
from tdleaf.engine.picker import GOOD_NOISY
from tdleaf.engine.position import has_pieces, is_noisy
from tdleaf.engine.state import State
from tdleaf.engine.transposition import entry_bound, entry_depth, entry_score

NO_STATIC = -c.INFINITE  # a side in check has no static score
_SHALLOW = 8  # the deepest node at which margins prune
_LAZY_DEPTH = 3
_POOR_MERIT_PER_DEPTH = -3000
_ONE_PLY = 1024
_LOGS = np.log(np.maximum(np.arange(64), 1))
_REDUCTIONS = (_ONE_PLY * (0.8 + np.outer(_LOGS, _LOGS) / 2.4)).astype(np.int16)  # [depth, moves searched]


@inline
def static_score(s: State, ply: int, depth: int, beta: int, on_pv: bool) -> int:
    """Near the horizon and off the principal variation, a score far from `beta` need not be exact."""
    exact = on_pv or depth > _LAZY_DEPTH or not s.tuning.selective
    return lazy_score(s, ply, beta, ANY_MARGIN if exact else s.tuning.lazy_margin * (depth + 2) // 2)


@inline
def corrected_static(s: State, ply: int, depth: int, beta: int, on_pv: bool) -> int:
    """What the margins are measured from."""
    if s.frames[ply].position.checkers:
        return NO_STATIC
    shift = correction(s, ply)
    return static_score(s, ply, depth, beta - shift, on_pv) + shift


@inline
def is_improving(s: State, ply: int) -> bool:
    """Whether the side to move stands better than at its last turn."""
    return s.frames[ply].static != NO_STATIC and (ply < 2 or s.frames[ply].static > s.frames[ply - 2].static)


@inline
def is_far_ahead(s: State, estimate: int, beta: int, depth: int, improving: bool) -> bool:
    margin = s.tuning.reverse_futility_margin * (depth - improving)
    return depth <= _SHALLOW and estimate - margin >= beta and abs(estimate) < c.MATE_BOUND


@inline
def is_far_behind(s: State, estimate: int, alpha: int, depth: int) -> bool:
    return depth <= 3 and estimate + s.tuning.razor_margin * depth < alpha


@inline
def may_pass(s: State, ply: int, estimate: int, beta: int, depth: int) -> bool:
    """Not twice running, and not with only pawns, where having to move can be what loses."""
    frame = s.frames[ply]
    return depth >= 3 and estimate >= beta and frame.move != c.NO_MOVE and has_pieces(frame.position)


@inline
def null_move_depth(s: State, estimate: int, beta: int, depth: int) -> int:
    return depth - 1 - s.tuning.null_move_reduction - depth // 4 - min((estimate - beta) // 200, 3)


@inline
def _late_plies(s: State, depth: int, searched: int) -> int:
    return _REDUCTIONS[min(depth, 63), min(searched + 1, 63)] * s.tuning.reduction_percent // 100


@inline
def is_hopeless(
    s: State, ply: int, move: int, depth: int, searched: int, alpha: int, best: int, improving: bool
) -> bool:
    """Whether to skip `move`. May also tell the picker to skip the remaining quiet moves."""
    frame, tuning = s.frames[ply], s.tuning
    if is_noisy(frame.position, move):
        doubtful = depth <= _SHALLOW and frame.stage > GOOD_NOISY
        return doubtful and not exchange_gains(frame.position, move, -tuning.noisy_exchange_margin * depth)
    reduced = max(depth - _late_plies(s, depth, searched) // _ONE_PLY, 0)
    if reduced > _SHALLOW:
        return False
    late = searched >= (tuning.late_move_base + depth * depth) >> (0 if improving else 1)
    late = late and best >= frame.static - tuning.trouble_margin  # else a threat is still unanswered
    ceiling = frame.static + tuning.futility_base + tuning.futility_margin * reduced
    if late or (frame.static != NO_STATIC and ceiling <= alpha):
        frame.skip_quiets = True
        return True
    if depth <= 4 and quiet_merit(s, ply, move) < _POOR_MERIT_PER_DEPTH * depth:
        return True
    return not exchange_gains(frame.position, move, -tuning.quiet_exchange_margin * reduced)


@inline
def reduction(s: State, ply: int, move: int, depth: int, searched: int, doubt: int) -> int:
    """Plies to take off a late move, which has just been made. `doubt` adds whole plies for the kind of node."""
    frame = s.frames[ply]
    if depth < 3 or searched < (2 if ply == 0 else 1) or frame.stage <= GOOD_NOISY or not s.tuning.selective:
        return 0
    plies = _late_plies(s, depth, searched) + _ONE_PLY * doubt
    if s.frames[ply + 1].position.checkers or move == frame.killer:
        plies -= _ONE_PLY
    if is_noisy(frame.position, move):
        plies -= _ONE_PLY
    else:
        plies -= _ONE_PLY * quiet_merit(s, ply, move) // s.tuning.reduction_history
    if s.frames[ply + 1].cutoffs > s.tuning.many_cutoffs:
        plies += _ONE_PLY
    return max(0, min(plies // _ONE_PLY, depth - 2))


@inline
def may_be_singular(s: State, ply: int, entry: int, depth: int) -> bool:
    """Whether the table's move is worth testing for being the only good one."""
    trusted = entry_depth(entry) >= depth - 3 and entry_bound(entry) & c.LOWER != 0
    in_reach = 0 < ply < 2 * s.root_depth and abs(entry_score(entry, ply)) < c.MATE_BOUND
    return depth >= s.tuning.singular_depth and trusted and in_reach
