"""A node's static score: the network's, and in play what corrects it."""

from tdleaf.engine import constants as c
from tdleaf.engine.corrections import correction
from tdleaf.engine.endings import with_ending_knowledge
from tdleaf.engine.jit import inline
from tdleaf.engine.networks.dispatch import EXACTLY, finish_score
from tdleaf.engine.state import State
from tdleaf.engine.transposition import entry_network_score

_LAZY_DEPTH = 3


@inline
def static_score(s: State, ply: int, entry: int, depth: int, beta: int, on_pv: bool) -> int:
    """For the side to move. At depth 0 with `exact_leaf`, it is the network's own.

    Near the horizon and off the principal variation, a score far from `beta` need only be roughly right.
    """
    frame, params = s.frames[ply], s.params
    p = frame.position
    frame.correction = 0 if params.exact_leaf and depth == 0 else correction(s, frame)
    known = entry_network_score(entry)
    if params.exact_leaf and on_pv:  # keys can collide, so a score that the table gave to the scout search is not used
        known, frame.pattern_error = c.NO_SCORE, c.INFINITE
    margin_factor = EXACTLY if on_pv or depth > _LAZY_DEPTH or not params.selective else depth + 2
    score = finish_score(s, ply, known, beta - frame.correction, margin_factor)
    if not params.exact_leaf:
        score = with_ending_knowledge(p, score)
        score -= score * min(p.halfmoves, c.FIFTY_MOVES) * params.fifty_move_fade // (256 * c.FIFTY_MOVES)
    return score + frame.correction
