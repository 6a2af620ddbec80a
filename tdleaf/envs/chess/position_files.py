"""Users' files of positions and games, for suites, match openings and training starts."""

import itertools
import logging
import random
from collections.abc import Callable, Iterator
from typing import TypeVar

import chess
import numpy as np

from tdleaf.envs.chess.codec import pack
from tdleaf.envs.chess.epd import COMMENT_MARKS, EpdLine, looks_like_position, parse_epd
from tdleaf.envs.chess.game import ending
from tdleaf.envs.chess.pgn import TAG, BadGame, GameText, split_games
from tdleaf.errors import InputError
from tdleaf.nn.weights import Array
from tdleaf.system.text_files import read_texts

_log = logging.getLogger(__name__)
Item = TypeVar("Item")
MAX_GAMES = 10_000  # of a larger file, a uniform sample is read
MAX_POSITIONS = 200_000
_MAX_REPORTS = 1000
_STARTS_PER_GAME = 20


class PositionFile:
    """Reports and counts each entry that cannot be used."""

    def __init__(self, path: str) -> None:
        self.path, self.skipped = path, 0

    def _skip(self, name: str, line: int, reason: InputError) -> None:
        self.skipped += 1
        if self.skipped <= _MAX_REPORTS:
            _log.warning("%s:%d: skipped: %s", name, reason.line if isinstance(reason, BadGame) else line, reason)

    def _entries(self) -> Iterator[tuple[str, int, str | GameText]]:
        for name, lines in read_texts(self.path, (".pgn", ".epd", ".fen")):
            head = list(itertools.islice((each for each in lines if each[1]), 100))
            positions = any(looks_like_position(line) for _, line in head)
            if any(TAG.match(line) or (line.startswith("1.") and not positions) for _, line in head):
                yield from ((name, game.line, game) for game in split_games(itertools.chain(head, lines)))
            elif head and not positions and any("\0" in line for _, line in head):
                raise InputError(f"{name} is not text. Give a PGN or EPD file.")
            else:
                numbered = itertools.chain(head, lines)
                yield from ((name, at, line) for at, line in numbered if line and not line.startswith(COMMENT_MARKS))

    def _sample(self, sampled: bool) -> list[tuple[str, int, str | GameText]]:
        """Reservoir sampling, in the file's order. The seed is fixed, so a file always gives the same."""
        kept: list[tuple[int, tuple[str, int, str | GameText]]] = []
        generator, seen = random.Random(0), 0
        for seen, (name, line, entry) in enumerate(self._entries(), 1):
            most = MAX_GAMES if isinstance(entry, GameText) else MAX_POSITIONS
            if len(kept) >= most and not sampled:
                raise InputError(f"{self.path} is past the limit of {most:,} entries. Use a part of it.")
            if (slot := len(kept) if len(kept) < most else generator.randrange(seen)) < max(most, len(kept)):
                try:
                    short = entry.main_line() if isinstance(entry, GameText) else entry
                    kept[slot : slot + 1] = [(seen, (name, line, short))]
                except BadGame as error:
                    self._skip(name, line, error)
        if seen > len(kept) + self.skipped:
            _log.info("Using a random %s of the %s entries in %s.", f"{len(kept):,}", f"{seen:,}", self.path)
        return [entry for _, entry in sorted(kept, key=lambda each: each[0])]

    def read(self, use: Callable[[EpdLine], Item], what: str, sampled: bool = True) -> list[Item]:
        """`use` makes an item of each entry, or raises InputError. A game's board carries its moves."""
        items = []
        for name, line, entry in self._sample(sampled):
            try:
                items.append(use(parse_epd(entry) if isinstance(entry, str) else EpdLine(entry.board(), {})))
            except InputError as error:
                self._skip(name, line, error)
        if not items:
            raise InputError(f"{self.path} has no usable {what} ({self.skipped} skipped). Give a PGN or EPD file.")
        if self.skipped:
            _log.warning("%s: %d used, %d skipped.", self.path, len(items), self.skipped)
        return items


def require_ongoing(board: chess.Board) -> None:
    if reason := ending(board):
        raise InputError(f"the game is already over ({reason}): {board.fen()}")


def read_starts(path: str) -> Array:
    """Packed positions from anywhere in the games, without repeats, the fewest pieces first."""
    generator = random.Random(0)

    def starts_of(entry: EpdLine) -> Array:
        board, plies, found = entry.board, len(entry.board.move_stack), []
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

    starts = np.unique(np.concatenate(PositionFile(path).read(starts_of, "start position")), axis=0)
    return starts[np.argsort(np.bitwise_count(starts[:, 0].view(np.uint64)), kind="stable")]
