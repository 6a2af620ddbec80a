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
_SAFE_HALFMOVES = FIFTY_MOVES - 2  # some tables round their distances by a ply


@dataclass(frozen=True)
class Verdict:
    """A greater rank is a better move. The search chooses among moves of one rank.

    A result is 1, 0 or -1 for the side to move. It is None if the fifty-move rule might change it.
    """

    ranks: dict[chess.Move, tuple[int, int]]
    results: dict[chess.Move, int | None]


def _has_repeated(board: chess.Board) -> bool:
    """Whether a position has come twice since the last capture or pawn move."""
    earlier, seen = board.copy(stack=board.halfmove_clock), [board.epd()]
    while earlier.move_stack:
        earlier.pop()
        seen.append(earlier.epd())
    return len(set(seen)) < len(seen)


class Tablebases:
    """The tables in the folders of a SyzygyPath. `complain` is told of each thing that is wrong, once."""

    def __init__(self, path: str, complain: Callable[[str], None]) -> None:
        self._tables = chess.syzygy.Tablebase()
        self._complain = complain
        self._complaints: set[str] = set()
        self.most_pieces = 0
        for folder in filter(None, path.split(os.pathsep)):
            try:
                added = [file for file in Path(folder).expanduser().iterdir() if self._tables.add_file(file)]
                if not added:
                    raise InputError("it has no .rtbw or .rtbz files")
                self.most_pieces = max(self.most_pieces, *(len(file.stem.replace("v", "")) for file in added))
            except (OSError, ValueError, RuntimeError, InputError) as error:
                complain(f"no tablebases in {folder}: {getattr(error, 'strerror', error)}; playing on without them")

    def close(self) -> None:
        self._tables.close()

    def _rank(self, after: chess.Board, has_distances: bool, must_hurry: bool) -> tuple[int, int]:
        """How good the move that led to `after` is: its result, and then how soon it makes progress.

        Wins that are safe from the fifty-move rule all rank the same. The quickest progress is often a sacrifice.
        """
        if after.is_checkmate():
            return _WIN, 0
        if after.halfmove_clock >= FIFTY_MOVES or after.is_repetition(3) or not any(after.legal_moves):
            return 0, 0
        outcome = -self._tables.probe_wdl(after)
        if outcome == 0 or not has_distances:
            return outcome, 0
        plies = abs(self._tables.probe_dtz(after)) if after.halfmove_clock else 0  # to a capture, pawn move or mate
        if after.halfmove_clock + plies > FIFTY_MOVES:
            outcome = 1 if outcome > 0 else -1
        if after.halfmove_clock + plies <= _SAFE_HALFMOVES and not must_hurry:
            return outcome, -FIFTY_MOVES if outcome > 0 and after.is_repetition(2) else 0
        return outcome, -plies if outcome > 0 else plies

    def _verdict(self, board: chess.Board, moves: Sequence[chess.Move], has_distances: bool) -> Verdict:
        after, ranks, must_hurry = board.copy(), {}, _has_repeated(board)
        for move in moves:
            after.push(move)
            ranks[move] = self._rank(after, has_distances, must_hurry)
            after.pop()
        is_certain = has_distances or board.halfmove_clock == 0
        results = {move: {_WIN: 1, _LOSS: -1}.get(outcome, 0) for move, (outcome, _) in ranks.items()}
        return Verdict(ranks, {move: own if is_certain or own == 0 else None for move, own in results.items()})

    def verdict(self, board: chess.Board, only_moves: Sequence[chess.Move] = ()) -> Verdict | None:
        """None where the tables cannot tell. Without .rtbz files, all moves of one result rank the same."""
        moves = list(only_moves or board.legal_moves)
        if not moves or board.occupied.bit_count() > self.most_pieces or board.clean_castling_rights():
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
