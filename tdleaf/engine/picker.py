"""Hands out a node's moves, likely best first, generating each group only when it is reached."""

from tdleaf.engine import constants as c
from tdleaf.engine.exchange import PIECE_VALUES, exchange_gains, victim
from tdleaf.engine.history import capture_merit, quiet_merit
from tdleaf.engine.jit import inline, kernel
from tdleaf.engine.movegen import add_noisy_moves, add_quiet_moves, is_pseudo_legal
from tdleaf.engine.moves import flag
from tdleaf.engine.position import is_noisy
from tdleaf.engine.state import Frame, State
from tdleaf.engine.threats import endangered, note_threats, safety_gain

TABLE_MOVE, LIST_NOISY, GOOD_NOISY, LIST_QUIET, QUIET, BAD_NOISY = range(6)
_VICTIM_WEIGHT = 16
_INDEX_BITS = 9  # `order` holds a move's merit above its index, so that one max() finds the best


@inline
def start_picking(frame: Frame, table_move: int, skip_quiets: bool) -> None:
    frame.stage, frame.table_move, frame.skip_quiets = TABLE_MOVE, table_move, skip_quiets
    frame.cursor, frame.count, frame.bad_count, frame.tried_count = 0, 0, 0, 0
    if not skip_quiets:
        note_threats(frame)


@inline
def _take_best(frame: Frame) -> int:
    first, best = frame.cursor & 1023, -1 << 31
    for index in range(first, frame.count & 1023):
        best = max(best, frame.order[index] | index)
    chosen = best & (1 << _INDEX_BITS) - 1
    move = frame.moves[chosen]
    frame.moves[chosen], frame.order[chosen] = frame.moves[first], frame.order[first]
    frame.cursor += 1
    return move


@inline
def _list_noisy(s: State, frame: Frame) -> None:
    add_noisy_moves(frame)
    for index in range(frame.count):
        move = frame.moves[index]
        gain = PIECE_VALUES[victim(frame.position, move)] + (PIECE_VALUES[c.QUEEN] if flag(move) == c.QUEEN else 0)
        frame.order[index] = _VICTIM_WEIGHT * gain + capture_merit(s, frame.position, move) // 4 << _INDEX_BITS


@inline
def _list_quiet(s: State, ply: int) -> None:
    frame = s.frames[ply]
    add_quiet_moves(frame)
    in_danger = endangered(frame)
    for index in range(frame.cursor, frame.count):
        move = frame.moves[index]
        merit = quiet_merit(s, ply, move) + s.tuning.safety_merit * safety_gain(frame, move, in_danger)
        frame.order[index] = merit << _INDEX_BITS


@inline
def _next_good_noisy(frame: Frame) -> int:
    """Losing captures and under-promotions are put aside, at the used end of the list."""
    while frame.cursor < frame.count:
        move = _take_best(frame)
        if move != frame.table_move:
            if not c.KNIGHT <= flag(move) < c.QUEEN and exchange_gains(frame.position, move, 0):
                return move
            frame.moves[frame.bad_count] = move
            frame.bad_count += 1
    return c.NO_MOVE


@inline
def _is_playable(frame: Frame, move: int, noisy_too: bool) -> bool:
    if move == c.NO_MOVE or not is_pseudo_legal(frame.position, move):
        return False
    return noisy_too if is_noisy(frame.position, move) else not frame.skip_quiets


@kernel
def next_move(s: State, ply: int) -> int:
    """The next pseudo-legal move, or NO_MOVE: table move, good captures, killer, quiet moves, bad captures."""
    frame = s.frames[ply]
    if frame.stage == TABLE_MOVE:
        frame.stage = LIST_NOISY
        if _is_playable(frame, frame.table_move, True):
            return frame.table_move
    if frame.stage == LIST_NOISY:
        _list_noisy(s, frame)
        frame.stage = GOOD_NOISY
    if frame.stage == GOOD_NOISY:
        move = _next_good_noisy(frame)
        if move != c.NO_MOVE:
            return move
        frame.stage = LIST_QUIET
        if not frame.skip_quiets and frame.killer != frame.table_move and _is_playable(frame, frame.killer, False):
            return frame.killer
    if frame.stage == LIST_QUIET:
        if not frame.skip_quiets:
            _list_quiet(s, ply)
        frame.stage = QUIET
    if frame.stage == QUIET:
        while not frame.skip_quiets and frame.cursor < frame.count:
            move = _take_best(frame)
            if move != frame.table_move and move != frame.killer:
                return move
        frame.stage, frame.cursor = BAD_NOISY, 0
    if frame.cursor < frame.bad_count:
        frame.cursor += 1
        return frame.moves[frame.cursor - 1]
    return c.NO_MOVE
