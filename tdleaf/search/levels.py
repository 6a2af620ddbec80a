"""Skill levels: a player that errs as people do.

It looks only a little ahead, misjudges each move by a random amount, and at the lowest levels overlooks the reply to
some moves altogether. So it grabs a guarded pawn or leaves a piece hanging, but makes no move without a point.
"""

import dataclasses
import random

import chess
import numpy as np

from tdleaf.envs.chess.codec import pack
from tdleaf.search.analysis import Analysis, Variation
from tdleaf.search.chess_search import ChessSearcher
from tdleaf.search.searcher import Limit, SearchResult

FULL_STRENGTH = 20
# Each trait at these levels. The levels between lie on straight lines.
_LEVELS = (0, 4, 8, 12, 16, 19)
_DEPTH = (1, 1, 2, 4, 7, 11)
_CANDIDATES = (64, 64, 32, 8, 4, 3)
_MISJUDGEMENT_PAWNS = (1.5, 0.75, 0.5, 0.3, 0.15, 0.06)
_OVERSIGHT = (0.6, 0.1, 0.015, 0, 0, 0)  # the chance, for each move, that the reply is not looked at
_WON_PAWNS = 10


class LevelSearcher:
    """Plays at a `level` below FULL_STRENGTH."""

    def __init__(self, searcher: ChessSearcher, level: int, seed: int | None = None) -> None:
        self._searcher = searcher
        self._level = level
        self._generator = random.Random(seed)

    def _trait(self, values: tuple[float, ...]) -> float:
        return float(np.interp(self._level, _LEVELS, values))

    def new_game(self, seed: int) -> None:
        self._searcher.new_game(seed)
        self._generator.seed(seed)

    def close(self) -> None:
        """Nothing is held but memory."""

    def search(self, state: chess.Board, limit: Limit) -> SearchResult:
        analysis = Analysis()
        analysis.start_clock(limit)
        return self.analyse(state, limit, analysis)[0]

    def _at_a_glance(self, board: chess.Board, move: chess.Move) -> int:
        """The network's score after a move, as if nothing could be taken then."""
        after = board.copy(stack=False)
        after.push(move)
        self._searcher.engine.set_position(pack(after))
        return -self._searcher.engine.evaluate()

    def _impression(self, board: chess.Board, line: SearchResult) -> float:
        """A move's score as this player sees it. One that is far ahead takes more care, so that it can finish."""
        pawn, score = self._searcher.pawn, line.centipawns
        if self._generator.random() < self._trait(_OVERSIGHT) and line.mate != 1:
            score = max(score, self._at_a_glance(board, line.move))
        care = 4 if line.centipawns > _WON_PAWNS * pawn else 1
        return score + self._generator.gauss(0, self._trait(_MISJUDGEMENT_PAWNS) * pawn / care)

    def analyse(self, board: chess.Board, limit: Limit, analysis: Analysis) -> list[SearchResult]:
        """As `ChessSearcher.analyse`, with the chosen line first. Only the end result is reported."""
        depth = int(self._trait(_DEPTH) + self._generator.random())
        report, shown_lines = analysis.on_iteration, analysis.lines
        analysis.on_iteration = None
        analysis.lines = max(shown_lines, round(self._trait(_CANDIDATES)))
        lines = self._searcher.analyse(
            board, dataclasses.replace(limit, depth=min(depth, limit.depth or depth)), analysis
        )
        if len(lines) > 1:
            chosen = max(lines, key=lambda line: self._impression(board, line))
            lines.sort(key=lambda line: line is not chosen)
        if report:
            report([Variation(line) for line in lines[:shown_lines]])
        return lines
