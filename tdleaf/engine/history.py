"""History heuristics: which moves have caused cut-offs, by squares, by what they take, and after earlier moves."""

from tdleaf.engine import constants as c
from tdleaf.engine.exchange import victim
from tdleaf.engine.jit import inline, kernel
from tdleaf.engine.moves import origin, target
from tdleaf.engine.position import is_noisy
from tdleaf.engine.simd import choose, halved, load, plus, store
from tdleaf.engine.state import MAX_TRIED, NO_PIECE_SQUARE, PIECE_SQUARES, Frame, Position, State
from tdleaf.engine.threats import exposure

_LIMIT_SHIFT = 14  # histories stay within ± 2^14
_MAX_STATIC_BONUS = 1400
_FEW_MOVES = _FEW_PLIES = 4


@inline
def _piece_square(p: Position, move: int) -> int:
    return (64 * p.board[origin(move)] + target(move)) & 1023


@inline
def _earlier_move(frame: Frame, plies_back: int) -> int:
    return frame.recent_moves >> 16 * (plies_back - 1) & 1023


@inline
def quiet_history(s: State, frame: Frame, move: int) -> int:
    """The butterfly history of a quiet move, and its continuation histories one, two and four plies back."""
    p = frame.position
    reply = _piece_square(p, move)
    total = s.butterfly[p.side & 1, origin(move), exposure(frame, move), target(move)]
    total += s.continuation[_earlier_move(frame, 1), reply] + s.continuation[_earlier_move(frame, 2), reply]
    return total + (s.continuation[_earlier_move(frame, 4), reply] >> 1)


@inline
def note_quiet_histories(s: State, frame: Frame, start: int) -> None:
    """Fills `s.by_target` with half the `quiet_history` of the piece on `start`, for all 64 squares at once."""
    p = frame.position
    piece = 64 * p.board[start]
    butterfly = 64 * (4 * (64 * p.side + start) + 2 * (frame.attacked >> start & 1))
    for lane in range(0, 64, c.LANES):
        free, attacked = load(s.butterfly, butterfly + lane), load(s.butterfly, butterfly + 64 + lane)
        total = halved(choose(frame.attacked >> lane, attacked, free))
        last = load(s.continuation, _earlier_move(frame, 1) * PIECE_SQUARES + piece + lane)
        second = load(s.continuation, _earlier_move(frame, 2) * PIECE_SQUARES + piece + lane)
        fourth = load(s.continuation, _earlier_move(frame, 4) * PIECE_SQUARES + piece + lane)
        total = plus(plus(total, halved(halved(fourth))), plus(halved(last), halved(second)))
        store(s.by_target, lane, total)


@inline
def capture_history(s: State, p: Position, move: int) -> int:
    return s.captures[_piece_square(p, move), victim(p, move)]


@inline
def bonus(s: State, depth: int) -> int:
    return min(s.params.bonus_per_depth * depth - s.params.bonus_offset, s.params.max_bonus)


@inline
def malus(s: State, depth: int) -> int:
    return -min(s.params.malus_per_depth * depth - s.params.bonus_offset, s.params.max_bonus)


@inline
def _nudged(history: int, amount: int) -> int:
    return history + amount - (history * abs(amount) >> _LIMIT_SHIFT)


@inline
def _credit_butterfly(s: State, frame: Frame, move: int, amount: int) -> None:
    by_target = s.butterfly[frame.position.side & 1, origin(move), exposure(frame, move)]
    by_target[target(move)] = _nudged(by_target[target(move)], amount)


@inline
def credit_continuations(s: State, frame: Frame, move: int, amount: int) -> None:
    reply = _piece_square(frame.position, move)
    for plies_back in (1, 2, 4):
        earlier = _earlier_move(frame, plies_back)
        if earlier != NO_PIECE_SQUARE:
            s.continuation[earlier, reply] = _nudged(s.continuation[earlier, reply], amount)


@kernel
def credit(s: State, frame: Frame, move: int, amount: int) -> None:
    """The frame's threats must have been noted."""
    p = frame.position
    if is_noisy(p, move):
        s.captures[_piece_square(p, move), victim(p, move)] = _nudged(capture_history(s, p, move), amount)
    else:
        _credit_butterfly(s, frame, move, amount)
        credit_continuations(s, frame, move, amount)


@inline
def note_tried(frame: Frame, move: int) -> None:
    if frame.tried_count < MAX_TRIED:
        frame.tried[frame.tried_count] = move
        frame.tried_count += 1


@kernel
def reward_cutoff(s: State, frame: Frame, move: int, depth: int) -> None:
    """Credits `move`, and debits those tried before it. A capture says nothing against quiet moves."""
    frame.cutoffs += 1
    quiet = not is_noisy(frame.position, move)
    if quiet:
        frame.killer = move
    credit(s, frame, move, bonus(s, depth))
    for index in range(frame.tried_count):
        if quiet or is_noisy(frame.position, frame.tried[index]):
            credit(s, frame, frame.tried[index], malus(s, depth))


@inline
def _follows_quiet_move(s: State, ply: int) -> bool:
    move = s.frames[ply].move
    return ply > 0 and move != c.NO_MOVE and not is_noisy(s.frames[ply - 1].position, move)


@inline
def _surprise(s: State, ply: int, depth: int, best: int) -> int:
    """From 0 to 7: how much it says for the last move that no reply scored above `best`."""
    frame, parent, margin = s.frames[ply], s.frames[ply - 1], s.params.surprise_margin
    came_late = parent.tried_count > _FEW_MOVES
    fell_here = frame.static != c.NO_SCORE and best < frame.static - margin
    rose_there = parent.static != c.NO_SCORE and -best > parent.static + margin
    return (depth > _FEW_PLIES) + 2 * (came_late + fell_here + rose_there)


@inline
def reward_last_move(s: State, ply: int, depth: int, best: int) -> None:
    """For a node where no move was good enough: credits the quiet move that led to it."""
    if _follows_quiet_move(s, ply):
        quarters = 2 if s.careful else _surprise(s, ply, depth, best)
        credit(s, s.frames[ply - 1], s.frames[ply].move, bonus(s, depth) * quarters // 4)


@inline
def debit_last_move(s: State, ply: int, depth: int) -> None:
    """For a node where the table has a refutation: debits the quiet move that led to it, if that was tried early."""
    if not s.careful and _follows_quiet_move(s, ply) and s.frames[ply - 1].tried_count <= 1:
        credit_continuations(s, s.frames[ply - 1], s.frames[ply].move, malus(s, depth) // 2)


@inline
def reward_static_change(s: State, ply: int) -> None:
    """Credits the quiet move that led here with what it did for its side's static score."""
    frame = s.frames[ply]
    if _follows_quiet_move(s, ply) and frame.static != c.NO_SCORE and s.frames[ply - 1].static != c.NO_SCORE:
        gain = -(frame.static + s.frames[ply - 1].static) * s.params.static_change_bonus >> 4
        _credit_butterfly(s, s.frames[ply - 1], frame.move, max(-_MAX_STATIC_BONUS, min(gain, _MAX_STATIC_BONUS)))
