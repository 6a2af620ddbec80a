"""Games as PGN."""

import datetime
import os
import re
import textwrap
from collections.abc import Mapping, Sequence
from typing import TextIO

import chess
import chess.pgn

from tdleaf.errors import InputError

_RESULTS = {1: "1-0", 0: "1/2-1/2", -1: "0-1", None: "*"}
_LINE_CHARACTERS = 79
_MAX_TAG_CHARACTERS = 240


def _tag(name: str, value: str) -> str:
    one_line = "".join(letter if letter.isprintable() else " " for letter in value[:_MAX_TAG_CHARACTERS])
    escaped = one_line.replace("\\", "\\\\").replace('"', '\\"')
    return f'[{name} "{escaped}"]\n'


def _comment(text: str) -> str:
    return "{" + re.sub(r"[{}%\s]", " ", text) + "}"


def pgn_text(
    board: chess.Board,
    result: float | None,
    tags: Mapping[str, str],
    comments: Sequence[str] = (),
    last_comment: str = "",
) -> str:
    """The game that led to `board`. `result` is White's. `comments` are for its last moves, one each."""
    position, words = board.root(), []
    game = chess.pgn.Game()
    game.setup(position)
    first_commented = len(board.move_stack) - len(comments)
    needs_number = True
    for index, move in enumerate(board.move_stack):
        if position.turn == chess.WHITE or needs_number:
            words.append(f"{position.fullmove_number}{'.' if position.turn == chess.WHITE else '...'}")
        words.append(position.san_and_push(move))
        comment = comments[index - first_commented] if index >= first_commented else ""
        needs_number = bool(comment)
        if comment:
            words.append(_comment(comment))
    if last_comment:
        words.append(_comment(last_comment))
    words.append(_RESULTS[None if result is None else int(result)])
    all_tags = {**game.headers, "Date": f"{datetime.date.today():%Y.%m.%d}", **tags, "Result": words[-1]}
    moves = textwrap.fill(" ".join(words), _LINE_CHARACTERS, break_long_words=False, break_on_hyphens=False)
    return "".join(_tag(name, value) for name, value in all_tags.items()) + f"\n{moves}\n\n"


def open_for_adding(path: str, gap: str = "\n\n") -> TextIO:
    """Opens a text file so that what it holds is kept, and ends in `gap`: for PGN, a blank line."""
    try:
        file = open(os.path.expanduser(path), "a", encoding="utf-8")  # noqa: SIM115
        if file.seekable() and file.tell():
            with open(file.name, "rb") as earlier:
                is_utf_8 = b"\0" not in earlier.read(64)
                earlier.seek(max(file.tell() - 2 * len(gap), 0))
                ending = earlier.read().replace(b"\r", b"")
            if not is_utf_8:
                file.close()
                raise InputError(f"{path} is not plain UTF-8 text, so nothing can be added to it. Give another path.")
            if not ending.endswith(gap.encode()):
                file.write(gap)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Give another path.") from error
    return file
