"""Users' files of positions and games, for suites, match openings and training's start positions."""

import csv
import itertools
import logging
import os
import random
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TypeVar

import chess
import numpy as np

from tdleaf.engine.memory import Array
from tdleaf.envs.chess.codec import pack
from tdleaf.envs.chess.epd import COMMENT_MARKS, Entry, looks_like_position, parse_epd, parse_puzzle
from tdleaf.envs.chess.game import ending
from tdleaf.envs.chess.pgn import TAG, BadGame, GameText, split_games
from tdleaf.errors import InputError
from tdleaf.system.text_files import read_texts

_MOVE_COLUMNS = ("pgn", "moves", "uci")
_POSITION_COLUMNS = ("fen", "epd")
_PUZZLE_COLUMNS = ("puzzleid", "themes", "ratingdeviation", "popularity", "nbplays", "gameurl", "openingtags")
_OPERATIONS = ("bm", "am", "dm", "id")
_log = logging.getLogger(__name__)
Item = TypeVar("Item")
MAX_GAMES = 10_000  # of a larger file, a uniform sample is read
MAX_POSITIONS = 200_000
_MAX_REPORTS = 1000
_STARTS_PER_GAME = 20
_HEAD_LINES = 100
_TITLE_LINES = 5  # a table's header is among so many first lines
_UNREAD_FORMATS = {
    r"\.bin$": "binary, as a Polyglot opening book or bullet's training data is",
    r"\.(bf|binpack)$": "a trainer's binary data",
    r"\.abk$": "an Arena opening book",
    r"\.(ctg|cbh|cbv|cbg|2cbh)$": "a ChessBase file",
    r"\.(si[45]|sg[45])$": "a Scid database",
    r"\.rtb[wz]$": "a Syzygy tablebase",
    r"\.(xlsx?|ods)(/|$)": "a spreadsheet",
    r"\.(docx?|odt|rtf|pdf)(/|$)": "a document",
    r"\.(nd)?jsonl?$": "JSON",
    r"\.html?$": "a web page",
    r"\.[ct]sv$": "a table with no column named FEN, PGN or moves",
}


def _cells(line: str, separator: str) -> list[str]:
    try:
        return [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])]
    except csv.Error as error:
        raise InputError(f"not a row of a table: {error}") from error


@dataclass(frozen=True)
class Table:
    separator: str
    columns: list[str]

    @classmethod
    def from_header(cls, line: str) -> "Table | None":
        for separator in ",;\t" if len(line) < 1000 else "":
            columns = [re.sub(r"[\s_]", "", cell.lower()) for cell in _cells(line, separator)]
            if len(columns) > 1 and set(columns) & {*_MOVE_COLUMNS, *_POSITION_COLUMNS}:
                return cls(separator, columns)
        return None

    def parse(self, line: str, needs_answer: bool) -> Entry:
        """With both a position and PGN, the position is where the game ends. Other moves start from the position.

        A suite `needs_answer`. A row that has no other answer is then one of Lichess's puzzles, with fewer columns.
        """
        cells = _cells(line, self.separator)
        columns = self.columns[1:] if not self.columns[0] and len(cells) < len(self.columns) else self.columns
        row = dict(zip(columns, cells, strict=False))
        position = next((row[name] for name in _POSITION_COLUMNS if row.get(name)), "")
        has_answer = row.keys() & _OPERATIONS[:3] or re.search(r"\s(bm|am|dm|c0|c9)\s", position)
        if "moves" in row and position and (row.keys() & _PUZZLE_COLUMNS or (needs_answer and not has_answer)):
            if len(row["moves"].split()) % 2:
                raise InputError("a puzzle's Moves begin with the opponent's. If the first is the answer, name it bm")
            return parse_puzzle(position, row.get("moves", ""), row.get("themes", ""))
        if needs_answer and not has_answer:
            raise InputError("the table has no answers: it needs Lichess's column Moves, or one named bm, am or dm")
        moves = next((row[name] for name in _MOVE_COLUMNS if row.get(name)), "")
        if not moves or (position and row.get("pgn")):
            entry = parse_epd(position)
            return Entry(entry.board, entry.operations | {name: row[name] for name in _OPERATIONS if row.get(name)})
        games = list(split_games(iter([(0, f'[FEN "{position}"]'), (0, moves)])))
        if len(games) != 1:
            raise InputError(f"the row holds {len(games)} games")
        return Entry(games[0].board(), {})


@dataclass(frozen=True, slots=True)
class _Unparsed:
    file: str
    line: int
    text: str | GameText
    table: Table | None = None  # of which `text` is a row

    def parse(self, needs_answer: bool) -> Entry:
        if isinstance(self.text, GameText):
            return Entry(self.text.board(), {})
        return self.table.parse(self.text, needs_answer) if self.table else parse_epd(self.text)


def _format_of(name: str, head: list[str]) -> str | None:
    """What a text is that has neither positions nor games, if that can be told."""
    known = next((kind for pattern, kind in _UNREAD_FORMATS.items() if re.search(pattern, name.lower())), None)
    return known or (
        "binary, as a Polyglot book or training data is, or UTF-16 without its mark"
        if any("\0" in line for line in head)
        else None
    )


class PositionFile:
    """Reports and counts each entry that cannot be used. Unless it `takes_games`, PGN is refused."""

    def __init__(self, path: str, takes_games: bool = True) -> None:
        self.path = path
        self.skipped = 0
        self.entries = 0  # after sampling, and with those skipped
        self._takes_games = takes_games
        self._advice = "Give a PGN or EPD file." if takes_games else "Give an EPD file."

    def _skip(self, entry: _Unparsed, reason: InputError) -> None:
        self.skipped += 1
        if self.skipped <= _MAX_REPORTS:
            line = reason.line if isinstance(reason, BadGame) and reason.line else entry.line
            _log.warning("%s:%d: skipped: %s", entry.file, line, reason)

    def _split(self) -> Iterator[_Unparsed]:
        for name, lines in read_texts(self.path, (".pgn", ".epd", ".fen")):
            head = list(itertools.islice((each for each in lines if each[1]), _HEAD_LINES))
            texts, lines = [line for _, line in head], itertools.chain(head, lines)
            has_positions = any(map(looks_like_position, texts))
            headers = ((number, Table.from_header(line)) for number, line in head[:_TITLE_LINES])
            header_line, table = next((each for each in headers if each[1]), (0, None))
            if table:
                header = dict(head)[header_line]
                rows = (each for each in lines if each[0] > header_line and each[1].strip(table.separator + '" '))
                yield from (_Unparsed(name, *row, table) for row in rows if row[1] != header)
            elif any(TAG.match(line) or (line.startswith("1.") and not has_positions) for line in texts):
                if not self._takes_games:
                    raise InputError(f"{name} is PGN, whose games have no best moves to score. {self._advice}")
                yield from (_Unparsed(name, game.line, game) for game in split_games(lines))
            elif not has_positions and (kind := _format_of(name, texts)):
                raise InputError(f"{os.fspath(self.path)} is {kind}, and is not read. {self._advice}")
            else:
                for number, line in lines:
                    if line and not line.startswith(COMMENT_MARKS):
                        yield _Unparsed(name, number, line)

    def _sample(self, sampled: bool) -> list[_Unparsed]:
        """Reservoir sampling, in the file's order. The seed is fixed, so a file always gives the same."""
        kept: list[tuple[int, _Unparsed]] = []
        generator, seen = random.Random(0), 0
        for seen, entry in enumerate(self._split(), 1):
            most = MAX_GAMES if isinstance(entry.text, GameText) else MAX_POSITIONS
            if len(kept) < most:
                kept.append((seen, entry))
            elif not sampled:
                raise InputError(f"{self.path} is past the limit of {most:,} entries. Use a part of it.")
            elif (slot := generator.randrange(seen)) < len(kept):
                kept[slot] = seen, entry
        if seen > len(kept):
            _log.info("Using a random %s of the %s entries in %s.", f"{len(kept):,}", f"{seen:,}", self.path)
        return [entry for _, entry in sorted(kept, key=lambda each: each[0])]

    def read(
        self,
        use: Callable[[Entry], Item],
        what: str,
        *,
        sampled: bool = True,
        most: int | None = None,
        shuffle: random.Random | None = None,
    ) -> list[Item]:
        """`use` makes an item of each entry, or raises InputError. Entries past the `most` needed are not parsed."""
        entries = self._sample(sampled)
        self.entries = len(entries)
        if shuffle:
            shuffle.shuffle(entries)
        items: list[Item] = []
        for entry in entries:
            if len(items) == most:
                break
            try:
                items.append(use(entry.parse(needs_answer=not self._takes_games)))
            except InputError as error:
                self._skip(entry, error)
        if not items:
            raise InputError(f"{self.path} has no usable {what} ({self.skipped} skipped). {self._advice}")
        if self.skipped:
            _log.warning("%s: %d used, %d skipped.", self.path, len(items), self.skipped)
        return items


def require_ongoing(board: chess.Board) -> None:
    if reason := ending(board):
        raise InputError(f"the game is already over ({reason}): {board.fen()}")


def read_start_positions(path: str) -> Array:
    """Packed positions from anywhere in the games, without repeats."""
    generator = random.Random(0)

    def positions_of(entry: Entry) -> Array:
        board, found = entry.board, []
        plies = len(board.move_stack)
        if not plies:
            require_ongoing(board)
        for ply in sorted(generator.sample(range(plies + 1), min(plies + 1, _STARTS_PER_GAME)), reverse=True):
            while len(board.move_stack) > ply:
                board.pop()
            if not ending(board):
                found.append(pack(board))
        if not found:
            raise InputError("the game has no position to play on from")
        return np.array(found)

    return np.unique(np.concatenate(PositionFile(path).read(positions_of, "start position")), axis=0)
