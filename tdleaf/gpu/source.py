"""The source that a card compiles: the files in `kernels/`, joined."""

from pathlib import Path

import numpy as np

from tdleaf.agents import optimiser, self_play
from tdleaf.engine import constants as c
from tdleaf.nn.architecture import CENTIPAWNS_PER_LOGIT
from tdleaf.nn.architectures.nnue import NnueShape

PERFT_DEPTH = 2  # each position has one thread, and no kernel may run for long
_FILES = ("basics", "board", "moves", "search", "scoring", "games", "learning")
_ENGINE_CONSTANTS = (
    "FEATURES MAX_PIECES MAX_BUCKETS FIFTY_MOVES ACTIVATION_ONE LINEAR_SHIFT OUTPUT_SHIFT MAX_EVAL "
    "EN_PASSANT_SHIFT HALFMOVES_SHIFT CASTLING_SHIFT"
)


def kernel_source(shape: NnueShape, max_plies: int) -> str:
    """The kernels, after the sizes of this network and the constants that they share with the CPU's code."""
    integers = {name: getattr(c, name) for name in _ENGINE_CONSTANTS.split()} | {
        "HIDDEN": shape.hidden,
        "BUCKETS": shape.buckets,
        "KING_BUCKETS": shape.king_buckets,
        "MIRRORED_FILES": shape.mirrored_files,
        "MAX_GAME_PLIES": max_plies,
        "PERFT_DEPTH": PERFT_DEPTH,
        "CENTIPAWNS_PER_LOGIT": CENTIPAWNS_PER_LOGIT,
        "HARD_NODES_FACTOR": self_play.HARD_NODES_FACTOR,
        "LONG_GAME_PLIES": self_play.LONG_GAME_PLIES,
        "PLAYED_OUT_ONE_IN": round(1 / self_play.PLAYED_OUT_SHARE),
        "LEAST_DECISIVE": self_play.DECISIVE_CENTIPAWNS[0],
        "MOST_DECISIVE": self_play.DECISIVE_CENTIPAWNS[1],
    }
    tables = {
        "KING_BUCKET_BY_SQUARE": shape.bucket_by_square,
        "BUCKET_BY_PIECES": shape.bucket(np.arange(c.MAX_PIECES + 1)),
    }
    lines = [
        *(f"constexpr int {name} = {value};" for name, value in integers.items()),
        *(f"constexpr float {name} = {getattr(optimiser, name)}f;" for name in ("BETA_1", "EPSILON")),
        *(f"__device__ const char {name}[] = {{{', '.join(map(str, table))}}};" for name, table in tables.items()),
    ]
    for name in _FILES:
        lines += [f'#line 1 "{name}.cuh"', (Path(__file__).with_name("kernels") / f"{name}.cuh").read_text()]
    return "\n".join(lines)
