"""The quantised network. Hidden sums are brought up to date move by move, only when a node is evaluated.

Each side views the board from its own end, mirrored so that its king is on files a to d.
"""

from tdleaf.engine import constants as c
from tdleaf.engine.bitboards import without_lowest
from tdleaf.engine.constants import LANES, LINEAR_SHIFT, OUTPUT_SHIFT, PATTERN_SHIFT
from tdleaf.engine.intrinsics import lowest_square, popcount
from tdleaf.engine.jit import entry_point, inline, kernel
from tdleaf.engine.moves import en_passant_victim, flag, new_piece, origin, target
from tdleaf.engine.patterns import count_patterns
from tdleaf.engine.position import king_square, occupancy, unpack
from tdleaf.engine.simd import accumulate, dot, load, minus, plus, store, total, weigh
from tdleaf.engine.state import FeatureLists, Frame, Position, State, WordRows

_KINGSIDE, _FLIP_FILES, _FLIP_RANKS = 4, 7, 56


@inline
def orientation(view: int, king: int) -> int:
    return (_FLIP_RANKS if view == c.BLACK else 0) | (_FLIP_FILES if king & _KINGSIDE else 0)


@inline
def piece_feature(piece: int, square: int, view: int, flip: int) -> int:
    """Own pawn, enemy pawn, own knight and so on, 64 squares each."""
    return 64 * (piece ^ view) + (square ^ flip)


@inline
def _sums_offset(s: State, ply: int, view: int) -> int:
    return (2 * ply + view) * s.hidden


@kernel
def _refresh(s: State, ply: int, view: int) -> None:
    frame = s.frames[ply]
    p = frame.position
    flip, squares = orientation(view, king_square(p, view)), occupancy(p)
    count, linear, sums = popcount(squares), 0, _sums_offset(s, ply, view)
    for index in range(count):
        square = lowest_square(squares)
        feature = piece_feature(p.board[square], square, view, flip)
        s.rows[index] = feature * s.hidden
        linear += s.linear[feature]
        squares = without_lowest(squares)
    for lane in range(0, s.hidden, LANES):
        vector = load(s.hidden_bias, lane)
        for index in range(count):
            vector = plus(vector, load(s.input, s.rows[index] + lane))
        store(s.accumulators, sums + lane, vector)
    frame.linear[view] = linear
    frame.fresh[view] = True


@inline
def _update(s: State, ply: int, view: int) -> None:
    """From the parent's sums, by the two or three features that the move changed."""
    frame, hidden = s.frames[ply], s.hidden
    before, after = _sums_offset(s, ply - 1, view), _sums_offset(s, ply, view)
    frame.linear[view] = s.frames[ply - 1].linear[view]
    frame.fresh[view] = True
    if frame.move == c.NO_MOVE:
        for lane in range(0, hidden, LANES):
            store(s.accumulators, after + lane, load(s.accumulators, before + lane))
        return
    flip, end = orientation(view, king_square(frame.position, view)), target(frame.move)
    left = piece_feature(frame.moved, origin(frame.move), view, flip)
    arrived = piece_feature(frame.position.board[end], end, view, flip)
    frame.linear[view] += s.linear[arrived] - s.linear[left]
    if frame.captured == c.EMPTY:
        for lane in range(0, hidden, LANES):
            change = minus(load(s.input, arrived * hidden + lane), load(s.input, left * hidden + lane))
            store(s.accumulators, after + lane, plus(load(s.accumulators, before + lane), change))
        return
    victim_square = en_passant_victim(end) if flag(frame.move) == c.EN_PASSANT else end
    taken = piece_feature(frame.captured, victim_square, view, flip)
    frame.linear[view] -= s.linear[taken]
    for lane in range(0, hidden, LANES):
        gone = plus(load(s.input, left * hidden + lane), load(s.input, taken * hidden + lane))
        change = minus(load(s.input, arrived * hidden + lane), gone)
        store(s.accumulators, after + lane, plus(load(s.accumulators, before + lane), change))


@inline
def _needs_refresh(frame: Frame, view: int) -> bool:
    move = frame.move
    crossed = frame.moved == new_piece(c.KING, view) and (origin(move) ^ target(move)) & _KINGSIDE != 0
    return crossed or flag(move) == c.CASTLING


@inline
def _catch_up(s: State, ply: int, view: int) -> None:
    known = ply
    while not s.frames[known].fresh[view]:
        if known == 0 or _needs_refresh(s.frames[known], view):
            _refresh(s, known, view)
        else:
            known -= 1
    for step in range(known + 1, ply + 1):
        _update(s, step, view)


@inline
def bucket_of(s: State, ply: int) -> int:
    return s.bucket[popcount(occupancy(s.frames[ply].position))]


@kernel
def pattern_score(s: State, ply: int) -> int:
    """In 1/256 centipawn. It leaves the counts and attacks in `s.patterns`."""
    p, bucket = s.frames[ply].position, bucket_of(s, ply)
    count_patterns(p, s.patterns)
    ours, theirs, score = c.PATTERNS * p.side, c.PATTERNS * (p.side ^ 1), 0
    for lane in range(0, c.PATTERNS, LANES):
        lead = minus(load(s.patterns.counts, ours + lane), load(s.patterns.counts, theirs + lane))
        score += total(dot(lead, load(s.pattern, c.PATTERNS * bucket + lane)))
    return score << LINEAR_SHIFT - PATTERN_SHIFT


@kernel
def piece_score(s: State, ply: int) -> int:
    """All of the score but the patterns' part, in 1/256 centipawn."""
    for view in range(2):
        _catch_up(s, ply, view)
    frame, hidden = s.frames[ply], s.hidden
    bucket = bucket_of(s, ply)
    side = frame.position.side
    ours, theirs, weights = _sums_offset(s, ply, side), _sums_offset(s, ply, side ^ 1), 2 * hidden * bucket
    sums = weigh(load(s.accumulators, ours), load(s.output, weights))
    for lane in range(LANES, hidden, LANES):
        sums = accumulate(sums, weigh(load(s.accumulators, ours + lane), load(s.output, weights + lane)))
    for lane in range(0, hidden, LANES):
        sums = accumulate(sums, weigh(load(s.accumulators, theirs + lane), load(s.output, weights + hidden + lane)))
    linear = (frame.linear[side] - frame.linear[side ^ 1]) >> 1
    return (total(sums) * s.output_scale >> OUTPUT_SHIFT) + s.output_bias[bucket] + linear


@inline
def list_pieces(p: Position, view: int, features: FeatureLists, row: int, place: int) -> None:
    """Fills the first 32 columns."""
    squares, flip = occupancy(p), orientation(view, king_square(p, view))
    for index in range(popcount(squares)):
        square = lowest_square(squares)
        features[row, place, index] = piece_feature(p.board[square], square, view, flip)
        squares = without_lowest(squares)
    for index in range(popcount(occupancy(p)), c.MAX_PIECES):
        features[row, place, index] = c.NO_FEATURE


@inline
def list_patterns(s: State, view: int, features: FeatureLists, row: int, place: int) -> None:
    """Fills the last 64 columns with the counts that `s.patterns` has."""
    end = (2 * row + place + 1) * features.shape[2]
    for lane in range(0, c.PATTERNS, LANES):
        store(features, end - c.PATTERNS + lane, load(s.patterns.counts, c.PATTERNS * view + lane))


@entry_point
def list_inputs(s: State, packed: WordRows, features: FeatureLists) -> None:
    """Fills [positions, 2, 32 + 64] with features and then counts of patterns: the mover's view, then the other's."""
    p = s.frames[0].position
    has_patterns = features.shape[2] > c.MAX_PIECES
    for row in range(len(packed)):
        unpack(packed[row], p)
        if has_patterns:
            count_patterns(p, s.patterns)
        for place in range(2):
            list_pieces(p, p.side ^ place, features, row, place)
            if has_patterns:
                list_patterns(s, p.side ^ place, features, row, place)
