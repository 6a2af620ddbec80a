"""Hands out a node's moves, likely best first, generating each group only when it is reached."""

from tdleaf.engine import constants as c
from tdleaf.engine.bitboards import bit, without_lowest
from tdleaf.engine.exchange import PIECE_VALUES, exchange_gains, victim
from tdleaf.engine.history import capture_history, note_quiet_histories, quiet_history
from tdleaf.engine.intrinsics import lowest_square
from tdleaf.engine.jit import inline, kernel
from tdleaf.engine.movegen import add_noisy_moves, add_pawn_pushes_and_castling, is_pseudo_legal, moves_of_piece
from tdleaf.engine.moves import flag, new_move, target
from tdleaf.engine.position import is_noisy, occupancy
from tdleaf.engine.simd import INT_LANES, all_ints, greatest, larger, load, store
from tdleaf.engine.state import Frame, State
from tdleaf.engine.threats import is_endangered

TABLE_MOVE, LIST_NOISY, GOOD_NOISY, LIST_QUIET, QUIET, BAD_NOISY = range(6)
_VICTIM_WEIGHT = 16
_INDEX_BITS = 9  # `order` holds a move's merit above its index, so that one maximum finds the best
_TAKEN = -(1 << 31)


@inline
def start_picking(frame: Frame, table_move: int, skip_quiets: bool) -> None:
    """Unless `skip_quiets`, the frame's threats must have been noted."""
    frame.stage = TABLE_MOVE
    frame.table_move = table_move
    frame.skip_quiets = skip_quiets
    frame.bad_count, frame.tried_count = 0, 0


@inline
def _close_list(frame: Frame) -> None:
    frame.taken = 0
    store(frame.order, frame.count, all_ints(_TAKEN))


@inline
def _take_best(frame: Frame) -> int:
    best = load(frame.order, 0)
    for lane in range(INT_LANES, frame.count, INT_LANES):
        best = larger(best, load(frame.order, lane))
    index = greatest(best) & (1 << _INDEX_BITS) - 1
    frame.order[index] = _TAKEN
    frame.taken += 1
    return frame.moves[index]


@kernel
def _list_noisy(s: State, frame: Frame) -> None:
    p = frame.position
    frame.count = 0
    add_noisy_moves(frame)
    index = 0
    while index < frame.count:
        move = frame.moves[index]
        gain = PIECE_VALUES[victim(p, move)] + (PIECE_VALUES[c.QUEEN] if flag(move) == c.QUEEN else 0)
        frame.order[index] = _VICTIM_WEIGHT * gain + (capture_history(s, p, move) >> 2) << _INDEX_BITS | index
        index += 1
    _close_list(frame)


@inline
def _list_quiet_moves_of(s: State, frame: Frame, kind: int) -> None:
    """By history. Safe checks and escapes from an attack come sooner, and moves into a lesser piece's reach later."""
    p, count, escape = frame.position, frame.count, s.params.escape_history
    pieces = p.kinds[kind] & p.colours[p.side]
    unsafe, attacked = frame.unsafe[kind], frame.attacked
    safe_checks, check = frame.checks[kind] & ~attacked, s.params.check_history
    while pieces:
        start = lowest_square(pieces)
        pieces = without_lowest(pieces)
        ends = moves_of_piece(kind, start, occupancy(p)) & ~occupancy(p)
        note_quiet_histories(s, frame, start)
        on_attacked_square = on_free_square = 0
        if is_endangered(frame, kind, start):
            on_attacked_square = escape
            on_free_square = escape * (2 + (kind >= c.ROOK) + (kind == c.QUEEN))
        while ends:
            end = lowest_square(ends)
            ends = without_lowest(ends)
            safety = on_attacked_square if attacked & bit(end) else on_free_square
            safety = -escape if unsafe & bit(end) else safety
            merit = 2 * s.by_target[end] + safety + (check if safe_checks & bit(end) else 0)
            frame.moves[count] = new_move(start, end, c.PLAIN)
            frame.order[count] = merit << _INDEX_BITS | count
            count += 1
    frame.count = count


@kernel
def _list_quiet(s: State, frame: Frame) -> None:
    frame.count = 0
    add_pawn_pushes_and_castling(frame)
    index = 0
    while index < frame.count:
        move = frame.moves[index]
        check = s.params.check_history if frame.checks[c.PAWN] & ~frame.attacked & bit(target(move)) else 0
        frame.order[index] = quiet_history(s, frame, move) + check << _INDEX_BITS | index
        index += 1
    _list_quiet_moves_of(s, frame, c.KNIGHT)
    _list_quiet_moves_of(s, frame, c.BISHOP)
    _list_quiet_moves_of(s, frame, c.ROOK)
    _list_quiet_moves_of(s, frame, c.QUEEN)
    _list_quiet_moves_of(s, frame, c.KING)
    _close_list(frame)


@inline
def _affordable_loss(s: State, frame: Frame, move: int) -> int:
    """A capture that loses a little still comes early, if it takes much or has often caused a cut-off."""
    p = frame.position
    if s.careful or frame.skip_quiets or flag(move) != c.PLAIN:
        return 0
    return PIECE_VALUES[victim(p, move)] // 3 + (capture_history(s, p, move) >> 5)


@inline
def _next_good_noisy(s: State, frame: Frame) -> int:
    """Losing captures and under-promotions are put aside."""
    while frame.taken < frame.count:
        move = _take_best(frame)
        if move != frame.table_move:
            is_under_promotion = c.KNIGHT <= flag(move) < c.QUEEN
            if not is_under_promotion and exchange_gains(frame.position, move, -_affordable_loss(s, frame, move)):
                return move
            frame.bad_moves[frame.bad_count] = move
            frame.bad_count += 1
    return c.NO_MOVE


@inline
def _is_playable(frame: Frame, move: int, noisy_too: bool) -> bool:
    if move == c.NO_MOVE or not is_pseudo_legal(frame.position, move):
        return False
    return noisy_too if is_noisy(frame.position, move) else not frame.skip_quiets


@kernel
def next_move(s: State, frame: Frame) -> int:
    """The next pseudo-legal move, or NO_MOVE: table move, good captures, killer, quiet moves, bad captures."""
    if frame.stage == TABLE_MOVE:
        frame.stage = LIST_NOISY
        if _is_playable(frame, frame.table_move, True):
            return frame.table_move
    if frame.stage == LIST_NOISY:
        _list_noisy(s, frame)
        frame.stage = GOOD_NOISY
    if frame.stage == GOOD_NOISY:
        move = _next_good_noisy(s, frame)
        if move != c.NO_MOVE:
            return move
        frame.stage = LIST_QUIET
        if not frame.skip_quiets and frame.killer != frame.table_move and _is_playable(frame, frame.killer, False):
            return frame.killer
    if frame.stage == LIST_QUIET:
        if not frame.skip_quiets:
            _list_quiet(s, frame)
        frame.stage = QUIET
    if frame.stage == QUIET:
        while not frame.skip_quiets and frame.taken < frame.count:
            move = _take_best(frame)
            if move != frame.table_move and move != frame.killer:
                return move
        frame.stage, frame.taken = BAD_NOISY, 0
    if frame.taken < frame.bad_count:
        frame.taken += 1
        return frame.bad_moves[frame.taken - 1]
    return c.NO_MOVE
