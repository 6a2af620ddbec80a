"""The search's way to a network's score, whichever kernel computes it.

A plain NNUE's score is that of its hidden layer. A network with patterns adds a second part, which needs all attacks.
A move changes that part only a little, so where the score is far from mattering, the part is guessed from the
position before.
"""

from tdleaf.engine import constants as c
from tdleaf.engine.constants import LINEAR_SHIFT
from tdleaf.engine.jit import entry_point, inline, kernel
from tdleaf.engine.networks import attack_states, two_view_screlu
from tdleaf.engine.networks.accumulators import hidden_score
from tdleaf.engine.state import Network, State, network_at

EXACTLY = 1 << 20  # a `margin_factor` that allows no guess
_SMALL_TABLE_BUCKETS = 1 << 15  # a megabyte, which stays in the CPU's cache


@kernel
def _nnue_score(s: State, net: Network, ply: int) -> int:
    return hidden_score(s, net, ply, False)


@inline
def _pattern_score(s: State, ply: int) -> int:
    net = network_at(s.network_address)
    if net.kernel == c.ATTACK_STATES_KERNEL:
        return attack_states.pattern_score(s, net, ply)
    return two_view_screlu.pattern_score(s, net, ply)


@inline
def _guess_patterns(s: State, ply: int) -> None:
    """From the last position that was scored. Each move since adds to the error."""
    frame = s.frames[ply]
    frame.pattern_score = 0
    frame.pattern_error = c.INFINITE
    error = 0
    for back in range(1, min(ply, 2) + 1):
        captures = s.frames[ply - back + 1].captured != c.EMPTY
        error += max(s.params.lazy_capture_margin if captures else s.params.lazy_margin, 1)
        earlier = s.frames[ply - back]
        if earlier.score_begun:
            frame.pattern_score = s.pattern_tempo - earlier.pattern_score if back == 1 else earlier.pattern_score
            frame.pattern_error = earlier.pattern_error + error
            return


@inline
def begin_score(s: State, ply: int) -> None:
    """The part of the work that is done for nearly every node."""
    frame, net = s.frames[ply], network_at(s.network_address)
    if net.has_patterns:
        _guess_patterns(s, ply)
    is_nnue = net.kernel == c.NNUE_KERNEL
    frame.piece_score = _nnue_score(s, net, ply) if is_nnue else two_view_screlu.piece_score(s, net, ply)
    frame.score_begun = True


@inline
def expect_score(s: State, ply: int) -> None:
    """Begins the score before the table's entry is known, which fills the wait for a large table's memory.

    A small table answers at once, and often has the score. A plain NNUE then need not compute anything.
    """
    if s.table_buckets > _SMALL_TABLE_BUCKETS or network_at(s.network_address).has_patterns:
        begin_score(s, ply)


@inline
def _centipawns(fine: int) -> int:
    return max(-c.MAX_EVAL, min(c.MAX_EVAL, (fine + (1 << LINEAR_SHIFT - 1)) >> LINEAR_SHIFT))


@inline
def finish_score(s: State, ply: int, known: int, threshold: int, margin_factor: int) -> int:
    """The score in centipawns, for the side to move. `known` is that score from the table, or NO_SCORE.

    It is a guess where the score is far from `threshold`; the greater `margin_factor`, the further. The frame's
    `network_score` is set if it is no guess.
    """
    frame, has_patterns = s.frames[ply], network_at(s.network_address).has_patterns
    if not frame.score_begun and (has_patterns or known == c.NO_SCORE):
        begin_score(s, ply)
    if not has_patterns:
        frame.network_score = _centipawns(frame.piece_score) if frame.score_begun else known
        return frame.network_score
    if known != c.NO_SCORE:
        frame.pattern_score = (known << LINEAR_SHIFT) - frame.piece_score
        frame.pattern_error = 0
    elif (
        2 * abs(_centipawns(frame.piece_score + frame.pattern_score) - threshold) < frame.pattern_error * margin_factor
    ):
        frame.pattern_score = _pattern_score(s, ply)
        frame.pattern_error = 0
    score = _centipawns(frame.piece_score + frame.pattern_score)
    frame.network_score = c.NO_SCORE if frame.pattern_error else score
    return score


@entry_point
def evaluate(s: State, ply: int) -> int:
    """The exact score."""
    return finish_score(s, ply, c.NO_SCORE, 0, EXACTLY)
