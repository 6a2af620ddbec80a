"""CSV and TSV tables of positions, openings or puzzles. Their columns are found by name."""

import csv
import re
from dataclasses import dataclass

from tdleaf.envs.chess.epd import Entry, parse_epd, parse_puzzle
from tdleaf.envs.chess.pgn import split_games
from tdleaf.errors import InputError

_MOVE_COLUMNS = ("pgn", "moves", "uci")
_POSITION_COLUMNS = ("fen", "epd")
_PUZZLE_COLUMNS = ("puzzleid", "themes", "ratingdeviation", "popularity", "nbplays", "gameurl", "openingtags")
_OPERATIONS = ("bm", "am", "dm", "id")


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
