"""The transposition table. A bucket is three entries of one word each, and a word with 21 bits of each one's key.

Threads share it without locks. A race can pair an entry with the wrong key, as a collision can, so a move from the
table is always tested before it is played.
"""

from tdleaf.engine import constants as c
from tdleaf.engine.intrinsics import load_word, prefetch, shift_right, store_word
from tdleaf.engine.jit import inline, kernel
from tdleaf.engine.memory import BUCKET_BYTES
from tdleaf.engine.state import State

NO_ENTRY = 0
_SLOTS, _CHECKS_OFFSET = 3, 24
_CHECK_BITS = 21
_CHECK_MASK = (1 << _CHECK_BITS) - 1
# From the low end: move (15 bits), score (16), network's score (15), depth (7), bound (2), former PV (1), age (5).
_SCORE_SHIFT, _STATIC_SHIFT, _DEPTH_SHIFT, _BOUND_SHIFT, _PV_SHIFT, _AGE_SHIFT = 15, 31, 46, 53, 55, 56
_MOVE_MASK, _SCORE_MASK, _STATIC_MASK, _DEPTH_MASK, _BOUND_MASK, _AGE_MASK = 0x7FFF, 0xFFFF, 0x7FFF, 0x7F, 3, 31
_SCORE_ZERO, _STATIC_ZERO = 1 << 15, 1 << 14
_DEPTH_SLACK = 3  # an entry gives way to one of the same position that is at most this much shallower
_DEPTH_PER_AGE = 4


@inline
def _bucket(s: State, key: int) -> int:
    return s.table_address + BUCKET_BYTES * shift_right((key & 0xFFFFFFFF) * s.table_buckets, 32)


@inline
def _check(key: int) -> int:
    return shift_right(key, 64 - _CHECK_BITS)


@inline
def _slot_of(checks: int, key: int) -> int:
    """The slot that holds the position, or -1."""
    for slot in range(_SLOTS):
        if checks >> _CHECK_BITS * slot & _CHECK_MASK == _check(key):
            return slot
    return -1


@inline
def expect_probe(s: State, key: int) -> None:
    prefetch(_bucket(s, key))


@inline
def probe(s: State, key: int) -> int:
    """The position's entry, or NO_ENTRY. A hit makes the entry young again."""
    bucket = _bucket(s, key)
    slot = _slot_of(load_word(bucket + _CHECKS_OFFSET), key)
    if slot < 0:
        return NO_ENTRY
    entry = load_word(bucket + 8 * slot)
    renewed = entry & ~(_AGE_MASK << _AGE_SHIFT) | (s.age & _AGE_MASK) << _AGE_SHIFT
    if renewed != entry:
        store_word(bucket + 8 * slot, renewed)
    return entry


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
def entry_was_pv(entry: int) -> bool:
    return entry >> _PV_SHIFT & 1 != 0


@inline
def entry_network_score(entry: int) -> int:
    stored = entry >> _STATIC_SHIFT & _STATIC_MASK
    return stored - _STATIC_ZERO if stored else c.NO_SCORE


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
def _least_useful_slot(s: State, bucket: int) -> int:
    least = 1 << 30
    for slot in range(_SLOTS):
        entry = load_word(bucket + 8 * slot)
        searches_ago = s.age - (entry >> _AGE_SHIFT) & _AGE_MASK
        worth = entry_depth(entry) + (entry != NO_ENTRY) - _DEPTH_PER_AGE * searches_ago
        least = min(least, 4 * worth + slot)
    return least & 3


@kernel
def record(s: State, ply: int, move: int, score: int, depth: int, bound: int) -> None:
    """Stores a result for frame `ply`, with the frame's network score and whether it was on a principal variation."""
    frame = s.frames[ply]
    key = frame.position.key
    bucket = _bucket(s, key)
    checks = load_word(bucket + _CHECKS_OFFSET)
    slot = _slot_of(checks, key)
    if slot < 0:
        slot = _least_useful_slot(s, bucket)
        others = checks & ~(_CHECK_MASK << _CHECK_BITS * slot)
        store_word(bucket + _CHECKS_OFFSET, others | _check(key) << _CHECK_BITS * slot)
    else:
        old = load_word(bucket + 8 * slot)
        if bound != c.EXACT and entry_depth(old) > depth + _DEPTH_SLACK + 2 * frame.was_pv:
            return
        if move == c.NO_MOVE:
            move = entry_move(old)
    entry = move | (_shift_mate(score, ply) + _SCORE_ZERO) << _SCORE_SHIFT
    if frame.network_score != c.NO_SCORE:
        entry |= (frame.network_score + _STATIC_ZERO) << _STATIC_SHIFT
    entry |= min(depth, _DEPTH_MASK) << _DEPTH_SHIFT | bound << _BOUND_SHIFT
    entry |= frame.was_pv << _PV_SHIFT | (s.age & _AGE_MASK) << _AGE_SHIFT
    store_word(bucket + 8 * slot, entry)
