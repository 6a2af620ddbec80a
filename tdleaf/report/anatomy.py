"""What a chess network thinks that each piece is worth, on each square.

A network is not linear, so the worth of a piece is measured: by taking it off the board in a set of positions, and
by moving it to each empty square.
"""

import functools

import chess
import numpy as np

from tdleaf.engine.constants import KING
from tdleaf.envs.chess_game import Chess
from tdleaf.evaluation.health import probe_features
from tdleaf.network import CENTIPAWNS_PER_LOGIT, NO_FEATURE, Array, Weights

PIECES = [name.title() for name in chess.PIECE_NAMES[1:] if name]
_POSITIONS = 48
_PIECES_MOVED = 12


@functools.cache
def _positions() -> Array:
    """Feature lists whose two views list the pieces in the same order."""
    features = probe_features("chess")
    full = features[(features[:, 0] != NO_FEATURE).sum(axis=1) >= 16]
    assert full.shape[2] == Chess.max_active
    return full[np.linspace(0, len(full) - 1, _POSITIONS).astype(int)]


def _own(kind: int) -> tuple[Array, Array]:
    """The position and the place in its lists of each of the mover's pieces of a kind."""
    position, place = np.nonzero(_positions()[:, 0] // 64 == 2 * kind)
    return position, place


def piece_values(weights: Weights) -> list[float]:
    """Pawn to queen, in centipawns."""
    whole, values = weights.logits(_positions()), []
    for kind in range(KING):
        position, place = _own(kind)
        without = _positions()[position]
        without[np.arange(len(place)), :, place] = NO_FEATURE
        values.append(float(np.mean(whole[position] - weights.logits(without))) * CENTIPAWNS_PER_LOGIT)
    return values


def square_maps(weights: Weights) -> list[list[int | None]]:
    """For each piece, a1 to h8: centipawns above its average square, with its own king on the queen's side."""
    maps = []
    for kind in range(KING + 1):
        position, place = (each[:: len(each) // _PIECES_MOVED + 1] for each in _own(kind))
        squares = np.array([at for at in range(64) if (kind or 8 <= at < 56) and (kind != KING or at % 8 < 4)])
        scores = np.full((len(place), len(squares)), np.nan)
        for row, (lists, at) in enumerate(zip(_positions()[position], place, strict=True)):
            moved = np.repeat(lists[None], len(squares), axis=0)
            moved[:, :, at] ^= ((lists[0, at] % 64) ^ squares)[:, None].astype(np.int16)  # the same shift in each view
            free = ~np.isin(squares, np.delete(lists[0], at)[np.delete(lists[0], at) != NO_FEATURE] % 64)
            logits = weights.logits(moved) * CENTIPAWNS_PER_LOGIT
            scores[row, free] = (logits - logits[free].mean())[free]
        seen = {int(square): column[~np.isnan(column)] for square, column in zip(squares, scores.T, strict=True)}
        mirrored = [at ^ 7 if kind == KING and at % 8 >= 4 else at for at in range(64)]
        maps.append([round(seen[at].mean()) if len(seen.get(at, ())) else None for at in mirrored])
    return maps
