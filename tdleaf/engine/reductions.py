"""Which moves get less depth, or more: late move reductions (LMR), hindsight, and singular extensions."""

import numpy as np

from tdleaf.engine import constants as c
from tdleaf.engine.history import capture_history, quiet_history
from tdleaf.engine.jit import inline
from tdleaf.engine.picker import GOOD_NOISY
from tdleaf.engine.position import is_noisy
from tdleaf.engine.search_params import ONE_PLY
from tdleaf.engine.state import State
from tdleaf.engine.transposition import entry_bound, entry_depth, entry_score

_LOGS = np.log(np.maximum(np.arange(64), 1))
_LOG_PRODUCTS = (256 * np.outer(_LOGS, _LOGS)).astype(np.int16)  # [depth, the move's number]
_MANY_CUTOFFS = 2
_STRONG_REDUCTION = 3


@inline
def base_reduction(s: State, depth: int, seen: int) -> int:
    """In parts of a ply, for the move that comes after `seen` others."""
    growth = _LOG_PRODUCTS[min(depth, 63), min(seen + 1, 63)] * s.params.reduction_growth >> 8
    return s.params.reduction_base + growth


@inline
def node_reduction(s: State, ply: int, entry: int, depth: int, alpha: int, node: int, improving: bool) -> int:
    """The parts of a ply that all of a node's late moves lose, or gain."""
    frame, params = s.frames[ply], s.params
    parts = params.reduction_cut_node * (node == c.CUT_NODE) + params.reduction_worsening * (not improving)
    parts -= params.reduction_pv * (node == c.PV_NODE)
    parts -= params.reduction_former_pv * frame.was_pv
    parts -= params.reduction_in_check * (frame.position.checkers != 0)
    parts -= params.reduction_correction * abs(frame.correction) >> 4
    if frame.was_pv and entry_bound(entry) != c.NO_BOUND:
        parts += params.reduction_table_fail_low * (entry_score(entry, ply) <= alpha)
        parts -= params.reduction_table_depth * (entry_depth(entry) >= depth)
    return parts


@inline
def late_move_reduction(s: State, ply: int, move: int, depth: int, seen: int, node_parts: int) -> int:
    """Plies to take off a move that has just been made. `node_parts` is the `node_reduction`."""
    frame, child, params = s.frames[ply], s.frames[ply + 1], s.params
    p = frame.position
    if depth < params.reduction_depth or seen < (2 if ply == 0 else 1) or not params.selective:
        return 0
    if s.careful and (depth < 3 or frame.stage <= GOOD_NOISY):
        return 0
    parts = base_reduction(s, depth, seen) + node_parts
    if is_noisy(p, move):
        parts -= params.reduction_noisy + ONE_PLY * capture_history(s, p, move) // params.reduction_history
    else:
        parts -= ONE_PLY * quiet_history(s, frame, move) // params.reduction_history
        if frame.table_move != c.NO_MOVE and is_noisy(p, frame.table_move):
            parts += params.reduction_noisy_table_move
    parts += params.reduction_cutoffs * (child.cutoffs > _MANY_CUTOFFS)
    parts -= params.reduction_check * (child.position.checkers != 0)
    parts -= params.reduction_killer * (move == frame.killer)
    return max(0, min(parts // ONE_PLY, depth - 2))


@inline
def hindsight_plies(s: State, ply: int, depth: int) -> int:
    """Gives a ply back to a reduced move that has raised its side's static score, and takes one from a poor one."""
    frame, parent = s.frames[ply], s.frames[ply - 1]
    if s.careful or parent.reduction == 0 or frame.static == c.NO_SCORE or parent.static == c.NO_SCORE:
        return 0
    loss = frame.static + parent.static
    if parent.reduction >= _STRONG_REDUCTION and loss < 0:
        return 1
    return -1 if depth >= 2 and loss > s.params.hindsight_margin else 0


@inline
def may_be_singular(s: State, ply: int, entry: int, depth: int) -> bool:
    """Whether the table's move is worth testing for being the only good one."""
    trusted = entry_depth(entry) >= depth - 3 and entry_bound(entry) & c.LOWER != 0
    in_reach = 0 < ply < 2 * s.root_depth and abs(entry_score(entry, ply)) < c.MATE_BOUND
    return depth >= s.params.singular_depth and trusted and in_reach


@inline
def singular_plies(s: State, ply: int, move: int, shortfall: int, on_pv: bool) -> int:
    """The extension of a table move whose best rival falls `shortfall` below the bar."""
    if on_pv or shortfall <= s.params.double_extension_margin:
        return 1
    return 3 if shortfall > s.params.triple_extension_margin and not is_noisy(s.frames[ply].position, move) else 2


@inline
def seems_singular(s: State, ply: int, entry: int, depth: int, alpha: int, node: int) -> bool:
    """At too low a depth for the test: a move that cut off although the static score is poor is likely a tactic."""
    static = s.frames[ply].static
    poor = static != c.NO_SCORE and static + s.params.shallow_singular_margin <= alpha
    shallow = depth < s.params.singular_depth and ply < 2 * s.root_depth and not s.careful
    return shallow and poor and node == c.CUT_NODE and entry_bound(entry) == c.LOWER
