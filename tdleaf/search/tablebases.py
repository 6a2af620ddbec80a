"""Syzygy tablebases at the root: which moves keep the result. The search itself does not probe."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import chess
import chess.syzygy

from tdleaf.engine.constants import FIFTY_MOVES
from tdleaf.errors import InputError

_WIN, _LOSS = 2, -2  # 1 and -1 are a win and a loss that the fifty-move rule turns into draws


@dataclass(frozen=True)
class Verdict:
    """`result` is 1, 0 or -1 for the side to move. It is None if the fifty-move rule might change it."""

    moves: list[chess.Move]
    result: int | None
    probes: int


class Tablebases:
    """The tables in the folders of a SyzygyPath. `complain` is told of each thing that is wrong, once."""

    def __init__(self, path: str, complain: Callable[[str], None]) -> None:
        self._tables = chess.syzygy.Tablebase()
        self._complain = complain
        self._complaints: set[str] = set()
        self.most_men = 0
        for folder in filter(None, path.split(os.pathsep)):
            try:
                added = [file for file in Path(folder).expanduser().iterdir() if self._tables.add_file(file)]
                if not added:
                    raise InputError("it has no .rtbw or .rtbz files")
                self.most_men = max(self.most_men, *(len(file.stem.replace("v", "")) for file in added))
            except (OSError, ValueError, RuntimeError, InputError) as error:
                complain(f"no tablebases in {folder}: {getattr(error, 'strerror', error)}; playing on without them")

    def close(self) -> None:
        self._tables.close()

    def _rank(self, after: chess.Board, has_distances: bool) -> tuple[int, int]:
        """How good the move that led to `after` is: its result, and then how soon it makes progress."""
        if after.is_checkmate():
            return _WIN, 1
        if after.halfmove_clock >= FIFTY_MOVES or after.is_repetition(3) or not any(after.legal_moves):
            return 0, 0
        outcome = -self._tables.probe_wdl(after)
        if outcome == 0 or not has_distances:
            return outcome, 0
        plies = abs(self._tables.probe_dtz(after)) if after.halfmove_clock else 0  # to a capture, pawn move or mate
        if after.halfmove_clock + plies > FIFTY_MOVES:
            outcome = 1 if outcome > 0 else -1
        return outcome, -plies if outcome > 0 else plies

    def _verdict(self, board: chess.Board, moves: Sequence[chess.Move], has_distances: bool) -> Verdict:
        after, ranks = board.copy(), {}
        for move in moves:
            after.push(move)
            ranks[move] = self._rank(after, has_distances)
            after.pop()
        best = max(ranks.values())
        result = {_WIN: 1, _LOSS: -1}.get(best[0], 0)
        is_certain = has_distances or result == 0 or board.halfmove_clock == 0
        return Verdict([move for move in moves if ranks[move] == best], result if is_certain else None, len(moves))

    def verdict(self, board: chess.Board, only_moves: Sequence[chess.Move] = ()) -> Verdict | None:
        """The best moves, or None where the tables cannot tell. Without .rtbz files, all that keep the result."""
        moves = list(only_moves or board.legal_moves)
        if not moves or board.occupied.bit_count() > self.most_men or board.clean_castling_rights():
            return None
        for has_distances in (True, False):
            try:
                return self._verdict(board, moves, has_distances)
            except chess.syzygy.MissingTableError:
                pass
            except Exception as error:  # a damaged table can raise anything
                if (name := chess.syzygy.calc_key(board)) not in self._complaints:
                    self._complaints.add(name)
                    self._complain(f"a tablebase for {name} is damaged ({error}); playing on without it")
        return None
