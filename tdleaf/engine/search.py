"""Iterative deepening and principal-variation search.

Nodes on the principal variation take no score from the table and prune nothing. A finished iteration's score
is therefore the network's value of the last position of its line, which TD-Leaf needs. It is also no artefact of
a defence that was never tried, which at the depths of self-play would drown what there is to learn.
"""

from tdleaf.engine import constants as c
from tdleaf.engine.corrections import learn_correction
from tdleaf.engine.history import note_tried, reward_cutoff, reward_last_move
from tdleaf.engine.jit import entry_point, inline, kernel
from tdleaf.engine.movegen import is_legal
from tdleaf.engine.picker import next_move, start_picking
from tdleaf.engine.position import is_noisy
from tdleaf.engine.principal_variation import end_line, extend_line, log_tree_node, publish_root
from tdleaf.engine.quiescence import quiesce, visit
from tdleaf.engine.selectivity import (
    corrected_static,
    is_far_ahead,
    is_far_behind,
    is_hopeless,
    is_improving,
    may_be_singular,
    may_pass,
    null_move_depth,
    reduction,
)
from tdleaf.engine.stack import descend, is_draw
from tdleaf.engine.state import State
from tdleaf.engine.transposition import NO_ENTRY, entry_depth, entry_move, entry_score, probe, record, settles

# A node is on the principal variation, expected to cut off, or expected to try all its moves.
_PV, _CUT, _ALL = range(3)
_ASPIRATION_DEPTH = 5
_DOUBLE_EXTENSION_MARGIN = 30
_TABLE_TRUST_HALFMOVES = 90  # keys leave out the fifty-move count


@inline
def _is_left_out(s: State, ply: int, move: int) -> bool:
    if ply == 0:
        for index in range(s.banned_count):
            if s.banned[index] == move:
                return True
    return move == s.frames[ply].excluded or not is_legal(s.frames[ply].position, move)


@inline
def _table_decides(s: State, ply: int, entry: int, depth: int, beta: int) -> bool:
    trusted = s.tuning.selective != 0 and s.frames[ply].position.halfmoves < _TABLE_TRUST_HALFMOVES
    return trusted and entry_depth(entry) >= depth and settles(entry, ply, beta)


@inline
def _conclude(s: State, ply: int, depth: int, best_move: int, best: int, beta: int) -> None:
    p = s.frames[ply].position
    bound = c.LOWER if best >= beta else c.UPPER if best_move == c.NO_MOVE else c.EXACT
    if s.frames[ply].excluded == c.NO_MOVE and (ply > 0 or s.banned_count == 0):
        record(s, ply, best_move, best, depth, bound)
        if bound == c.UPPER:
            reward_last_move(s, ply, depth)
        if not p.checkers and (best_move == c.NO_MOVE or not is_noisy(p, best_move)):
            if bound & (c.LOWER if best > s.frames[ply].static else c.UPPER):
                learn_correction(s, ply, best - s.frames[ply].static, depth)
            if s.tree_count < s.tree_limit:
                log_tree_node(s, ply, best, bound)


@kernel
def search(s: State, ply: int, depth: int, alpha: int, beta: int, node: int) -> int:
    """The score for the side to move: exact between `alpha` and `beta`, else a bound. Meaningless once stopped.

    Numba has no mutual recursion, so each step that searches again stands here, and the rest are helpers.
    """
    if depth <= 0 or ply >= c.MAX_PLY:
        return quiesce(s, ply, alpha, beta, node == _PV)
    frame, on_pv, selective = s.frames[ply], node == _PV, s.tuning.selective != 0
    next_node = _ALL if node == _CUT else _CUT
    p, whole = frame.position, frame.excluded == c.NO_MOVE
    end_line(s, ply, False)
    if ply > 0 and is_draw(s, ply):
        return 0
    if not on_pv and (alpha >= c.MATE - ply - 1 or beta <= ply - c.MATE):  # a shorter mate is known
        return alpha if alpha > 0 else beta
    entry = probe(s, p.key) if whole else NO_ENTRY
    if not on_pv and _table_decides(s, ply, entry, depth, beta):
        return entry_score(entry, ply)
    if whole:
        frame.static = corrected_static(s, ply, depth, beta, on_pv)
    improving = is_improving(s, ply)
    s.frames[ply + 1].killer, s.frames[min(ply + 2, c.MAX_PLY)].cutoffs = c.NO_MOVE, 0

    # Is the node decided without trying its moves?
    if selective and whole and not on_pv and not p.checkers and abs(beta) < c.MATE_BOUND:
        estimate = entry_score(entry, ply) if settles(entry, ply, frame.static) else frame.static
        if is_far_ahead(s, estimate, beta, depth, improving):
            return (estimate + beta) // 2
        if is_far_behind(s, estimate, alpha, depth):
            score = quiesce(s, ply, alpha, beta, False)
            if score <= alpha:
                return score
        if may_pass(s, ply, estimate, beta, depth):
            descend(s, ply, c.NO_MOVE)
            score = -search(s, ply + 1, null_move_depth(s, estimate, beta, depth), -beta, -alpha, next_node)
            if score >= beta:
                return beta if score > c.MATE_BOUND else score

    # Is the table's move the only good one?
    table_move = s.pv[0] if ply == 0 and s.pv_length else entry_move(entry)
    singular_plies = 0
    if selective and table_move == c.NO_MOVE and depth >= 4 and whole and node != _ALL:
        depth -= 1
    elif selective and table_move != c.NO_MOVE and may_be_singular(s, ply, entry, depth):
        bar = entry_score(entry, ply) - 2 * depth
        frame.excluded = table_move
        score = search(s, ply, (depth - 1) // 2, bar - 1, bar, _CUT if node == _CUT else _ALL)
        frame.excluded = c.NO_MOVE
        if score < bar:
            singular_plies = 2 if not on_pv and score < bar - _DOUBLE_EXTENSION_MARGIN and ply < s.root_depth else 1
        elif bar >= beta and not on_pv:
            return bar
        elif entry_score(entry, ply) >= beta:
            singular_plies = -1

    best, best_move, searched = -c.INFINITE, c.NO_MOVE, 0
    start_picking(frame, table_move, False)
    while True:
        move = next_move(s, ply)
        if move == c.NO_MOVE:
            break
        if _is_left_out(s, ply, move):
            continue
        if selective and not on_pv and best > -c.MATE_BOUND and alpha < c.MATE_BOUND:
            if is_hopeless(s, ply, move, depth, searched, alpha, best, improving):
                continue
        nodes_before = s.nodes
        visit(s, ply, move)
        remaining = depth - 1 + (singular_plies if move == table_move else 0)
        if selective and remaining < depth and s.frames[ply + 1].position.checkers and ply < 2 * s.root_depth:
            remaining += s.tuning.check_extension
        score = alpha + 1
        if searched > 0 or not on_pv:
            less = reduction(s, ply, move, depth, searched, (node == _CUT) + (not improving) - on_pv)
            score = -search(s, ply + 1, remaining - less, -alpha - 1, -alpha, _CUT if less else next_node)
            if less > 0 and score > alpha:
                remaining += score > best + s.tuning.deeper_margin and remaining < depth  # a surprise
                score = -search(s, ply + 1, remaining, -alpha - 1, -alpha, next_node)
        if on_pv and score > alpha:
            score = -search(s, ply + 1, remaining, -beta, -alpha, node)
        if s.stopped:
            return 0
        searched += 1
        best = max(best, score)
        if score > alpha:
            alpha, best_move = score, move
            if on_pv:
                extend_line(s, ply, move)
            if ply == 0:
                publish_root(s, score, s.nodes - nodes_before)
            if score >= beta:
                reward_cutoff(s, ply, move, depth)
                break
        note_tried(frame, move)

    if searched == 0:
        end_line(s, ply, False)
        return alpha if not whole else ply - c.MATE if p.checkers else 0
    _conclude(s, ply, depth, best_move, best, beta)
    return best


@entry_point
def begin_search(s: State) -> None:
    s.nodes, s.stopped, s.depth, s.score, s.pv_length = 0, False, 0, 0, 0
    s.age += 1


@entry_point
def deepen(s: State, last_depth: int) -> None:
    """Searches one ply deeper at a time, until `last_depth`, the soft node limit or a stop.

    Each iteration starts with a narrow window around the last score, and widens the side that fails.
    """
    while s.depth < last_depth and (s.nodes < s.soft_nodes or s.depth == 0):
        s.root_depth = s.depth + 1
        window = s.tuning.aspiration_window + abs(s.score) // 16
        if s.root_depth < _ASPIRATION_DEPTH or s.tuning.aspiration_window == 0:
            window = 2 * c.INFINITE
        alpha, beta = max(s.score - window, -c.INFINITE), min(s.score + window, c.INFINITE)
        while True:
            score = search(s, 0, s.root_depth, alpha, beta, _PV)
            if s.stopped:
                return
            if alpha < score < beta:
                break
            window *= 2
            if score <= alpha:
                alpha = max(score - window, -c.INFINITE)
            else:
                beta = min(score + window, c.INFINITE)
        s.depth += 1
