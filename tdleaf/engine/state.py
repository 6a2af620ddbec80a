"""The records that hold all of a search's state, so that a kernel is passed one pointer."""

import dataclasses
from typing import Annotated, Any

import numba
import numpy as np
from llvmlite import ir

from tdleaf.engine.constants import (
    EMPTY,
    HISTORY_KEYS,
    MAX_HIDDEN,
    MAX_KING_BUCKETS,
    MAX_MOVES,
    MAX_PIECES,
    MAX_PLY,
    NO_KIND,
    PACKED_WORDS,
    PATTERNS,
)
from tdleaf.engine.intrinsics import operation
from tdleaf.engine.memory import aligned_zeros
from tdleaf.engine.quantised import NETWORK
from tdleaf.engine.search_params import SearchParams
from tdleaf.engine.simd import INT_LANES

FRAMES = MAX_PLY + 2
PIECE_SQUARES = EMPTY * 64
NO_PIECE_SQUARE = PIECE_SQUARES  # the continuation of a null move
MAX_TREE_NODES = 1 << 15
MAX_TRIED = 32
RECORDED_PV = 32
CERTAIN = 1 << 31
REFRESH_SLOTS = 2 * 2 * MAX_KING_BUCKETS  # for each view, and each half of the board
CORRECTION_TABLES, CORRECTION_BITS = 4, 13


def _record(*fields: Any) -> np.dtype[np.void]:
    """A bare name is an int64 field."""
    return np.dtype([(field, "i8") if isinstance(field, str) else field for field in fields], align=True)


POSITION = _record(
    ("kinds", "i8", NO_KIND),
    ("colours", "i8", 2),
    ("board", "i1", 64),
    "key",
    "checkers",
    "castling",  # the rooks that may castle
    *[(name, "i4") for name in ("side", "en_passant", "halfmoves")],
)

FRAME = _record(
    ("position", POSITION),
    # The move that led here, and what it changed. `recent_moves` has 16 bits for each of the last four.
    *("move", "moved", "captured", "recent_moves", "reversible_plies"),
    # For each view: whether the accumulator is up to date, and its linear term.
    ("fresh", "i8", 2),
    ("linear", "i8", 2),
    # The network's score in two parts, of which the second may be a guess that is off by about `pattern_error`.
    *("score_begun", "piece_score", "pattern_score", "pattern_error"),
    # The network's exact score, or NO_SCORE; and the score that the search goes by, with its correction.
    *("network_score", "static", "correction"),
    *("was_pv", "reduction", "cutoffs", "killer", "excluded"),
    # See `threats`.
    "attacked",
    ("unsafe", "i8", NO_KIND),
    ("checks", "i8", NO_KIND),
    # The move picker.
    *("stage", "table_move", "taken", "count", "bad_count", "skip_quiets", "tried_count"),
    # The best line from here, and whether the network gave its score (a mate or a draw did not).
    *("pv_length", "pv_static"),
    ("pv", "i2", MAX_PLY + 4),
    ("tried", "i2", MAX_TRIED),
    ("moves", "i2", MAX_MOVES),
    ("bad_moves", "i2", MAX_MOVES),
    ("order", "i4", MAX_MOVES + INT_LANES),
)

# What `patterns` counts for each colour, and the squares that each kind of piece attacks.
PATTERN_COUNTS = _record(("counts", "i2", (2, PATTERNS)), ("attacks", "i8", (2, NO_KIND + 2)))

TREE_NODE = _record(("position", "i8", PACKED_WORDS), ("score", "i4"), ("bound", "i4"))

# One move of a game. Scores are for the side that moved. `agents/experience.py` explains the fields that every game
# has, and Python fills in the last four of them.
PLY = _record(
    ("root", "i8", PACKED_WORDS),
    ("leaf", "i8", PACKED_WORDS),
    ("pv", "i2", RECORDED_PV),  # padded with NO_MOVE
    *[(name, "i2") for name in ("move", "score", "static")],
    *[(name, "i1") for name in ("depth", "side", "leaf_side", "leaf_static", "root_quiet", "is_random", "is_rivals")],
    *[(name, "f4") for name in ("value", "static_value")],
)

STATE = _record(
    # The vectors come first, where they are aligned.
    ("accumulators", "i2", FRAMES * 2 * MAX_HIDDEN),
    ("cached_sums", "i2", REFRESH_SLOTS * MAX_HIDDEN),
    ("by_target", "i2", 64),
    ("butterfly", "i2", (2, 64, 4, 64)),  # side, origin, exposure, target
    ("continuation", "i2", (PIECE_SQUARES + 1, PIECE_SQUARES)),
    ("patterns", PATTERN_COUNTS),
    ("cached_boards", "i8", (REFRESH_SLOTS, EMPTY)),  # for each piece, the squares that `cached_sums` stands for
    ("changed_rows", "i8", (2, MAX_PIECES)),
    *("network_address", "rows_address", "rows_size"),  # of the shared `Quantised` network
    "pattern_tempo",  # what the patterns' scores for the two sides to move add up to, on recent average
    ("frames", FRAME, FRAMES),
    # Keys of the game's positions before the root, then of the line being searched.
    ("keys", "i8", HISTORY_KEYS + FRAMES),
    *("table_address", "table_buckets", "age"),
    *("nodes", "soft_nodes", "hard_nodes", "game_depth", "stop_address", "stopped"),
    *("random_state", "random_move_chance"),  # the chance is in parts of CERTAIN
    *("root_depth", "careful", "last_ply"),
    # The result so far.
    *("depth", "score", "is_lower_bound", "best_nodes", "pv_length", "pv_static"),
    ("pv", "i2", MAX_PLY + 4),
    "banned_count",
    ("banned", "i2", MAX_MOVES),
    ("params", _record(*(field.name for field in dataclasses.fields(SearchParams)))),
    ("corrections", "i2", (CORRECTION_TABLES, 1 << CORRECTION_BITS, 2)),
    ("captures", "i2", (PIECE_SQUARES, NO_KIND + 1)),
    *("keeps_tree", "tree_seen"),
    ("tree", TREE_NODE, MAX_TREE_NODES),
)

Position = Annotated[Any, numba.from_dtype(POSITION)]
Frame = Annotated[Any, numba.from_dtype(FRAME)]
PatternCounts = Annotated[Any, numba.from_dtype(PATTERN_COUNTS)]
Network = Annotated[Any, numba.from_dtype(NETWORK)]
State = Annotated[Any, numba.from_dtype(STATE)]
Ply = Annotated[Any, numba.from_dtype(PLY)]
Plies = Annotated[Any, numba.from_dtype(PLY)[::1]]
Words = Annotated[Any, numba.int64[:]]
WordRows = Annotated[Any, numba.int64[:, ::1]]
FeatureLists = Annotated[Any, numba.int16[:, :, ::1]]


class StateHandle:
    """A new state, as Python passes it to a kernel.

    Numba finds a record by its `data`. For NumPy's own record, that would describe all of the fields at each call.
    """

    _numba_type_ = numba.from_dtype(STATE)

    def __init__(self) -> None:
        memory = aligned_zeros(STATE.itemsize, np.uint8)
        self.data = memory.data
        self.fields = memory.view(STATE)[0]


network_at = operation(
    numba.from_dtype(NETWORK)(numba.int64),
    lambda builder, address: builder.inttoptr(address, ir.ArrayType(ir.IntType(8), NETWORK.itemsize).as_pointer()),
)
