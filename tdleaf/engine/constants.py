"""Numbers that the kernels and their callers share. Importing this does not load Numba."""

from dataclasses import dataclass

WHITE, BLACK = 0, 1
PAWN, KNIGHT, BISHOP, ROOK, QUEEN, KING, NO_KIND = range(7)
EMPTY = 2 * NO_KIND  # a piece is 2 * kind + colour
NO_SQUARE = 64  # squares run a1, b1, ... h8
WHITE_SHORT, WHITE_LONG, BLACK_SHORT, BLACK_LONG = 1, 2, 4, 8

# A move is origin | target << 6 | flag << 12. Flags KNIGHT to QUEEN are promotions.
NO_MOVE = 0
TARGET_SHIFT, FLAG_SHIFT = 6, 12
PLAIN, EN_PASSANT, CASTLING = 0, 5, 6

# A packed position is four words: occupancy, two words of 4-bit pieces in square order, and these details.
PACKED_WORDS = 4
CASTLING_SHIFT, EN_PASSANT_SHIFT, HALFMOVES_SHIFT = 8, 16, 24

FEATURES = 768
PATTERNS = 64
MAX_PIECES = 32
MAX_PLY = 128
MAX_DEPTH = 100
MAX_MOVES = 448  # fifteen queens and a king have at most 415
FIFTY_MOVES = 100
HISTORY_KEYS = 128  # more than the fifty-move rule lets matter

INFINITE, MATE = 32001, 32000
MATE_BOUND = MATE - 2 * MAX_PLY  # scores past this are mates
MAX_EVAL = 20000
UPPER, LOWER, EXACT = 1, 2, 3  # what a score says of the true one

# How a game stands, for the side to move.
ONGOING, CHECKMATE, STALEMATE, REPETITION, FIFTY_MOVE_RULE, INSUFFICIENT_MATERIAL = range(6)


@dataclass(frozen=True)
class Tuning:
    """The search's margins, in centipawns, and its switches. With `selective` 0 it is plain alpha-beta."""

    selective: int = 1
    aspiration_window: int = 24  # 0: none
    reverse_futility_margin: int = 70
    razor_margin: int = 300
    null_move_reduction: int = 3
    futility_base: int = 100
    futility_margin: int = 100
    late_move_base: int = 3
    quiet_exchange_margin: int = 50
    noisy_exchange_margin: int = 90
    delta_margin: int = 200
    lazy_margin: int = 70
    singular_depth: int = 7
    check_extension: int = 1
    reduction_percent: int = 100
    reduction_history: int = 8192
    continuation_history: int = 1
    safety_merit: int = 8000
    trouble_margin: int = 40
    correction_limit: int = 48
    deeper_margin: int = 50
    many_cutoffs: int = 3
