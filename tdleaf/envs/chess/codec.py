"""Between python-chess and the engine's packed positions and moves. Nothing illegal gets through."""

from collections.abc import Mapping

import chess
import numpy as np

from tdleaf.engine import constants as c
from tdleaf.errors import InputError
from tdleaf.nn.weights import Array

_RIGHTS = {chess.BB_H1: c.WHITE_SHORT, chess.BB_A1: c.WHITE_LONG, chess.BB_H8: c.BLACK_SHORT, chess.BB_A8: c.BLACK_LONG}
# Composed positions may have checks or promoted pieces that no game could give; the engine handles those.
_HARMLESS = chess.STATUS_IMPOSSIBLE_CHECK | chess.STATUS_INVALID_CASTLING_RIGHTS


def check_board(board: chess.Board) -> None:
    """Raises InputError unless the board holds a legal position of standard chess."""
    if board.uci_variant != "chess" or board.chess960:
        raise InputError("only standard chess is supported, not Chess960 or another variant")
    faults = board.status() & ~_HARMLESS
    if max(board.occupied_co[colour].bit_count() for colour in chess.COLORS) <= c.MAX_PIECES // 2:
        faults &= ~chess.STATUS_TOO_MUCH_MATERIAL
    if faults:
        reasons = ", ".join(str(fault.name).lower().replace("_", " ") for fault in chess.Status if fault & faults)
        raise InputError(f"illegal position ({reasons}): {board.fen(en_passant='fen')}")


def parse_fen(fen: str) -> chess.Board:
    """A legal position. Castling rights that the pieces rule out are dropped, as editors often leave them in."""
    try:
        board = chess.Board(fen)
    except ValueError as error:
        raise InputError(f"not a FEN: {error}") from error
    if board.has_chess960_castling_rights() and set(fen.split()[2]) - set("KQkq-"):
        raise InputError(f"only standard chess is supported, and these are Chess960 castling rights: {fen}")
    board.castling_rights = board.clean_castling_rights()
    check_board(board)
    return board


def pack_pieces(
    pieces: Mapping[int, int], side: int, castling: int = 0, en_passant: int = c.NO_SQUARE, halfmoves: int = 0
) -> Array:
    """`pieces` maps squares to the engine's piece codes."""
    nibbles = sum(pieces[square] << 4 * index for index, square in enumerate(sorted(pieces)))
    details = side | castling << c.CASTLING_SHIFT | en_passant << c.EN_PASSANT_SHIFT | halfmoves << c.HALFMOVES_SHIFT
    words = [sum(1 << square for square in pieces), nibbles & chess.BB_ALL, nibbles >> 64, details]
    return np.array(words, np.uint64).view(np.int64)


def piece_codes(board: chess.Board) -> dict[int, int]:
    return {square: 2 * (piece.piece_type - 1) + (not piece.color) for square, piece in board.piece_map().items()}


def pack(board: chess.Board) -> Array:
    check_board(board)
    rights = board.clean_castling_rights()
    castling = sum(right for corner, right in _RIGHTS.items() if rights & corner)
    en_passant = c.NO_SQUARE if board.ep_square is None else board.ep_square
    return pack_pieces(piece_codes(board), int(not board.turn), castling, en_passant, min(board.halfmove_clock, 1000))


def unpack(packed: Array) -> chess.Board:
    occupied, low, high, details = packed.view(np.uint64).tolist()
    board = chess.Board(None)
    for index, square in enumerate(chess.scan_forward(occupied)):
        kind, colour = divmod((low | high << 64) >> 4 * index & 15, 2)
        board.set_piece_at(square, chess.Piece(kind + 1, colour == c.WHITE))
    board.turn = details & 1 == c.WHITE
    board.castling_rights = sum(corner for corner, right in _RIGHTS.items() if details >> c.CASTLING_SHIFT & right)
    en_passant = details >> c.EN_PASSANT_SHIFT & 127
    board.ep_square = None if en_passant == c.NO_SQUARE else en_passant
    board.halfmove_clock = details >> c.HALFMOVES_SHIFT
    return board


def encode_move(board: chess.Board, move: chess.Move) -> int:
    """The engine's code for a legal or null move in `board`."""
    if not move:
        return c.NO_MOVE
    target = move.to_square
    if move.promotion:
        flag = move.promotion - 1
    elif board.is_castling(move):
        flag, target = c.CASTLING, move.from_square + (2 if move.to_square > move.from_square else -2)
    else:
        flag = c.EN_PASSANT if board.is_en_passant(move) else c.PLAIN
    return move.from_square | target << c.TARGET_SHIFT | flag << c.FLAG_SHIFT


def decode_move(code: int) -> chess.Move:
    flag = code >> c.FLAG_SHIFT
    return chess.Move(code & 63, code >> c.TARGET_SHIFT & 63, flag + 1 if c.KNIGHT <= flag <= c.QUEEN else None)


def pack_with_past(board: chess.Board) -> tuple[Array, list[int]]:
    """An earlier position and the moves since, going back as far as a repetition can."""
    check_board(board)
    earlier = board.copy(stack=min(board.halfmove_clock, c.HISTORY_KEYS))
    moves = []
    while earlier.move_stack:
        move = earlier.pop()
        if not earlier.is_legal(move):  # a null move, or one that was pushed unchecked: the past ends here
            earlier.push(move)
            break
        moves.append(encode_move(earlier, move))
    return pack(earlier), moves[::-1]
