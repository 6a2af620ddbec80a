"""The search past the horizon: captures and check evasions, until the position is quiet."""

from tdleaf.engine import constants as c
from tdleaf.engine.accumulator import score_pieces
from tdleaf.engine.exchange import PIECE_VALUES, victim
from tdleaf.engine.intrinsics import load_word
from tdleaf.engine.jit import inline, kernel
from tdleaf.engine.movegen import is_legal, list_legal_moves
from tdleaf.engine.moves import is_promotion
from tdleaf.engine.picker import BAD_NOISY, next_move, start_picking
from tdleaf.engine.position import has_pieces
from tdleaf.engine.principal_variation import end_line, extend_line
from tdleaf.engine.selectivity import static_score
from tdleaf.engine.stack import descend, is_draw
from tdleaf.engine.state import State
from tdleaf.engine.transposition import entry_move, entry_score, expect_probe, probe, record, settles


@inline
def visit(s: State, ply: int, move: int) -> None:
    """Makes a move to be searched. This is the one place where a node is counted."""
    descend(s, ply, move)
    expect_probe(s, s.frames[ply + 1].position.key)
    if not s.frames[ply + 1].position.checkers:
        score_pieces(s, ply + 1)  # nearly always needed, and it fills the wait for the table's entry
    s.nodes += 1
    if (s.nodes >= s.hard_nodes and s.depth > 0) or load_word(s.stop_address):
        s.stopped = True


@inline
def _is_futile(s: State, ply: int, move: int, static: int, alpha: int) -> bool:
    gain = 2 * PIECE_VALUES[victim(s.frames[ply].position, move)]  # learned values run above the nominal ones
    return not is_promotion(move) and static + gain + s.tuning.delta_margin <= alpha


@kernel
def quiesce(s: State, ply: int, alpha: int, beta: int, on_pv: bool) -> int:
    """As `search.search`, at depth 0."""
    frame, selective = s.frames[ply], s.tuning.selective
    p = frame.position
    end_line(s, ply, False)
    if is_draw(s, ply):
        return 0
    # A bare king is the usual victim of stalemate, and its moves are quick to count.
    if not p.checkers and not has_pieces(p) and not p.kinds[c.PAWN] & p.colours[p.side]:
        if list_legal_moves(frame) == 0:
            return 0
    entry = probe(s, p.key)
    if not on_pv and selective and settles(entry, ply, beta):
        return entry_score(entry, ply)
    best = static = ply - c.MATE
    if not p.checkers or ply >= c.MAX_PLY:
        end_line(s, ply, True)
        best = static = static_score(s, ply, 0, beta, on_pv)
        if best >= beta or ply >= c.MAX_PLY:
            return best
        alpha = max(alpha, best)

    best_move = c.NO_MOVE
    start_picking(frame, entry_move(entry), not p.checkers)
    while True:
        move = next_move(s, ply)
        if move == c.NO_MOVE:
            break
        if selective and best > -c.MATE_BOUND:
            frame.skip_quiets = True  # one evasion has shown that this is no mate
            if frame.stage == BAD_NOISY:
                break
            if not p.checkers and _is_futile(s, ply, move, static, alpha):
                continue
        if not is_legal(p, move):
            continue
        visit(s, ply, move)
        score = -quiesce(s, ply + 1, -beta, -alpha, on_pv)
        if s.stopped:
            return 0
        best = max(best, score)
        if score > alpha:
            alpha, best_move = score, move
            if on_pv:
                extend_line(s, ply, move)
            if score >= beta:
                break
    record(s, ply, best_move, best, 0, c.LOWER if best >= beta else c.UPPER)
    return best
