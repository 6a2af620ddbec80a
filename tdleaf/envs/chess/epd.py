"""One line of EPD or FEN."""

import re
from dataclasses import dataclass

import chess

from tdleaf.envs.chess.codec import parse_fen
from tdleaf.errors import InputError

COMMENT_MARKS = ("#", "//", ";", "%")
_POSITION = re.compile(
    r"(?P<fen>\S+\s+[wb](?:\s+(?:-|[A-HKQa-hkq]{1,4})(?:\s+(?:-|[a-h][1-8]))?)?(?:\s+\d{1,9}){0,2})(?:[\s;,]+|$)"
)
_OPERATION = re.compile(r'([A-Za-z]\w*)((?:"(?:[^"\\]|\\.|\\(?="))*"|[^;"])*)(?:;|$)')
_PUNCTUATION = str.maketrans(dict.fromkeys("“”„", '"') | dict.fromkeys("–—−", "-"))


@dataclass(frozen=True)
class EpdLine:
    board: chess.Board
    operations: dict[str, str]


def looks_like_position(line: str) -> bool:
    return re.match(r'"?(fen\s+)?([\w~]{1,12}/){7}', line) is not None


def parse_epd(line: str) -> EpdLine:
    line = line.translate(_PUNCTUATION).removeprefix("fen ")
    if line.startswith('"') and line.endswith('"'):  # a spreadsheet's cell
        line = line[1:-1].replace('""', '"')
    if not (position := _POSITION.match(line)):
        raise InputError(f"not a FEN or EPD position: {line[:80]!r}")
    board, operations, rest = parse_fen(position["fen"]), {}, line[position.end() :]
    if len(position["fen"].split()) < 4 and rest:
        raise InputError(f"the castling or en passant field is wrong: {line[:90]!r}")
    while (rest := rest.lstrip("; \t,")) and not rest.startswith(COMMENT_MARKS):
        if not (operation := _OPERATION.match(rest)):
            if '"' in rest:
                raise InputError(f"a quote is not closed, or stands alone, in {rest[:80]!r}")
            break  # a result or a score, as collections of positions have
        operations[operation[1].lower()] = operation[2].strip().strip('"').replace('\\"', '"')
        rest = rest[operation.end() :]
    if operations.get("hmvc", "").isdecimal():
        board.halfmove_clock = int(operations["hmvc"][:9])
    return EpdLine(board, operations)
