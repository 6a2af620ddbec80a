"""What a chess network thinks that each piece is worth on each square, and each pattern of `docs/patterns.md`.

A network is not linear, so the worth of a piece is measured: by taking it off the board in a set of positions, and
by moving it to each empty square.
"""

from collections.abc import Iterator, Sequence

import chess
import numpy as np

from tdleaf.agents.self_play import ChessSelfPlay
from tdleaf.config.settings import Config
from tdleaf.engine.constants import KING, PACKED_WORDS, PAWN, WHITE
from tdleaf.engine.facade import scores_of
from tdleaf.engine.memory import Array
from tdleaf.envs.chess.codec import pack_pieces, piece_codes, unpack
from tdleaf.envs.chess.game import KINGSIDE
from tdleaf.nn.architecture import CENTIPAWNS_PER_LOGIT
from tdleaf.nn.weights import Weights

PIECES = [name.title() for name in chess.PIECE_NAMES[1:] if name]
_PIECES_MOVED = 16
_GAMES, _PLIES_APART = 8, 25
_GAME_CONFIG = Config(nodes=200, max_plies=110, varied_starts=0, adjudicate=False)
_Pieces = dict[int, int]
_FOR_EACH_PIECE = (
    "mobility",
    "cramped",
    "moves into the enemy's half",
    "moves near the enemy king",
    "can give this king a safe check",
    "attacked by a lesser piece",
)
NAMES = (
    *(f"{piece}: {pattern}" for pattern in _FOR_EACH_PIECE for piece in ("knight", "bishop", "rook", "queen")),
    *(f"passed pawn on rank {rank}" for rank in range(2, 8)),
    "passed pawn: unblocked",
    "passed pawn: safe to advance",
    "passed pawn: near its own king",
    "passed pawn: near the enemy king",
    "passed pawn: unstoppable",
    "passed pawn: supported",
    "doubled pawn",
    "isolated pawn",
    "supported pawn",
    "pawns abreast",
    "connected pawn in the enemy's half",
    "backward pawn",
    "weak pawn on an open file",
    "safe pawn push",
    "rook on an open file",
    "rook on a file without its own pawn",
    "bishop pair",
    "pawn on its bishop's colour",
    "outpost",
    "minor piece behind a pawn",
    "rook backing a rook or queen",
    "hanging piece",
    "hanging pawn",
    "threat by a pawn push",
    "central square attacked",
    "king: pawn in its shield",
    "king: open file beside it",
    "king: exposure",
    "king: weak square beside it",
    "king: pressure on it",
    "king: enemy pawn storming it",
    "bare king: far from the centre",
    "bare king: near the other king",
    "no pawns",
)


def _packed(positions: Sequence[_Pieces]) -> Array:
    return np.array([pack_pieces(pieces, WHITE) for pieces in positions], np.int64).reshape(-1, PACKED_WORDS)


def _centipawns(weights: Weights, parts: Sequence[Array]) -> list[Array]:
    """For each part's positions."""
    scores = scores_of(weights, np.concatenate([_packed([]), *parts]))
    return np.split(scores, np.cumsum([len(part) for part in parts]))[:-1]


def _standard_view(board: chess.Board) -> _Pieces:
    """The mover as White, with its king on the king's side."""
    board = board if board.turn == chess.WHITE else board.mirror()
    on_kingside = board.kings & board.occupied_co[chess.WHITE] & KINGSIDE
    return piece_codes(board if on_kingside else board.transform(chess.flip_horizontal))


def played_positions(weights: Weights) -> list[chess.Board]:
    """Openings, middlegames and endings from a network's own quick games."""
    self_play = ChessSelfPlay(seed=0)
    games = [self_play.play(weights, _GAME_CONFIG, positions=1) for _ in range(_GAMES)]
    return [unpack(root) for game in games for root in game.plies["root"][::_PLIES_APART].copy()]


class Anatomy:
    """The experiments, on `boards`. Any number of networks can then be put through them."""

    def __init__(self, boards: Sequence[chess.Board]) -> None:
        self._positions = [_standard_view(board) for board in boards]
        self._removals = [[_packed(each) for each in zip(*self._own(kind), strict=True)] for kind in range(KING)]
        self._moves = [list(self._everywhere(kind)) for kind in range(KING + 1)]

    def _own(self, kind: int) -> list[tuple[_Pieces, _Pieces]]:
        """Each position that has such a piece of White's, and that position without it."""
        found = [(pieces, square) for pieces in self._positions for square, code in pieces.items() if code == 2 * kind]
        return [(pieces, {at: code for at, code in pieces.items() if at != square}) for pieces, square in found]

    def _everywhere(self, kind: int) -> Iterator[tuple[list[int], Array]]:
        own = self._own(kind)
        for _, rest in own[:: len(own) // _PIECES_MOVED + 1]:
            squares = [at for at in (range(8, 56) if kind == PAWN else range(64)) if at not in rest]
            yield squares, _packed([rest | {at: 2 * kind} for at in squares])

    def piece_values(self, weights: Weights) -> list[float]:
        """Pawn to queen, in centipawns."""
        return [float(np.subtract(*_centipawns(weights, pair)).mean()) if pair else 0.0 for pair in self._removals]

    def square_maps(self, weights: Weights) -> list[list[int | None]]:
        """For each piece, a1 to h8: centipawns above its average square."""
        maps = []
        for moves in self._moves:
            sums, counts = np.zeros(64), np.zeros(64)
            for (squares, _), scores in zip(moves, _centipawns(weights, [packed for _, packed in moves]), strict=True):
                sums[squares] += scores - scores.mean()
                counts[squares] += 1
            maps.append([round(total / count) if count else None for total, count in zip(sums, counts, strict=True)])
        return maps


def pattern_worths(weights: Weights) -> list[tuple[str, list[int]]]:
    """Each pattern's centipawns with most pieces on the board, with half, and with few."""
    if not weights.shape.counts:
        return []
    table = weights.tensors["pattern"] * CENTIPAWNS_PER_LOGIT
    buckets = [(len(table) - 1) * share // 7 for share in (6, 3, 1)]
    return list(zip(NAMES, table[buckets].T.round().astype(int).tolist(), strict=True))
