"""Iterative deepening and principal variation search.

Nodes on the principal variation take no score from the table. With `exact_leaf`, a finished iteration's score is
therefore the network's value of the last position of its line, which TD-Leaf needs.
"""

from tdleaf.engine import constants as c
from tdleaf.engine.exchange import exchange_gains
from tdleaf.engine.history import (
    bonus,
    credit_continuations,
    debit_last_move,
    malus,
    note_tried,
    reward_cutoff,
    reward_last_move,
    reward_static_change,
)
from tdleaf.engine.jit import entry_point, inline, kernel
from tdleaf.engine.movegen import is_legal, is_pseudo_legal, list_legal_moves
from tdleaf.engine.picker import GOOD_NOISY, next_move, start_picking
from tdleaf.engine.position import has_pieces, is_noisy
from tdleaf.engine.pruning import (
    PROBCUT_REDUCTION,
    is_far_ahead,
    is_far_behind,
    is_hopeless,
    is_improving,
    may_pass,
    may_probcut,
    null_move_depth,
    table_probcuts,
)
from tdleaf.engine.quiescence import quiesce, visit
from tdleaf.engine.reductions import (
    hindsight_plies,
    late_move_reduction,
    may_be_singular,
    node_reduction,
    seems_singular,
    singular_plies,
)
from tdleaf.engine.stack import can_repeat, descend, end_line, extend_line, is_draw, log_tree_node, publish_root
from tdleaf.engine.state import State
from tdleaf.engine.static_score import learn_correction, static_score
from tdleaf.engine.threats import note_threats
from tdleaf.engine.transposition import (
    NO_ENTRY,
    entry_depth,
    entry_move,
    entry_score,
    entry_was_pv,
    probe,
    record,
    settles,
)

_ASPIRATION_DEPTH = 5
_MAX_FAIL_HIGH_REDUCTION = 3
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
    trusted = s.params.selective != 0 and s.frames[ply].position.halfmoves < _TABLE_TRUST_HALFMOVES
    return trusted and entry_depth(entry) >= depth and settles(entry, ply, beta)


@inline
def _learn_from_table_cutoff(s: State, ply: int, move: int, depth: int) -> None:
    frame = s.frames[ply]
    if move != c.NO_MOVE and not is_noisy(frame.position, move) and is_pseudo_legal(frame.position, move):
        credit_continuations(s, frame, move, bonus(s, depth) // 2)
    debit_last_move(s, ply, depth)


@inline
def _assess(s: State, ply: int, entry: int, depth: int, beta: int, on_pv: bool) -> None:
    """Fills in what a node knows before it tries a move."""
    frame = s.frames[ply]
    frame.was_pv = on_pv or entry_was_pv(entry)
    frame.network_score = frame.static = c.NO_SCORE
    frame.correction = 0
    if not frame.position.checkers:
        frame.static = static_score(s, ply, entry, depth, beta, on_pv)
        if entry == NO_ENTRY and frame.network_score != c.NO_SCORE:
            record(s, ply, c.NO_MOVE, 0, 0, c.NO_BOUND)
        reward_static_change(s, ply)


@inline
def _conclude(s: State, ply: int, depth: int, best_move: int, best: int, beta: int) -> None:
    """Stores a node's result, and learns from it."""
    frame = s.frames[ply]
    if frame.excluded != c.NO_MOVE or (ply == 0 and s.banned_count > 0):
        return
    bound = c.LOWER if best >= beta else c.UPPER if best_move == c.NO_MOVE else c.EXACT
    if bound == c.UPPER and ply > 0 and depth > 2 and not s.careful:
        frame.was_pv |= s.frames[ply - 1].was_pv  # the move that led here may join the principal variation
    record(s, ply, best_move, best, depth, bound)
    if bound == c.UPPER:
        reward_last_move(s, ply, depth, best)
    if not frame.position.checkers and (best_move == c.NO_MOVE or not is_noisy(frame.position, best_move)):
        if bound & (c.LOWER if best > frame.static else c.UPPER):
            learn_correction(s, frame, best - frame.static, depth)
        if s.keeps_tree:
            log_tree_node(s, ply, best, bound)


@kernel
def search(s: State, ply: int, depth: int, alpha: int, beta: int, node: int) -> int:
    """The score for the side to move: exact between `alpha` and `beta`, else a bound. Meaningless once stopped.

    Numba has no mutual recursion, so each step that searches again stands here, and the rest are helpers.
    """
    on_pv = node == c.PV_NODE
    if depth <= 0 or ply >= s.last_ply:
        return quiesce(s, ply, alpha, beta, on_pv)
    frame, params = s.frames[ply], s.params
    p = frame.position
    selective = params.selective != 0
    whole = frame.excluded == c.NO_MOVE  # not the test of a singular move
    next_node = c.ALL_NODE if node == c.CUT_NODE else c.CUT_NODE

    # Is the score known already?
    end_line(s, ply, False)
    if ply > 0 and is_draw(s, ply):
        return 0
    if not on_pv and (alpha >= c.MATE - ply - 1 or beta <= ply - c.MATE):  # a shorter mate is known
        return alpha if alpha > 0 else beta
    if selective and not on_pv and beta <= 0 and can_repeat(s, ply):
        return 0
    entry = probe(s, p.key) if whole else NO_ENTRY
    if not on_pv and _table_decides(s, ply, entry, depth, beta):
        if entry_score(entry, ply) >= beta:
            _learn_from_table_cutoff(s, ply, entry_move(entry), depth)
        return entry_score(entry, ply)
    if whole:
        _assess(s, ply, entry, depth, beta, on_pv)
        if not on_pv:
            depth += hindsight_plies(s, ply, depth)
    improving = is_improving(s, ply)
    frame.reduction = 0
    s.frames[ply + 1].killer = c.NO_MOVE
    s.frames[ply + 2].cutoffs = 0

    # Is the node decided without trying its moves?
    prunable = selective and whole and not on_pv and not p.checkers and abs(beta) < c.MATE_BOUND
    if prunable:
        estimate = entry_score(entry, ply) if settles(entry, ply, frame.static) else frame.static
        if is_far_ahead(s, frame, estimate, beta, depth, improving):
            return (estimate + beta) // 2
        if is_far_behind(s, estimate, alpha, depth):
            static = frame.static
            score = quiesce(s, ply, alpha, beta, False)
            if score <= alpha:
                return score
            frame.static = static
        if table_probcuts(s, entry, ply, beta, depth):
            return beta + params.table_probcut_margin
        if may_pass(s, frame, estimate, beta, depth, node):
            descend(s, ply, c.NO_MOVE)
            score = -search(s, ply + 1, null_move_depth(s, estimate, beta, depth), -beta, -alpha, next_node)
            if score >= beta:
                return beta if score > c.MATE_BOUND else score
    note_threats(frame)
    table_move = s.pv[0] if ply == 0 and s.pv_length else entry_move(entry)
    if selective and whole and table_move == c.NO_MOVE and depth >= 4 and node != c.ALL_NODE:
        depth -= 1  # internal iterative reduction

    # ProbCut: does a good capture win by a margin in a shallow search?
    raised_beta = beta + params.probcut_margin
    if prunable and may_probcut(s, entry, ply, raised_beta, depth):
        start_picking(frame, table_move, True)
        while True:
            move = next_move(s, frame)
            if move == c.NO_MOVE or frame.stage > GOOD_NOISY:
                break
            if not exchange_gains(p, move, (raised_beta - frame.static) // 2) or not is_legal(p, move):
                continue
            visit(s, ply, move)
            score = -quiesce(s, ply + 1, -raised_beta, 1 - raised_beta, False)
            if score >= raised_beta:
                score = -search(s, ply + 1, depth - PROBCUT_REDUCTION, -raised_beta, 1 - raised_beta, next_node)
            if s.stopped:
                return 0
            if score >= raised_beta:
                record(s, ply, move, score, depth - PROBCUT_REDUCTION + 1, c.LOWER)
                return score if score > c.MATE_BOUND else score - params.probcut_margin

    # Is the table's move the only good one?
    extension = 0
    if selective and table_move != c.NO_MOVE:
        if may_be_singular(s, ply, entry, depth):
            bar = entry_score(entry, ply) - params.singular_margin * depth // 16
            frame.excluded = table_move
            score = search(s, ply, (depth - 1) // 2, bar - 1, bar, c.CUT_NODE if node == c.CUT_NODE else c.ALL_NODE)
            frame.excluded = c.NO_MOVE
            if score < bar:
                extension = singular_plies(s, ply, table_move, bar - score, on_pv)
            elif score >= beta and not on_pv and abs(score) < c.MATE_BOUND:  # multi-cut
                return score
            elif entry_score(entry, ply) >= beta or node == c.CUT_NODE:
                extension = -2
        elif seems_singular(s, ply, entry, depth, alpha, node):
            extension = 1

    best, best_move = -c.INFINITE, c.NO_MOVE
    seen = 0  # legal moves before this one, searched or pruned
    # With only king and pawns there are few moves, and often just one that holds.
    prunes_moves = selective and ply > 0 and not (on_pv and s.careful) and has_pieces(p)
    node_parts = node_reduction(s, ply, entry, depth, alpha, node, improving)
    start_picking(frame, table_move, False)
    while True:
        move = next_move(s, frame)
        if move == c.NO_MOVE:
            break
        if _is_left_out(s, ply, move):
            continue
        if prunes_moves and best > -c.MATE_BOUND and alpha < c.MATE_BOUND:
            if is_hopeless(s, frame, move, depth, seen, alpha, best, improving):
                seen += 1
                continue
        nodes_before = s.nodes
        visit(s, ply, move)
        remaining = depth - 1 + (extension if move == table_move else 0)
        if selective and s.careful and s.frames[ply + 1].position.checkers and ply < 2 * s.root_depth:
            remaining = max(remaining, depth)
        score = alpha + 1
        if seen > 0 or not on_pv:
            reduction = frame.reduction = late_move_reduction(s, ply, move, depth, seen, node_parts)
            child_node = c.CUT_NODE if reduction else next_node
            score = -search(s, ply + 1, remaining - reduction, -alpha - 1, -alpha, child_node)
            frame.reduction = 0
            if reduction > 0 and score > alpha:
                reduced = remaining - reduction
                if score > best + params.deeper_margin and remaining < depth:
                    remaining += 1
                elif score < best + params.shallower_margin and not s.careful:
                    remaining -= 1
                if remaining > reduced:
                    score = -search(s, ply + 1, remaining, -alpha - 1, -alpha, next_node)
                    if not is_noisy(p, move):
                        credit_continuations(s, frame, move, bonus(s, depth) if score > alpha else malus(s, depth))
        if on_pv and score > alpha:
            score = -search(s, ply + 1, remaining, -beta, -alpha, c.PV_NODE)
        if s.stopped:
            return 0
        seen += 1
        best = max(best, score)
        if score > alpha:
            alpha, best_move = score, move
            if on_pv:
                extend_line(s, ply, move)
            if ply == 0:
                publish_root(s, score, beta, s.nodes - nodes_before)
            if score >= beta:
                reward_cutoff(s, frame, move, depth)
                break
        note_tried(frame, move)

    if seen == 0:
        end_line(s, ply, False)
        if not whole:
            return alpha
        return ply - c.MATE if p.checkers else 0
    if selective and not s.careful and beta <= best < c.MATE_BOUND and beta > -c.MATE_BOUND:
        best = (best * depth + beta) // (depth + 1)  # a shallow fail-high overstates its case
    _conclude(s, ply, depth, best_move, best, beta)
    return best


@entry_point
def begin_search(s: State) -> None:
    s.nodes, s.depth, s.score, s.pv_length = 0, 0, 0, 0
    s.stopped, s.is_lower_bound = False, False
    s.age += 1


@entry_point
def deepen(s: State, last_depth: int) -> None:
    """Searches one ply deeper at a time, until `last_depth`, the soft node limit or a stop.

    Each iteration starts with an aspiration window around the last score, and widens the side that fails.
    """
    while s.depth < last_depth and (s.nodes < s.soft_nodes or s.depth == 0):
        s.root_depth = min(max(s.depth + 1, s.params.first_depth), last_depth)
        if s.root_depth > s.depth + 1:  # the skipped iteration would have visited each move, and still counts so
            s.nodes += list_legal_moves(s.frames[0])
        s.careful = s.root_depth < s.params.bold_depth
        s.last_ply = c.MAX_PLY
        window = s.params.aspiration_window + abs(s.score) // 32
        if s.root_depth < _ASPIRATION_DEPTH or s.params.aspiration_window == 0:
            window = 2 * c.INFINITE
        alpha, beta = max(s.score - window, -c.INFINITE), min(s.score + window, c.INFINITE)
        reduction = 0
        while True:
            score = search(s, 0, s.root_depth - reduction, alpha, beta, c.PV_NODE)
            if s.stopped:
                return
            if alpha < score < beta:
                break
            window += window // 2 + 1
            if score <= alpha:
                beta = (alpha + beta) // 2 + 1
                alpha = max(score - window, -c.INFINITE)
                reduction = 0
            else:
                beta = min(score + window, c.INFINITE)
                if not s.careful and score < c.MATE_BOUND:
                    reduction = min(reduction + 1, _MAX_FAIL_HIGH_REDUCTION)
        s.depth = s.root_depth
