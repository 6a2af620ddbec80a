"""The quantised network. Hidden sums are brought up to date move by move, only when a node is evaluated.

Each side views the board from its own end, mirrored so that its king is on files a to d.
"""

from tdleaf.engine import constants as c
from tdleaf.engine.bitboards import without_lowest
from tdleaf.engine.intrinsics import lowest_square, popcount
from tdleaf.engine.jit import entry_point, inline, kernel
from tdleaf.engine.moves import en_passant_victim, flag, new_piece, origin, target
from tdleaf.engine.patterns import count_patterns
from tdleaf.engine.position import king_square, occupancy, unpack
from tdleaf.engine.simd import LANES, accumulate, dot, load, minus, plus, store, total, weigh
from tdleaf.engine.state import UNSCORED, FeatureLists, Frame, State, WordRows
from tdleaf.nn.weights import NO_FEATURE

LINEAR_SHIFT = 8  # the linear term and the output bias are in 1/256 centipawn
PATTERN_SHIFT = 5  # and the patterns' weights in 1/32
OUTPUT_SHIFT = 24  # the fixed point of `output_scale`
ANY_MARGIN = 1 << 20
_KINGSIDE, _FLIP_FILES, _FLIP_RANKS = 4, 7, 56


@inline
def _orientation(view: int, king: int) -> int:
    return (_FLIP_RANKS if view == c.BLACK else 0) | (_FLIP_FILES if king & _KINGSIDE else 0)


@inline
def _feature(piece: int, square: int, view: int, orientation: int) -> int:
    """Own pawn, enemy pawn, own knight and so on, 64 squares each."""
    return 64 * (piece ^ view) + (square ^ orientation)


@inline
def _sums_offset(s: State, ply: int, view: int) -> int:
    return (2 * ply + view) * s.hidden


@kernel
def _refresh(s: State, ply: int, view: int) -> None:
    frame = s.frames[ply]
    p = frame.position
    orientation, squares = _orientation(view, king_square(p, view)), occupancy(p)
    count, linear, sums = popcount(squares), 0, _sums_offset(s, ply, view)
    for index in range(count):
        square = lowest_square(squares)
        feature = _feature(p.board[square], square, view, orientation)
        s.rows[index] = feature * s.hidden
        linear += s.linear[feature]
        squares = without_lowest(squares)
    for lane in range(0, s.hidden, LANES):
        vector = load(s.hidden_bias, lane)
        for index in range(count):
            vector = plus(vector, load(s.input, s.rows[index] + lane))
        store(s.accumulators, sums + lane, vector)
    frame.linear[view], frame.fresh[view] = linear, True


@inline
def _update(s: State, ply: int, view: int) -> None:
    """From the parent's sums, by the two or three features that the move changed."""
    frame, hidden = s.frames[ply], s.hidden
    before, after = _sums_offset(s, ply - 1, view), _sums_offset(s, ply, view)
    frame.linear[view], frame.fresh[view] = s.frames[ply - 1].linear[view], True
    if frame.move == c.NO_MOVE:
        for lane in range(0, hidden, LANES):
            store(s.accumulators, after + lane, load(s.accumulators, before + lane))
        return
    orientation, end = _orientation(view, king_square(frame.position, view)), target(frame.move)
    left = _feature(frame.moved, origin(frame.move), view, orientation)
    arrived = _feature(frame.position.board[end], end, view, orientation)
    frame.linear[view] += s.linear[arrived] - s.linear[left]
    if frame.captured == c.EMPTY:
        for lane in range(0, hidden, LANES):
            change = minus(load(s.input, arrived * hidden + lane), load(s.input, left * hidden + lane))
            store(s.accumulators, after + lane, plus(load(s.accumulators, before + lane), change))
        return
    victim_square = en_passant_victim(end) if flag(frame.move) == c.EN_PASSANT else end
    taken = _feature(frame.captured, victim_square, view, orientation)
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
def _bucket(s: State, ply: int) -> int:
    return s.bucket[popcount(occupancy(s.frames[ply].position))]


@kernel
def _pattern_score(s: State, ply: int) -> int:
    p, bucket = s.frames[ply].position, _bucket(s, ply)
    count_patterns(p, s.tally)
    ours, theirs, score = c.PATTERNS * p.side, c.PATTERNS * (p.side ^ 1), 0
    for lane in range(0, c.PATTERNS, LANES):
        lead = minus(load(s.tally.counts, ours + lane), load(s.tally.counts, theirs + lane))
        score += total(dot(lead, load(s.pattern, c.PATTERNS * bucket + lane)))
    return score << LINEAR_SHIFT - PATTERN_SHIFT


@kernel
def score_pieces(s: State, ply: int) -> None:
    """Works out all of the score but the patterns' part."""
    for view in range(2):
        _catch_up(s, ply, view)
    frame, hidden = s.frames[ply], s.hidden
    bucket = _bucket(s, ply)
    side = frame.position.side
    ours, theirs, weights = _sums_offset(s, ply, side), _sums_offset(s, ply, side ^ 1), 2 * hidden * bucket
    sums = weigh(load(s.accumulators, ours), load(s.output, weights))
    for lane in range(LANES, hidden, LANES):
        sums = accumulate(sums, weigh(load(s.accumulators, ours + lane), load(s.output, weights + lane)))
    for lane in range(0, hidden, LANES):
        sums = accumulate(sums, weigh(load(s.accumulators, theirs + lane), load(s.output, weights + hidden + lane)))
    linear = (frame.linear[side] - frame.linear[side ^ 1]) >> 1
    frame.piece_score = (total(sums) * s.output_scale >> OUTPUT_SHIFT) + s.output_bias[bucket] + linear


@inline
def _centipawns(fine: int) -> int:
    return max(-c.MAX_EVAL, min(c.MAX_EVAL, (fine + (1 << LINEAR_SHIFT - 1)) >> LINEAR_SHIFT))


@inline
def lazy_score(s: State, ply: int, threshold: int, margin: int) -> int:
    """The network's score of frame `ply`, in centipawns for the side to move: exact if near `threshold`.

    A move changes the patterns only a little, so beyond `margin` those of the position before will do.
    """
    frame = s.frames[ply]
    if frame.piece_score == UNSCORED:
        score_pieces(s, ply)
    fine = frame.piece_score
    if not s.has_patterns:
        return _centipawns(fine)
    if abs(_centipawns(fine + frame.pattern_score) - threshold) < margin:
        frame.pattern_score = _pattern_score(s, ply)
    return _centipawns(fine + frame.pattern_score)


@entry_point
def evaluate(s: State, ply: int) -> int:
    """The exact score."""
    return lazy_score(s, ply, 0, ANY_MARGIN)


@entry_point
def list_features(s: State, packed: WordRows, features: FeatureLists) -> None:
    """Fills [positions, 2, 32 + 64] with features and then counts of patterns: the mover's view, then the other's."""
    p = s.frames[0].position
    for row in range(len(packed)):
        unpack(packed[row], p)
        count_patterns(p, s.tally)
        for place in range(2):
            view, squares = p.side ^ place, occupancy(p)
            orientation = _orientation(view, king_square(p, view))
            for index in range(popcount(squares)):
                square = lowest_square(squares)
                features[row, place, index] = _feature(p.board[square], square, view, orientation)
                squares = without_lowest(squares)
            for index in range(popcount(occupancy(p)), c.MAX_PIECES):
                features[row, place, index] = NO_FEATURE
            for lane in range(0, c.PATTERNS, LANES):
                counts = load(s.tally.counts, c.PATTERNS * view + lane)
                store(features, (2 * row + place) * features.shape[2] + c.MAX_PIECES + lane, counts)
