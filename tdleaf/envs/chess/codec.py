"""Between python-chess and the engine's packed positions and moves. Nothing illegal gets through."""

from collections.abc import Mapping, Sequence

import chess
import numpy as np

from tdleaf.engine import constants as c
from tdleaf.engine.memory import Array
from tdleaf.errors import InputError

# Composed positions may have checks or promoted pieces that no game could give; the engine handles those.
_HARMLESS = chess.STATUS_IMPOSSIBLE_CHECK | chess.STATUS_INVALID_CASTLING_RIGHTS


def check_board(board: chess.Board) -> None:
    """Raises InputError unless the board holds a legal position of chess or Chess960."""
    if board.uci_variant != "chess":
        raise InputError(f"only chess and Chess960 are supported, not the variant {board.uci_variant}")
    faults = board.status() & ~_HARMLESS
    if max(board.occupied_co[colour].bit_count() for colour in chess.COLORS) <= c.MAX_PIECES // 2:
        faults &= ~chess.STATUS_TOO_MUCH_MATERIAL
    if faults:
        reasons = ", ".join(str(fault.name).lower().replace("_", " ") for fault in chess.Status if fault & faults)
        raise InputError(f"illegal position ({reasons}): {board.fen(en_passant='fen')}")


def _castles_as_in_chess960(board: chess.Board) -> bool:
    """Whether the board, read as Chess960, has a castling right that standard chess cannot have."""
    usual = board.copy(stack=False)
    usual.chess960 = False
    return bool(board.clean_castling_rights() & ~usual.clean_castling_rights())


def parse_fen(fen: str, chess960: bool | None = None) -> chess.Board:
    """A legal position, with castling rights as KQkq or as files. If `chess960` is None, those rights decide it.

    Editors leave in castling rights and en passant squares that the pieces rule out. They are dropped.
    """
    placement, _, rest = fen.strip().partition(" ")
    try:
        board = chess.Board(f"{placement.removesuffix('/')} {rest}".strip(), chess960=True)
    except ValueError as error:
        raise InputError(f"not a FEN: {error}") from error
    rights = rest.split()[1] if len(rest.split()) > 1 else "-"
    if chess960 is None:
        chess960 = _castles_as_in_chess960(board) and _claims_chess960(board, rights)
    board.chess960 = chess960
    board.castling_rights = board.clean_castling_rights()
    if board.status() & chess.STATUS_INVALID_EP_SQUARE:
        board.ep_square = None
    check_board(board)
    return board


def _claims_chess960(board: chess.Board, letters: str) -> bool:
    """Editors leave KQkq in after a king has moved. So each letter needs its rook, and the kings a common file.

    Only at the start of double Chess960, with full back ranks, may the files differ.
    """
    rooks = board.clean_castling_rights()
    if rooks.bit_count() != len(letters):
        return False
    kings = [board.kings & rank for rank in (chess.BB_RANK_1, chess.BB_RANK_8) if rooks & rank]
    files = {chess.square_file(chess.lsb(king)) for king in kings}
    at_the_start = board.occupied & chess.BB_BACKRANKS == chess.BB_BACKRANKS
    return len(files) == 1 or at_the_start or bool(set(letters) - set("KQkq"))


def pack_pieces(
    pieces: Mapping[int, int], side: int, castling: int = 0, en_passant: int = c.NO_SQUARE, halfmoves: int = 0
) -> Array:
    """`pieces` maps squares to the engine's piece codes, and `castling` is the set of rooks that may castle."""
    nibbles = sum(pieces[square] << 4 * index for index, square in enumerate(sorted(pieces)))
    rook_files = castling & 0xFF | castling >> 56 << 8
    details = side | rook_files << c.CASTLING_SHIFT | en_passant << c.EN_PASSANT_SHIFT | halfmoves << c.HALFMOVES_SHIFT
    words = [sum(1 << square for square in pieces), nibbles & chess.BB_ALL, nibbles >> 64, details]
    return np.array(words, np.uint64).view(np.int64)


def piece_codes(board: chess.Board) -> dict[int, int]:
    return {square: 2 * (piece.piece_type - 1) + (not piece.color) for square, piece in board.piece_map().items()}


def pack(board: chess.Board) -> Array:
    check_board(board)
    castling = board.clean_castling_rights()
    en_passant = c.NO_SQUARE if board.ep_square is None else board.ep_square
    return pack_pieces(piece_codes(board), int(not board.turn), castling, en_passant, min(board.halfmove_clock, 1000))


def pack_all(boards: Sequence[chess.Board]) -> Array:
    return np.array([pack(board) for board in boards], np.int64).reshape(-1, c.PACKED_WORDS)


def unpack(packed: Array) -> chess.Board:
    occupied, low, high, details = packed.view(np.uint64).tolist()
    board = chess.Board(None, chess960=True)
    for index, square in enumerate(chess.scan_forward(occupied)):
        kind, colour = divmod((low | high << 64) >> 4 * index & 15, 2)
        board.set_piece_at(square, chess.Piece(kind + 1, colour == c.WHITE))
    board.turn = details & 1 == c.WHITE
    rook_files = details >> c.CASTLING_SHIFT
    board.castling_rights = rook_files & 0xFF | rook_files >> 8 << 56
    board.chess960 = _castles_as_in_chess960(board)
    en_passant = details >> c.EN_PASSANT_SHIFT & 127
    board.ep_square = None if en_passant == c.NO_SQUARE else en_passant
    board.halfmove_clock = details >> c.HALFMOVES_SHIFT & 0xFFFF
    return board


def encode_move(board: chess.Board, move: chess.Move) -> int:
    """The engine's code for a legal or null move in `board`."""
    if not move:
        return c.NO_MOVE
    target = move.to_square
    if move.promotion:
        flag = move.promotion - 1
    elif board.is_castling(move):
        flag = c.CASTLING
        if not board.rooks & chess.BB_SQUARES[target]:  # written as the king's two steps
            target += 1 if target > move.from_square else -2
    else:
        flag = c.EN_PASSANT if board.is_en_passant(move) else c.PLAIN
    return move.from_square | target << c.TARGET_SHIFT | flag << c.FLAG_SHIFT


def decode_move(code: int, chess960: bool = False) -> chess.Move:
    """Castling is the king's two steps, or with `chess960` the king's move onto its rook."""
    start, target, flag = code & 63, code >> c.TARGET_SHIFT & 63, code >> c.FLAG_SHIFT
    if flag == c.CASTLING and not chess960:
        target = start + 2 if target > start else start - 2
    return chess.Move(start, target, flag + 1 if c.KNIGHT <= flag <= c.QUEEN else None)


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
