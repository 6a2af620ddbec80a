"""One line of EPD or FEN, or of Lichess's CSV file of puzzles."""

import re
from dataclasses import dataclass

import chess

from tdleaf.envs.chess.codec import parse_fen
from tdleaf.envs.chess.notation import parse_move
from tdleaf.errors import InputError

COMMENT_MARKS = ("#", "//", ";", "%")
_PUZZLE = re.compile(
    r'(?:"?\w+"?[,;\t] *)*"?(?P<fen>(?:\w+/){7}[\w -]+)"?[,;\t] *"?(?P<moves>(?:[a-h][1-8]){2}\w? [\w ]+)'
)
_POSITION = re.compile(
    r"(?P<fen>\S+\s+[wb](?:\s+(?:-|[A-HKQa-hkq]{1,4})(?:\s+(?:-|[a-h][1-8]))?)?)(?P<counts>\s*\d{1,9}(?:\s+\d{1,9})?)?"
    r"(?:[\s;,]+|$)"
)
# An operation ends at a semicolon or, where that is left out, before one of the usual opcodes.
_NEXT_OPCODE = r"\s(?:bm|am|dm|id|ce|pv|acd|acn|acs|hmvc|fmvn|c0|c9)\s"
_OPERATION = re.compile(
    rf'([^\W\d_]\w*)((?:"(?:[^"\\]|\\.|\\(?="))*"|(?!{_NEXT_OPCODE})[^;"])*)(?:;|$|(?={_NEXT_OPCODE}))'
)
_CHECK_COUNTS = re.compile(r"\+?\d\+\d\b")  # of Three-check
_LABEL = re.compile(r"(?:[-+\d.\s|,;\[\]()\"/½*]|cp\b)*")  # a result or a score, as collections of positions have
_PUNCTUATION = str.maketrans(dict.fromkeys("“”„", '"') | dict.fromkeys("–—−", "-"))


@dataclass(frozen=True)
class Entry:
    """A position from a file, with its EPD operations. The board carries any moves that led to it."""

    board: chess.Board
    operations: dict[str, str]


def looks_like_position(line: str) -> bool:
    return bool(re.match(r'"?(position\s+)?(fen\s+)?([\w~]{1,12}/){7}', line) or _PUZZLE.match(line))


def parse_puzzle(fen: str, solution: str, themes: str) -> Entry:
    """The first move is the opponent's, and the second is the answer."""
    board, moves = parse_fen(fen), solution.split()
    if len(moves) < 2:
        raise InputError("a puzzle needs the opponent's move and the answer")
    board.push(parse_move(board, moves[0]))
    answer = {"dm": "1"} if "mateIn1" in themes else {"bm": moves[1]}
    return Entry(board.copy(stack=False), answer | {"id": "puzzles"})


def _parse_operations(text: str) -> dict[str, str]:
    operations: dict[str, str] = {}
    while (text := text.lstrip("; \t,")) and not text.startswith(COMMENT_MARKS):
        if not (operation := _OPERATION.match(text)):
            is_note = operations and '"' not in text and not re.search(_NEXT_OPCODE, f" {text}")
            if is_note or _LABEL.fullmatch(text):
                break
            problem = "a quote is not closed, or stands alone," if '"' in text else "this is no EPD operation:"
            raise InputError(f"{problem} {text[:80]!r}")
        operations[operation[1].lower()] = operation[2].strip().strip('"').replace('\\"', '"')
        text = text[operation.end() :]
    return operations


def parse_epd(line: str) -> Entry:
    if row := _PUZZLE.match(line):
        return parse_puzzle(row["fen"], row["moves"], line)
    line = line.translate(_PUNCTUATION).removeprefix("position ").removeprefix("fen ")
    if line.startswith('"') and line.endswith('"'):  # a spreadsheet's cell
        line = line[1:-1].replace('""', '"')
    if not (position := _POSITION.match(line)):
        raise InputError(f"not a FEN or EPD position: {line[:80]!r}")
    board, rest = parse_fen(f"{position['fen']} {position['counts'] or ''}"), line[position.end() :]
    if any(map(_CHECK_COUNTS.match, line.split()[4:7])):
        raise InputError("only chess and Chess960 are supported, not the variant Three-check")
    if len(position["fen"].split()) < 4 and rest:
        raise InputError(f"the castling or en passant field is wrong: {line[:90]!r}")
    operations = _parse_operations(rest)
    if operations.get("hmvc", "").isdecimal():
        board.halfmove_clock = int(operations["hmvc"][:9])
    for move in operations.pop("moves", "").split():  # as UCI's `position fen` has them
        board.push(parse_move(board, move))
    return Entry(board, operations)
