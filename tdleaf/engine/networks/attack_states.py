"""The quantised network of `nn/architectures/attack_states.py`. Its pieces' part is that of `two_view_screlu`.

The narrow layer is one vector wide, and is summed anew whenever the patterns are counted.
"""

from tdleaf.engine import constants as c
from tdleaf.engine.bitboards import without_lowest
from tdleaf.engine.constants import LANES, LINEAR_SHIFT, OUTPUT_SHIFT, PATTERN_SHIFT
from tdleaf.engine.intrinsics import lowest_square, popcount
from tdleaf.engine.jit import entry_point, inline, kernel
from tdleaf.engine.networks import two_view_screlu
from tdleaf.engine.networks.accumulators import list_pieces, orientation, output_bucket, piece_feature
from tdleaf.engine.networks.patterns import count_patterns, guarded
from tdleaf.engine.networks.two_view_screlu import list_patterns
from tdleaf.engine.position import king_square, occupancy, unpack
from tdleaf.engine.simd import accumulate, dot, load, plus, total, weigh
from tdleaf.engine.state import FeatureLists, Network, Position, State, WordRows

# Where each tensor begins among the network's spare weights.
_STATE_FEATURES = 4 * c.FEATURES
ROWS = 0
BIAS = ROWS + _STATE_FEATURES * LANES
OUTPUT = BIAS + LANES
TEMPO = OUTPUT + c.MAX_BUCKETS * 2 * LANES
LINEAR = TEMPO + c.MAX_BUCKETS * c.PATTERNS
_TEMPO_MEMORY_SHIFT = 4


@inline
def _feature(p: Position, square: int, view: int, flip: int, by_viewer: int, by_other: int) -> int:
    """`by_viewer` and `by_other` are the squares that each side attacks."""
    state = (by_viewer >> square & 1) + 2 * (by_other >> square & 1)
    return c.FEATURES * state + piece_feature(p.board[square], square, view, flip)


@kernel
def pattern_score(s: State, net: Network, ply: int) -> int:
    """In 1/256 centipawn."""
    score = two_view_screlu.pattern_score(s, net, ply)
    p = s.frames[ply].position
    bucket = output_bucket(net, p)
    us, them = p.side, p.side ^ 1
    by_us, by_them = guarded(s.patterns, us), guarded(s.patterns, them)
    our_flip = orientation(us, king_square(p, us), c.KINGSIDE)
    their_flip = orientation(them, king_square(p, them), c.KINGSIDE)
    ours = theirs = load(net.spare, BIAS)
    squares, linear = occupancy(p), 0
    while squares:
        square = lowest_square(squares)
        our_feature = _feature(p, square, us, our_flip, by_us, by_them)
        their_feature = _feature(p, square, them, their_flip, by_them, by_us)
        ours = plus(ours, load(net.spare, ROWS + our_feature * LANES))
        theirs = plus(theirs, load(net.spare, ROWS + their_feature * LANES))
        linear += net.spare[LINEAR + our_feature] - net.spare[LINEAR + their_feature]
        squares = without_lowest(squares)

    movers, waiters = load(net.spare, OUTPUT + 2 * LANES * bucket), load(net.spare, OUTPUT + 2 * LANES * bucket + LANES)
    units = total(accumulate(weigh(ours, movers), weigh(theirs, waiters))) * net.spare_scale >> OUTPUT_SHIFT
    swapped = total(accumulate(weigh(theirs, movers), weigh(ours, waiters))) * net.spare_scale >> OUTPUT_SHIFT
    tempo = 0
    for lane in range(0, c.PATTERNS, LANES):
        both = plus(load(s.patterns.counts, lane), load(s.patterns.counts, c.PATTERNS + lane))
        tempo += total(dot(both, load(net.spare, TEMPO + c.PATTERNS * bucket + lane)))
    tempo <<= LINEAR_SHIFT - PATTERN_SHIFT
    s.pattern_tempo += (units + swapped + 2 * tempo - s.pattern_tempo) >> _TEMPO_MEMORY_SHIFT
    return score + units + tempo + (linear << LINEAR_SHIFT - PATTERN_SHIFT - 1)


@inline
def _list_pieces_and_states(s: State, view: int, features: FeatureLists, row: int, place: int) -> None:
    p = s.frames[0].position
    squares, flip = occupancy(p), orientation(view, king_square(p, view), c.KINGSIDE)
    by_viewer, by_other = guarded(s.patterns, view), guarded(s.patterns, view ^ 1)
    list_pieces(p, view, flip, 0, features, row, place)
    for index in range(popcount(squares)):
        feature = _feature(p, lowest_square(squares), view, flip, by_viewer, by_other)
        features[row, place, c.MAX_PIECES + index] = feature
        squares = without_lowest(squares)
    for index in range(popcount(occupancy(p)), c.MAX_PIECES):
        features[row, place, c.MAX_PIECES + index] = c.NO_FEATURE


@entry_point
def list_inputs(s: State, packed: WordRows, features: FeatureLists) -> None:
    """Fills [positions, 2, 32 + 32 + 64] with pieces, their states and the counts of patterns, for each view."""
    p = s.frames[0].position
    for row in range(len(packed)):
        unpack(packed[row], p)
        count_patterns(p, s.patterns)
        for place in range(2):
            _list_pieces_and_states(s, p.side ^ place, features, row, place)
            if features.shape[2] > 2 * c.MAX_PIECES:
                list_patterns(s, p.side ^ place, features, row, place)
