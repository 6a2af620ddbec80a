"""The quantised network of `nn/architectures/two_view_screlu.py`: the hidden layer, a linear term and patterns."""

from tdleaf.engine import constants as c
from tdleaf.engine.constants import LANES, LINEAR_SHIFT, PATTERN_SHIFT
from tdleaf.engine.jit import entry_point, inline, kernel
from tdleaf.engine.networks.accumulators import hidden_score, list_pieces, orientation, output_bucket
from tdleaf.engine.networks.patterns import count_patterns
from tdleaf.engine.position import king_square, unpack
from tdleaf.engine.simd import dot, load, minus, store, total
from tdleaf.engine.state import FeatureLists, Network, State, WordRows


@kernel
def pattern_score(s: State, net: Network, ply: int) -> int:
    """In 1/256 centipawn. It leaves the counts and attacks in `s.patterns`."""
    p = s.frames[ply].position
    bucket = output_bucket(net, p)
    count_patterns(p, s.patterns)
    ours, theirs, score = c.PATTERNS * p.side, c.PATTERNS * (p.side ^ 1), 0
    for lane in range(0, c.PATTERNS, LANES):
        lead = minus(load(s.patterns.counts, ours + lane), load(s.patterns.counts, theirs + lane))
        score += total(dot(lead, load(net.pattern, c.PATTERNS * bucket + lane)))
    return score << LINEAR_SHIFT - PATTERN_SHIFT


@kernel
def piece_score(s: State, net: Network, ply: int) -> int:
    """All of the score but the patterns' part, in 1/256 centipawn."""
    score, frame = hidden_score(s, net, ply, True), s.frames[ply]
    return score + (frame.linear[frame.position.side] - frame.linear[frame.position.side ^ 1] >> 1)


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
            view = p.side ^ place
            list_pieces(p, view, orientation(view, king_square(p, view), c.KINGSIDE), 0, features, row, place)
            if has_patterns:
                list_patterns(s, view, features, row, place)
