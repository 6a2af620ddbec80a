"""The search past the horizon: captures and check evasions, until the position is quiet."""

from tdleaf.engine import constants as c
from tdleaf.engine.exchange import PIECE_VALUES, exchange_gains, victim
from tdleaf.engine.intrinsics import load_word, popcount
from tdleaf.engine.jit import inline, kernel
from tdleaf.engine.movegen import is_legal, list_legal_moves
from tdleaf.engine.moves import is_promotion, target
from tdleaf.engine.networks.dispatch import expect_score
from tdleaf.engine.picker import BAD_NOISY, next_move, start_picking
from tdleaf.engine.position import occupancy
from tdleaf.engine.stack import can_repeat, descend, end_line, extend_line, is_draw
from tdleaf.engine.state import Frame, State
from tdleaf.engine.static_score import static_score
from tdleaf.engine.threats import note_threats
from tdleaf.engine.transposition import (
    NO_ENTRY,
    entry_move,
    entry_score,
    entry_was_pv,
    expect_probe,
    probe,
    record,
    settles,
)

_FIRST_ITERATION_NODES = 2000
_HURRIED_LAST_PLY = 2
_FEW_PIECES = 7  # with no more, one capture can turn a known win into a known draw


@kernel
def visit(s: State, ply: int, move: int) -> None:
    """Makes a move to be searched. This is the one place where a node is counted, and where limits are checked.

    The first iteration always finishes, so that there is a searched move. If it runs long past a limit, it looks
    only one capture beyond each of its remaining moves.
    """
    descend(s, ply, move)
    child = s.frames[ply + 1]
    expect_probe(s, child.position.key)
    if not child.position.checkers:
        expect_score(s, ply + 1)
    s.nodes += 1
    if s.nodes >= s.hard_nodes or load_word(s.stop_address):
        if s.depth > 0:
            s.stopped = True
        elif s.nodes >= _FIRST_ITERATION_NODES:
            s.last_ply = _HURRIED_LAST_PLY


@inline
def _is_stalemated_bare_king(frame: Frame) -> bool:
    """A bare king is the usual victim of stalemate, and its moves are quick to count."""
    p = frame.position
    return not p.checkers and not p.colours[p.side] & ~p.kinds[c.KING] and list_legal_moves(frame) == 0


@inline
def _capture_ceiling(s: State, frame: Frame, move: int, alpha: int) -> int:
    """The most that a capture is likely to score."""
    hope = frame.static + s.params.delta_margin
    if hope <= alpha and not s.careful and not exchange_gains(frame.position, move, 1):
        return hope
    return hope + 2 * PIECE_VALUES[victim(frame.position, move)]  # learned values run above the nominal ones


@inline
def _is_recapture(frame: Frame, move: int) -> bool:
    return frame.move != c.NO_MOVE and target(frame.move) == target(move)


@kernel
def quiesce(s: State, ply: int, alpha: int, beta: int, on_pv: bool) -> int:
    """As `search.search`, at depth 0."""
    frame, selective = s.frames[ply], s.params.selective != 0
    p = frame.position
    end_line(s, ply, False)
    if is_draw(s, ply) or _is_stalemated_bare_king(frame):
        return 0
    if selective and not on_pv and beta <= 0 and can_repeat(s, ply):
        return 0
    entry = probe(s, p.key)
    if selective and not on_pv and settles(entry, ply, beta):
        return entry_score(entry, ply)
    frame.was_pv = entry_was_pv(entry)
    frame.network_score = c.NO_SCORE

    best = ply - c.MATE
    if p.checkers and ply < s.last_ply:
        note_threats(frame)
    else:  # stand pat
        end_line(s, ply, True)
        best = frame.static = static_score(s, ply, entry, 0, beta, on_pv)
        if not s.params.exact_leaf and settles(entry, ply, best) and abs(entry_score(entry, ply)) < c.MATE_BOUND:
            best = entry_score(entry, ply)
        if best >= beta or ply >= s.last_ply:
            if entry == NO_ENTRY and frame.network_score != c.NO_SCORE:
                record(s, ply, c.NO_MOVE, 0, 0, c.NO_BOUND)
            return (best + beta) // 2 if best >= beta and not s.careful and abs(beta) < c.MATE_BOUND else best
        alpha = max(alpha, best)

    best_move, searched = c.NO_MOVE, 0
    start_picking(frame, entry_move(entry), not p.checkers)
    while True:
        move = next_move(s, frame)
        if move == c.NO_MOVE:
            break
        if selective and best > -c.MATE_BOUND:
            frame.skip_quiets = True  # one evasion has shown that this is no mate
            if frame.stage == BAD_NOISY:
                break
            if not p.checkers and not is_promotion(move) and popcount(occupancy(p)) > _FEW_PIECES:
                if searched >= s.params.quiescence_moves and not _is_recapture(frame, move):
                    continue
                ceiling = _capture_ceiling(s, frame, move, alpha)
                if ceiling <= alpha:
                    best = max(best, ceiling)
                    continue
        if not is_legal(p, move):
            continue
        visit(s, ply, move)
        score = -quiesce(s, ply + 1, -beta, -alpha, on_pv)
        if s.stopped:
            return 0
        searched += 1
        best = max(best, score)
        if score > alpha:
            alpha, best_move = score, move
            if on_pv:
                extend_line(s, ply, move)
            if score >= beta:
                break
    record(s, ply, best_move, best, 0, c.LOWER if best >= beta else c.UPPER)
    return best
