"""What a chess network has learned that each pattern is worth. `docs/patterns.md` defines them."""

from tdleaf.nn.architecture import CENTIPAWNS_PER_LOGIT
from tdleaf.nn.weights import Weights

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


def pattern_worths(weights: Weights) -> list[tuple[str, list[int]]]:
    """Each pattern's centipawns with most pieces on the board, with half, and with few."""
    if not weights.shape.counts:
        return []
    table = weights.tensors["pattern"] * CENTIPAWNS_PER_LOGIT
    buckets = [(len(table) - 1) * share // 7 for share in (6, 3, 1)]
    return list(zip(NAMES, table[buckets].T.round().astype(int).tolist(), strict=True))
