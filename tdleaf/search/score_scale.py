"""What a network's scores mean: the worth of its pawn, the centipawns that people expect, and a game's chances.

A network's own scale is that of its self-play, and drifts as it learns. Measuring in its own pawns removes the drift.
"""

import functools
import math

import chess
import numpy as np

from tdleaf.engine.constants import MATE_BOUND
from tdleaf.engine.memory import Array
from tdleaf.engine.search_params import SearchParams
from tdleaf.envs.chess.codec import pack_all
from tdleaf.nn.weights import Weights

# Level, quiet positions, from the opening to the ending.
LEVEL_POSITIONS = (
    "r1bq1rk1/ppp2ppp/2np1n2/2b1p3/2B1P3/2NP1N2/PPP2PPP/R1BQ1RK1 w - -",
    "r2q1rk1/pp2bppp/2n1pn2/3p4/3P4/2N1PN2/PP2BPPP/R2Q1RK1 w - -",
    "2rr2k1/pp2qpp1/2p1pn1p/8/8/2P1PN1P/PP2QPP1/2RR2K1 w - -",
    "4r1k1/pp3pp1/2pb1n1p/3p4/3P4/2P2N1P/PP1B1PP1/3R2K1 w - -",
    "3r2k1/p4ppp/1pn1p3/8/8/1P2PN2/P4PPP/2R3K1 w - -",
    "6k1/pp3ppp/2n5/8/8/2N5/PP3PPP/6K1 w - -",
)
_MIN_PAWN, _MAX_PAWN = 60, 600
# The win rate is a logistic curve in pawns. Its middle and spread are linear in the material on the board, from
# none (0) to all (1). `benchmarks/win_rate.py` fits them to games.
_MIDDLE, _SPREAD = (1.27, 0.38), (0.23, 0.56)
_MATERIAL = {chess.PAWN: 1, chess.KNIGHT: 3, chess.BISHOP: 3, chess.ROOK: 5, chess.QUEEN: 9}
_ALL_MATERIAL = 78


@functools.cache
def _with_and_without_a_pawn() -> tuple[Array, Array]:
    whole, lacking = [], []
    for board in map(chess.Board, LEVEL_POSITIONS):
        for square in board.pieces(chess.PAWN, chess.WHITE):
            whole.append(board)
            lacking.append(board.copy())
            lacking[-1].remove_piece_at(square)
    return pack_all(whole), pack_all(lacking)


@functools.lru_cache(maxsize=4)
def pawn_centipawns(weights: Weights) -> float:
    """What the network's score loses, on average, when one of the mover's pawns is taken off the board.

    The search's margins follow from this. So it uses the engine's integers, which are the same on every CPU.
    """
    from tdleaf.engine.facade import scores_of

    whole, lacking = (scores_of(weights, packed) for packed in _with_and_without_a_pawn())
    return max(_MIN_PAWN, min(round(int((whole - lacking).sum()) / len(whole)), _MAX_PAWN))


def params_for(weights: Weights, params: SearchParams) -> SearchParams:
    return params.for_pawn(pawn_centipawns(weights))


def material_share(board: chess.Board) -> float:
    points = sum(
        worth * len(board.pieces(kind, colour)) for kind, worth in _MATERIAL.items() for colour in chess.COLORS
    )
    return min(points / _ALL_MATERIAL, 1)


def shown_centipawns(score: int, board: chess.Board, pawn: float | None) -> int:
    """A score as UCI and PGN show it. An outside engine has no `pawn`, and its scores stand as they are."""
    return score if pawn is None or abs(score) >= MATE_BOUND else ScoreScale(pawn, board).normalised(score)


class ScoreScale:
    """Converts one network's scores in one position. `pawn` is that network's `pawn_centipawns`."""

    def __init__(self, pawn: float, board: chess.Board) -> None:
        share = material_share(board)
        self._middle = pawn * float(np.interp(share, (0, 1), _MIDDLE))
        self._spread = pawn * float(np.interp(share, (0, 1), _SPREAD))

    def normalised(self, score: int) -> int:
        """Centipawns as GUIs expect them: +100 is an even chance to win."""
        return round(100 * score / self._middle)

    def chances(self, score: int) -> tuple[int, int, int]:
        """Of a win, a draw and a loss, in thousandths."""
        win, loss = (round(500 + 500 * math.tanh((own - self._middle) / (2 * self._spread))) for own in (score, -score))
        return win, 1000 - win - loss, loss
