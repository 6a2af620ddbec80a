"""The search's way to a network's score, whichever kernel computes it.

A score has two parts. The pieces' part is kept up to date move by move. The patterns' part needs all attacks, and a
move changes it only a little, so where the score is far from mattering it is guessed from the position before.

Every other module of this folder is a kernel, with a `piece_score` and a `pattern_score`.
"""

import importlib
import pkgutil
from collections.abc import Callable

from tdleaf.engine import constants as c
from tdleaf.engine import networks
from tdleaf.engine.constants import LINEAR_SHIFT
from tdleaf.engine.jit import entry_point, inline
from tdleaf.engine.state import State

EXACTLY = 1 << 20  # a `caution` that allows no guess
# The state's `kernel` is a place in this list.
KERNELS = [
    importlib.import_module(found.name)
    for found in pkgutil.iter_modules(networks.__path__, f"{networks.__name__}.")
    if found.name != __name__
]

_Score = Callable[[State, int], int]


def _either(number: int, own: _Score, other: _Score) -> _Score:
    @inline
    def score(s: State, ply: int) -> int:
        return own(s, ply) if s.kernel == number else other(s, ply)

    return score


def _by_kernel(scores: list[_Score]) -> _Score:
    """Calls the one of `scores` that the state names. Kernels that share a function need no branch."""
    chosen = scores[0]
    for number, own in enumerate(scores):
        if own is not scores[0]:
            chosen = _either(number, own, chosen)
    return chosen


_piece_score = _by_kernel([kernel.piece_score for kernel in KERNELS])
_pattern_score = _by_kernel([kernel.pattern_score for kernel in KERNELS])


@inline
def _guess_patterns(s: State, ply: int) -> None:
    """From the last position that was scored. Each move since adds to the doubt."""
    frame = s.frames[ply]
    frame.pattern_score = 0
    frame.pattern_doubt = c.INFINITE
    doubt = 0
    for back in range(1, min(ply, 2) + 1):
        captures = s.frames[ply - back + 1].captured != c.EMPTY
        doubt += max(s.params.lazy_capture_margin if captures else s.params.lazy_margin, 1)
        earlier = s.frames[ply - back]
        if earlier.score_begun:
            frame.pattern_score = s.pattern_tempo - earlier.pattern_score if back == 1 else earlier.pattern_score
            frame.pattern_doubt = earlier.pattern_doubt + doubt
            return


@inline
def begin_score(s: State, ply: int) -> None:
    """The part of the work that is done for nearly every node."""
    _guess_patterns(s, ply)
    s.frames[ply].piece_score = _piece_score(s, ply)
    s.frames[ply].score_begun = True


@inline
def _centipawns(fine: int) -> int:
    return max(-c.MAX_EVAL, min(c.MAX_EVAL, (fine + (1 << LINEAR_SHIFT - 1)) >> LINEAR_SHIFT))


@inline
def finish_score(s: State, ply: int, known: int, threshold: int, caution: int) -> int:
    """The score in centipawns, for the side to move. `known` is that score from the table, or NO_SCORE.

    It is a guess where the score is far from `threshold`; the greater `caution`, the further. The frame's
    `network_score` is set if it is no guess.
    """
    frame = s.frames[ply]
    if not frame.score_begun:
        begin_score(s, ply)
    if known != c.NO_SCORE:
        frame.pattern_score = (known << LINEAR_SHIFT) - frame.piece_score
        frame.pattern_doubt = 0
    elif not s.has_patterns:
        frame.pattern_score = 0
        frame.pattern_doubt = 0
    elif 2 * abs(_centipawns(frame.piece_score + frame.pattern_score) - threshold) < frame.pattern_doubt * caution:
        frame.pattern_score = _pattern_score(s, ply)
        frame.pattern_doubt = 0
    score = _centipawns(frame.piece_score + frame.pattern_score)
    frame.network_score = c.NO_SCORE if frame.pattern_doubt else score
    return score


@entry_point
def evaluate(s: State, ply: int) -> int:
    """The exact score."""
    return finish_score(s, ply, c.NO_SCORE, 0, EXACTLY)
