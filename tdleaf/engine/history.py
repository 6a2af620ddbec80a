"""Which moves have caused cut-offs: by squares, by what they take, and as replies to earlier moves."""

from tdleaf.engine import constants as c
from tdleaf.engine.exchange import victim
from tdleaf.engine.jit import inline, kernel
from tdleaf.engine.moves import origin, origin_and_target, target
from tdleaf.engine.position import is_noisy
from tdleaf.engine.state import MAX_TRIED, NO_PIECE_SQUARE, Frame, Position, State
from tdleaf.engine.threats import exposure

_LIMIT_SHIFT = 14  # histories stay within ± 2^14
_BONUS_PER_DEPTH, _BONUS_OFFSET, _MAX_BONUS = 300, 200, 2400


@inline
def _piece_square(p: Position, move: int) -> int:
    return (64 * p.board[origin(move)] + target(move)) & 1023


@inline
def _earlier_move(s: State, ply: int, back: int) -> int:
    return (s.frames[ply - back].piece_square if ply >= back else NO_PIECE_SQUARE) & 1023


@inline
def quiet_merit(s: State, ply: int, move: int) -> int:
    p = s.frames[ply].position
    reply = _piece_square(p, move)
    follows = s.continuation[_earlier_move(s, ply, 0), reply] + s.continuation[_earlier_move(s, ply, 1), reply]
    return s.quiet_history[p.side & 1, exposure(s.frames[ply], move), origin_and_target(move)] + follows


@inline
def capture_merit(s: State, p: Position, move: int) -> int:
    return s.capture_history[_piece_square(p, move), victim(p, move)]


@inline
def _bonus(depth: int) -> int:
    return min(_BONUS_PER_DEPTH * depth - _BONUS_OFFSET, _MAX_BONUS)


@inline
def _nudged(merit: int, bonus: int) -> int:
    return merit + bonus - (merit * abs(bonus) >> _LIMIT_SHIFT)


@inline
def _credit(s: State, ply: int, move: int, bonus: int) -> None:
    p = s.frames[ply].position
    reply = _piece_square(p, move)
    if is_noisy(p, move):
        s.capture_history[reply, victim(p, move)] = _nudged(capture_merit(s, p, move), bonus)
        return
    merits, squares = s.quiet_history[p.side, exposure(s.frames[ply], move)], origin_and_target(move)
    merits[squares] = _nudged(merits[squares], bonus)
    for back in range(2 * s.tuning.continuation_history):
        earlier = _earlier_move(s, ply, back)
        if earlier != NO_PIECE_SQUARE:
            s.continuation[earlier, reply] = _nudged(s.continuation[earlier, reply], bonus)


@inline
def note_tried(frame: Frame, move: int) -> None:
    if frame.tried_count < MAX_TRIED:
        frame.tried[frame.tried_count] = move
        frame.tried_count += 1


@kernel
def reward_cutoff(s: State, ply: int, move: int, depth: int) -> None:
    """Credits `move`, and debits those tried before it. A capture says nothing against quiet moves."""
    frame = s.frames[ply]
    frame.cutoffs += 1
    bonus, quiet = _bonus(depth), not is_noisy(frame.position, move)
    if quiet:
        frame.killer = move
    _credit(s, ply, move, bonus)
    for index in range(frame.tried_count):
        if quiet or is_noisy(frame.position, frame.tried[index]):
            _credit(s, ply, frame.tried[index], -bonus)


@inline
def reward_last_move(s: State, ply: int, depth: int) -> None:
    """For a node where no move was good enough: credits the quiet move that led to it."""
    frame = s.frames[ply]
    if ply > 0 and frame.move != c.NO_MOVE and not is_noisy(s.frames[ply - 1].position, frame.move):
        _credit(s, ply - 1, frame.move, _bonus(depth) // 2)
