"""A chess board, drawn for the terminal."""

import chess
import rich.text

_LIGHT, _DARK = 180, 137  # of the terminal's 256 colours
_LIGHT_MARKED, _DARK_MARKED = 149, 107
_WHITE_INK, _BLACK_INK = 231, 16


def _coloured_square(board: chess.Board, square: int) -> tuple[str, str]:
    """Its text and its style. The last move's squares are marked."""
    is_marked = any(square in (move.from_square, move.to_square) for move in board.move_stack[-1:])
    if chess.BB_LIGHT_SQUARES & chess.BB_SQUARES[square]:
        shade = _LIGHT_MARKED if is_marked else _LIGHT
    else:
        shade = _DARK_MARKED if is_marked else _DARK
    piece = board.piece_at(square)
    glyph = chess.UNICODE_PIECE_SYMBOLS[piece.symbol().lower()] if piece else " "
    ink = _WHITE_INK if piece and piece.color == chess.WHITE else _BLACK_INK
    return f" {glyph} ", f"color({ink}) on color({shade})"


def board_picture(board: chess.Board, flipped: bool, coloured: bool) -> rich.text.Text:
    """Without colour, White's pieces are capitals."""
    files = range(7, -1, -1) if flipped else range(8)
    picture = rich.text.Text()
    for rank in reversed(files):
        picture.append(f"{rank + 1} ")
        for square in (chess.square(file, rank) for file in files):
            if coloured:
                picture.append(*_coloured_square(board, square))
            else:
                picture.append(f" {board.piece_at(square) or '.'} ")
        picture.append("\n")
    return picture.append("  " + "".join(f" {chess.FILE_NAMES[file]} " for file in files))
