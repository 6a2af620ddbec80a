"""Which nodes and moves need no search. `SearchParams` holds the margins."""

from tdleaf.engine import constants as c
from tdleaf.engine.exchange import PIECE_VALUES, exchange_gains, victim
from tdleaf.engine.history import capture_history, quiet_history
from tdleaf.engine.jit import inline
from tdleaf.engine.picker import GOOD_NOISY
from tdleaf.engine.position import has_pieces, is_noisy
from tdleaf.engine.reductions import base_reduction
from tdleaf.engine.search_params import ONE_PLY
from tdleaf.engine.state import Frame, State
from tdleaf.engine.threats import gives_direct_check, lesser_piece_attacks, note_threats
from tdleaf.engine.transposition import entry_bound, entry_depth, entry_score

_SHALLOW = 8  # the deepest node at which margins prune
PROBCUT_REDUCTION = 4


@inline
def is_improving(s: State, ply: int) -> bool:
    """Whether the side to move stands better than at its last turn out of check."""
    static = s.frames[ply].static
    if static == c.NO_SCORE:
        return False
    for back in (2, 4):
        if ply >= back and s.frames[ply - back].static != c.NO_SCORE:
            return static > s.frames[ply - back].static
    return ply < 2


@inline
def is_far_ahead(s: State, frame: Frame, estimate: int, beta: int, depth: int, improving: bool) -> bool:
    """Reverse futility pruning. The lead must be larger while one of the mover's pieces is under threat."""
    margin = s.params.reverse_futility_margin * depth - s.params.reverse_futility_improving * improving
    margin += abs(frame.correction) * s.params.reverse_futility_correction >> 8
    lead = estimate - beta
    if depth > _SHALLOW or lead < max(margin, 0) or abs(estimate) >= c.MATE_BOUND:
        return False
    if lead >= margin + s.params.reverse_futility_threat:
        return True
    note_threats(frame)
    return not lesser_piece_attacks(frame)


@inline
def is_far_behind(s: State, estimate: int, alpha: int, depth: int) -> bool:
    """Razoring."""
    return depth <= 4 and estimate + s.params.razor_margin * depth < alpha


@inline
def may_pass(s: State, frame: Frame, estimate: int, beta: int, depth: int, node: int) -> bool:
    """Null move pruning: not twice running, and not with only pawns, where having to move can be what loses."""
    lead = s.params.null_move_margin * (8 - depth) // 8
    promising = estimate >= beta and frame.static >= beta + lead and (node == c.CUT_NODE or s.careful != 0)
    return depth >= 3 and promising and frame.move != c.NO_MOVE and has_pieces(frame.position)


@inline
def null_move_depth(s: State, estimate: int, beta: int, depth: int) -> int:
    reduction = (s.params.null_move_base + s.params.null_move_per_depth * depth) // ONE_PLY
    return depth - reduction - min((estimate - beta) // s.params.null_move_lead, 3)


@inline
def may_probcut(s: State, entry: int, ply: int, raised_beta: int, depth: int) -> bool:
    """Whether a shallow search of good captures against `raised_beta` is worth a try."""
    refuted = entry_bound(entry) != c.NO_BOUND and entry_score(entry, ply) < raised_beta
    return depth >= s.params.probcut_depth and not refuted


@inline
def table_probcuts(s: State, entry: int, ply: int, beta: int, depth: int) -> bool:
    """Whether a shallower search has already found a score far above `beta`."""
    deep_enough = entry_bound(entry) & c.LOWER != 0 and entry_depth(entry) >= depth - PROBCUT_REDUCTION
    return deep_enough and beta + s.params.table_probcut_margin <= entry_score(entry, ply) < c.MATE_BOUND


@inline
def _is_hopeless_capture(s: State, frame: Frame, move: int, depth: int, alpha: int) -> bool:
    p, params = frame.position, s.params
    if depth > _SHALLOW or frame.stage <= GOOD_NOISY:
        return False
    if not p.checkers and not s.careful and not gives_direct_check(frame, move):
        hope = params.capture_futility_base + params.capture_futility_margin * (depth - 1)
        if frame.static + hope + PIECE_VALUES[victim(p, move)] <= alpha:
            return True
    return not exchange_gains(p, move, -params.noisy_exchange_margin * depth - capture_history(s, p, move) // 128)


@inline
def is_hopeless(
    s: State, frame: Frame, move: int, depth: int, seen: int, alpha: int, best: int, improving: bool
) -> bool:
    """Whether to skip `move`, which comes after `seen` others. May also tell the picker to skip all quiet moves."""
    params = s.params
    if is_noisy(frame.position, move):
        return _is_hopeless_capture(s, frame, move, depth, alpha)
    enough_moves = (params.late_move_base + params.late_move_growth * depth * depth) >> (4 if improving else 5)
    threat_is_unanswered = s.careful and best < frame.static - params.trouble_margin
    if seen >= enough_moves and not threat_is_unanswered:
        frame.skip_quiets = True
        return True
    history = quiet_history(s, frame, move)
    if depth <= 4 and history < -params.poor_history * depth:
        return True
    reduced = depth * ONE_PLY - base_reduction(s, depth, seen) + ONE_PLY * history // params.pruning_history
    reduced = max(reduced // ONE_PLY, 0)
    if reduced <= _SHALLOW and frame.static != c.NO_SCORE and not gives_direct_check(frame, move):
        if frame.static + params.futility_base + params.futility_margin * reduced <= alpha:
            frame.skip_quiets = True
            return True
    return not exchange_gains(frame.position, move, -params.quiet_exchange_margin * reduced * reduced)
