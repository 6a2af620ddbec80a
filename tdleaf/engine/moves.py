"""The fields of a move and of a piece."""

from tdleaf.engine.constants import FLAG_SHIFT, KNIGHT, QUEEN, TARGET_SHIFT
from tdleaf.engine.jit import inline


@inline
def new_move(start: int, end: int, move_flag: int) -> int:
    return start | end << TARGET_SHIFT | move_flag << FLAG_SHIFT


@inline
def origin(move: int) -> int:
    return move & 63


@inline
def target(move: int) -> int:
    return move >> TARGET_SHIFT & 63


@inline
def flag(move: int) -> int:
    return move >> FLAG_SHIFT & 7


@inline
def is_promotion(move: int) -> bool:
    return KNIGHT <= flag(move) <= QUEEN


@inline
def en_passant_victim(square: int) -> int:
    """The square of the pawn that a capture en passant on `square` takes."""
    return square ^ 8


@inline
def new_piece(kind: int, colour: int) -> int:
    return 2 * kind + colour


@inline
def kind_of(piece: int) -> int:
    return piece >> 1 & 7


@inline
def colour_of(piece: int) -> int:
    return piece & 1
