"""The records that hold all of a search's state, so that a kernel is passed one pointer."""

import dataclasses
from typing import Annotated, Any

import numba
import numpy as np

from tdleaf.engine.constants import (
    EMPTY,
    FEATURES,
    HISTORY_KEYS,
    MAX_MOVES,
    MAX_PIECES,
    MAX_PLY,
    NO_KIND,
    PACKED_WORDS,
    PATTERNS,
    Tuning,
)
from tdleaf.nn.weights import MAX_BUCKETS, MAX_HIDDEN

FRAMES = MAX_PLY + 2
PIECE_SQUARES = EMPTY * 64
NO_PIECE_SQUARE = PIECE_SQUARES  # the continuation of a null move
UNSCORED = 1 << 62
MAX_TREE_NODES = 1 << 15
MAX_TRIED = 32
RECORDED_PV = 32
LIKENESSES, CORRECTION_BITS = 4, 13


def _record(*fields: Any) -> np.dtype[np.void]:
    """A bare name is an int64 field."""
    return np.dtype([(field, "i8") if isinstance(field, str) else field for field in fields], align=True)


POSITION = _record(
    ("kinds", "i8", NO_KIND),
    ("colours", "i8", 2),
    ("board", "i1", 64),
    "key",
    "checkers",
    *[(name, "i4") for name in ("side", "castling", "en_passant", "halfmoves")],
)

FRAME = _record(
    ("position", POSITION),
    # The move that led here, and what it changed.
    *("move", "moved", "captured", "piece_square", "reversible_plies"),
    # For each view: whether the accumulator is up to date, and its linear term.
    ("fresh", "i8", 2),
    ("linear", "i8", 2),
    # The two parts of the network's score. The first may be UNSCORED.
    *("piece_score", "pattern_score"),
    *("static", "cutoffs", "killer", "excluded"),
    # What the waiting side attacks: see `threats`.
    "attacked",
    ("unsafe", "i8", NO_KIND),
    # The move picker.
    *("stage", "table_move", "cursor", "count", "bad_count", "skip_quiets", "tried_count"),
    # The best line from here, and whether the network gave its score (a mate or a draw did not).
    *("pv_length", "pv_static"),
    ("pv", "i2", MAX_PLY + 4),
    ("tried", "i2", MAX_TRIED),
    ("moves", "i2", MAX_MOVES),
    ("order", "i4", MAX_MOVES),
)

# What `patterns` counts for each colour, and the squares that each kind of piece attacks.
TALLY = _record(("counts", "i2", (2, PATTERNS)), ("attacks", "i8", (2, NO_KIND + 2)))

TREE_NODE = _record(("position", "i8", PACKED_WORDS), ("score", "i4"), ("bound", "i4"))

# One move of a game. Scores are for the side that moved.
PLY = _record(
    ("root", "i8", PACKED_WORDS),
    ("leaf", "i8", PACKED_WORDS),
    ("pv", "i2", RECORDED_PV),  # padded with NO_MOVE
    *[(name, "i2") for name in ("move", "score", "static")],
    *[(name, "i1") for name in ("side", "leaf_side", "leaf_static", "root_quiet")],
)

STATE = _record(
    # The vectors come first, where they are aligned. Rows are `hidden` long.
    ("input", "i2", FEATURES * MAX_HIDDEN),
    ("hidden_bias", "i2", MAX_HIDDEN),
    ("output", "i2", MAX_BUCKETS * 2 * MAX_HIDDEN),
    ("accumulators", "i2", FRAMES * 2 * MAX_HIDDEN),
    ("tally", TALLY),
    ("pattern", "i2", (MAX_BUCKETS, PATTERNS)),
    ("linear", "i4", FEATURES),
    ("output_bias", "i8", MAX_BUCKETS),
    ("bucket", "i8", MAX_PIECES + 1),
    ("rows", "i8", MAX_PIECES),
    *("hidden", "output_scale", "has_patterns"),
    ("frames", FRAME, FRAMES),
    # Keys of the game's positions before the root, then of the line being searched.
    ("keys", "i8", HISTORY_KEYS + FRAMES),
    *("table_address", "table_mask", "age"),
    *("nodes", "soft_nodes", "hard_nodes", "stop_address", "stopped", "root_depth"),
    # The result so far.
    *("depth", "score", "best_nodes", "pv_length", "pv_static"),
    ("pv", "i2", MAX_PLY + 4),
    "banned_count",
    ("banned", "i2", MAX_MOVES),
    ("tuning", _record(*(field.name for field in dataclasses.fields(Tuning)))),
    ("quiet_history", "i2", (2, 4, 64 * 64)),
    ("corrections", "i2", (LIKENESSES, 1 << CORRECTION_BITS, 2)),
    ("capture_history", "i2", (PIECE_SQUARES, NO_KIND + 1)),
    ("continuation", "i2", (PIECE_SQUARES + 1, PIECE_SQUARES)),
    *("tree_limit", "tree_count"),
    ("tree", TREE_NODE, MAX_TREE_NODES),
)

Position = Annotated[Any, numba.from_dtype(POSITION)]
Frame = Annotated[Any, numba.from_dtype(FRAME)]
Tally = Annotated[Any, numba.from_dtype(TALLY)]
State = Annotated[Any, numba.from_dtype(STATE)]
Ply = Annotated[Any, numba.from_dtype(PLY)]
Plies = Annotated[Any, numba.from_dtype(PLY)[::1]]
Words = Annotated[Any, numba.int64[:]]
WordRows = Annotated[Any, numba.int64[:, ::1]]
FeatureLists = Annotated[Any, numba.int16[:, :, ::1]]


def new_state() -> Any:
    """A zeroed STATE record on a cache-line boundary. Pages that are never used take no memory."""
    memory = np.zeros(STATE.itemsize + 64, np.uint8)
    start = -memory.ctypes.data % 64
    return memory[start : start + STATE.itemsize].view(STATE)[0]
