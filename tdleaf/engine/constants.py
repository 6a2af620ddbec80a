"""Numbers that the kernels and their callers share. Importing this does not load Numba."""

WHITE, BLACK = 0, 1
PAWN, KNIGHT, BISHOP, ROOK, QUEEN, KING, NO_KIND = range(7)
EMPTY = 2 * NO_KIND  # a piece is 2 * kind + colour
NO_SQUARE = 64  # squares run a1, b1, ... h8
KINGSIDE = 4  # this bit of a square is set on files e to h

# A move is origin | target << 6 | flag << 12. Flags KNIGHT to QUEEN are promotions.
# The target of castling is the rook's square, which serves Chess960 as well.
NO_MOVE = 0
TARGET_SHIFT, FLAG_SHIFT = 6, 12
PLAIN, EN_PASSANT, CASTLING = 0, 5, 6

# A packed position is four words: occupancy, two words of 4-bit pieces in square order, and the side to move with
# these details. Castling is a byte for White and one for Black, with a bit for the file of each rook that may castle.
PACKED_WORDS = 4
EN_PASSANT_SHIFT, HALFMOVES_SHIFT, CASTLING_SHIFT = 16, 24, 40

FEATURES = 768
MAX_FEATURES = 1 << 14  # of another game
PATTERNS = 64
MAX_PIECES = 32
MAX_HIDDEN = 1536
MAX_BUCKETS = 16
MAX_KING_BUCKETS = 32
NO_FEATURE = -1  # pads a feature list
MAX_PLY = 128
MAX_DEPTH = 100
MAX_MOVES = 448  # fifteen queens and a king have at most 415
FIFTY_MOVES = 100
HISTORY_KEYS = 128  # more than the fifty-move rule lets matter

# The quantised network.
NNUE_KERNEL, TWO_VIEW_KERNEL, ATTACK_STATES_KERNEL = range(3)
SPARE_WEIGHTS = 1 << 17  # room that a kernel lays out as it likes
LANES = 32  # 16-bit integers in a vector
ACTIVATION_ONE = 255  # a hidden unit's value when it is fully on
LINEAR_SHIFT = 8  # the linear term and the output bias are in 1/256 centipawn
PATTERN_SHIFT = 5  # and the patterns' weights in 1/32
OUTPUT_SHIFT = 24  # the fixed point of `output_scale`

INFINITE, MATE = 32001, 32000
MATE_BOUND = MATE - 2 * MAX_PLY  # scores past this are mates
MAX_EVAL = 16000
NO_SCORE = -INFINITE  # the static score of a side in check, or one that is not known
NO_BOUND, UPPER, LOWER, EXACT = range(4)  # what a score says of the true one

# How a game stands, for the side to move.
ONGOING, CHECKMATE, STALEMATE, REPETITION, FIFTY_MOVE_RULE, INSUFFICIENT_MATERIAL = range(6)

# A node is on the principal variation, expected to cut off, or expected to try all its moves.
PV_NODE, CUT_NODE, ALL_NODE = range(3)
