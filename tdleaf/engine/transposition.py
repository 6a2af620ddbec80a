"""The transposition table. An entry is one word, so threads share the table without locks."""

from tdleaf.engine import constants as c
from tdleaf.engine.intrinsics import load_word, prefetch, store_word
from tdleaf.engine.jit import inline
from tdleaf.engine.state import State

NO_ENTRY = 0
# From the low end: move (15 bits), score (16), depth (7), bound (2), age (3), and the key's top 21 bits.
_SCORE_SHIFT, _DEPTH_SHIFT, _BOUND_SHIFT, _AGE_SHIFT, _CHECK_SHIFT = 15, 31, 38, 40, 43
_MOVE_MASK, _SCORE_MASK, _DEPTH_MASK, _BOUND_MASK, _AGE_MASK = 0x7FFF, 0xFFFF, 0x7F, 3, 7
_SCORE_ZERO = 1 << 15
_DEPTH_SLACK = 3  # an entry of this search gives way to one that is at most this much shallower


@inline
def _address(s: State, key: int) -> int:
    return s.table_address + 8 * (key & s.table_mask)


@inline
def expect_probe(s: State, key: int) -> None:
    prefetch(_address(s, key))


@inline
def probe(s: State, key: int) -> int:
    entry = load_word(_address(s, key))
    return entry if (entry ^ key) >> _CHECK_SHIFT == 0 else NO_ENTRY


@inline
def entry_move(entry: int) -> int:
    return entry & _MOVE_MASK


@inline
def entry_depth(entry: int) -> int:
    return entry >> _DEPTH_SHIFT & _DEPTH_MASK


@inline
def entry_bound(entry: int) -> int:
    return entry >> _BOUND_SHIFT & _BOUND_MASK


@inline
def _shift_mate(score: int, plies: int) -> int:
    """The table counts a mate's distance from its own position, the search from the root."""
    if score > c.MATE_BOUND:
        return score + plies
    return score - plies if score < -c.MATE_BOUND else score


@inline
def entry_score(entry: int, ply: int) -> int:
    return _shift_mate((entry >> _SCORE_SHIFT & _SCORE_MASK) - _SCORE_ZERO, -ply)


@inline
def settles(entry: int, ply: int, threshold: int) -> bool:
    """Whether the entry's bound shows on which side of `threshold` the true score lies."""
    return entry_bound(entry) & (c.LOWER if entry_score(entry, ply) >= threshold else c.UPPER) != 0


@inline
def record(s: State, ply: int, move: int, score: int, depth: int, bound: int) -> None:
    key, age = s.frames[ply].position.key, s.age & _AGE_MASK
    old = load_word(_address(s, key))
    if bound != c.EXACT and old >> _AGE_SHIFT & _AGE_MASK == age and entry_depth(old) > depth + _DEPTH_SLACK:
        return
    if move == c.NO_MOVE and (old ^ key) >> _CHECK_SHIFT == 0:
        move = entry_move(old)
    entry = move | (_shift_mate(score, ply) + _SCORE_ZERO) << _SCORE_SHIFT | min(depth, _DEPTH_MASK) << _DEPTH_SHIFT
    entry |= bound << _BOUND_SHIFT | age << _AGE_SHIFT | key >> _CHECK_SHIFT << _CHECK_SHIFT
    store_word(_address(s, key), entry)
