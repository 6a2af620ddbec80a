"""The compiled search on a `chess.Board`: time, lazy SMP, several lines, and a choice of root moves."""

import dataclasses
import math
import threading
import time
from dataclasses import dataclass, field
from typing import Any

import chess

from tdleaf.engine import constants as c
from tdleaf.engine.facade import Engine
from tdleaf.engine.memory import Array, new_table
from tdleaf.engine.search_params import PLAY, SearchParams
from tdleaf.envs.chess.codec import decode_move, encode_move, pack_with_past
from tdleaf.nn.architecture import value_of
from tdleaf.nn.weights import Weights
from tdleaf.search.analysis import Analysis, Variation
from tdleaf.search.clock import time_budget
from tdleaf.search.score_scale import params_for, pawn_centipawns
from tdleaf.search.searcher import Limit, SearchResult

_TREND_ITERATIONS = 3


@dataclass(frozen=True)
class _Line:
    score: int = 0
    pv: list[int] = field(default_factory=list)
    is_lower_bound: bool = False


def table_megabytes(limit: Limit) -> float:
    """Enough for one game at this limit; a small table is quicker to clear and stays in the cache."""
    return 16 if limit.nodes is None else min(max(limit.nodes / 4000, 0.25), 16)


def moves_to_mate(score: int) -> int | None:
    return None if abs(score) < c.MATE_BOUND else int(math.copysign((c.MATE - abs(score) + 1) // 2, score))


def _result(board: chess.Board, line: _Line, depth: int, nodes: int) -> SearchResult:
    moves = tuple(decode_move(move, board.chess960) for move in line.pv)
    return SearchResult(
        move=moves[0] if moves else None,
        value=float(value_of(line.score)),
        centipawns=line.score,
        mate=moves_to_mate(line.score),
        pv=moves,
        depth=depth,
        nodes=nodes,
    )


def _outranked(ranks: dict[int, Any], taken: list[int]) -> list[int]:
    """The moves that rank below the best of those that are not `taken`."""
    left = {move: rank for move, rank in ranks.items() if move not in taken}
    best = max(left.values())
    return [move for move, rank in left.items() if rank < best]


class ChessSearcher:
    """Helper threads search the same position and share the table; the first engine's answer is used."""

    def __init__(
        self, weights: Weights, table: Array | None = None, threads: int = 1, params: SearchParams = PLAY
    ) -> None:
        table = new_table(16) if table is None else table
        self.pawn = pawn_centipawns(weights)
        self._params = params_for(weights, params)
        self.engine, *self._helpers = (Engine(weights, table, self._params) for _ in range(threads))

    def new_game(self, seed: int) -> None:
        self.engine.forget()
        for helper in self._helpers:
            helper.forget(table_too=False)

    def close(self) -> None:
        """Nothing is held but memory."""

    def search(self, state: chess.Board, limit: Limit) -> SearchResult:
        analysis = Analysis()
        analysis.start_clock(limit)
        return self.analyse(state, limit, analysis)[0]

    def analyse(self, board: chess.Board, limit: Limit, analysis: Analysis) -> list[SearchResult]:
        """The lines, the best first. It has a legal move if there is one, even where a draw could be claimed."""
        past, engines = pack_with_past(board), [self.engine, *self._helpers]
        for engine in engines:
            engine.set_position(*past)
            engine.listen_to(analysis.flag)
            engine.set_limits(hard_nodes=limit.nodes and max(limit.nodes // len(engines), 1))
            engine.begin_search()
        legal = self.engine.legal_moves()
        if not legal:
            analysis.stop()
            return [_result(board, _Line(-c.MATE if board.is_check() else 0), depth=0, nodes=0)]
        wanted = {encode_move(board, move) for move in analysis.only_moves}
        allowed = [move for move in legal if move in wanted] or legal
        banned = [move for move in legal if move not in allowed]
        by_code = {encode_move(board, move): rank for move, rank in analysis.ranks.items()}
        ranks = {move: by_code.get(move, 0) for move in allowed}
        outranked = banned + _outranked(ranks, taken=[])
        threads = [threading.Thread(target=helper.deepen, args=(c.MAX_DEPTH, outranked)) for helper in self._helpers]
        try:
            for thread in threads:
                thread.start()
            lines = self._iterate(board, limit, analysis, ranks, banned)
            if analysis.mate and not analysis.flag[0] and not 0 < (lines[0].mate or 0) <= analysis.mate:
                return self._prove_mate(board, limit, analysis, ranks, banned) or lines
            return lines
        finally:
            analysis.stop()
            for thread in threads:
                if thread.ident:
                    thread.join()

    def _prove_mate(
        self, board: chess.Board, limit: Limit, analysis: Analysis, ranks: dict[int, Any], banned: list[int]
    ) -> list[SearchResult] | None:
        """For `go mate`: searches again with no pruning, because pruning can hide a mate that needs a quiet move."""
        assert analysis.mate
        depth = min(2 * analysis.mate - 1, limit.depth or c.MAX_DEPTH)
        self.engine.set_params(dataclasses.replace(self._params, selective=0, bold_depth=c.MAX_DEPTH))
        try:
            lines = self._iterate(board, dataclasses.replace(limit, depth=depth), analysis, ranks, banned)
        finally:
            self.engine.set_params(self._params)
        return lines if 0 < (lines[0].mate or 0) <= analysis.mate else None

    def _iterate(
        self, board: chess.Board, limit: Limit, analysis: Analysis, ranks: dict[int, Any], banned: list[int]
    ) -> list[SearchResult]:
        """`ranks` has each move that may be played."""
        choices = len(ranks)
        engine, budget = self.engine, time_budget(limit, analysis.overhead_ms)
        lines = [_Line()] * min(analysis.lines, choices)
        scores: list[int] = []
        stable_iterations = 0
        for depth in range(1, min(limit.depth or c.MAX_DEPTH, c.MAX_DEPTH) + 1):
            nodes_before, best_before = engine["nodes"], lines[0].pv[:1]
            lines, finished = self._search_lines(depth, lines, ranks, banned)
            nodes = sum(each["nodes"] for each in (engine, *self._helpers))
            reached = depth if finished else depth - 1
            if analysis.on_iteration:
                shown = [Variation(_result(board, line, reached, nodes), line.is_lower_bound) for line in lines]
                analysis.on_iteration(shown)

            scores.append(lines[0].score)
            stable_iterations = stable_iterations + 1 if lines[0].pv[:1] == best_before else 0
            pawns_lost = (scores[-_TREND_ITERATIONS:][0] - scores[-1]) / self.pawn
            best_move_share = min(engine["best_nodes"] / max(engine["nodes"] - nodes_before, 1), 1)
            elapsed = time.monotonic() - analysis.started  # negative while pondering
            if not finished or budget.is_spent(elapsed, best_move_share, stable_iterations, pawns_lost):
                break
            mate = moves_to_mate(scores[-1])
            if mate is not None and 0 < mate <= (analysis.mate or 0):
                break
            is_forced = choices == 1 and limit.clock is not None
            if elapsed >= 0 and (is_forced or (mate is not None and depth > 2 * abs(mate) + 12)):
                break
        return [_result(board, line, reached, nodes) for line in lines]

    def _search_lines(
        self, depth: int, earlier: list[_Line], ranks: dict[int, Any], banned: list[int]
    ) -> tuple[list[_Line], bool]:
        """One iteration, and whether it finished. Each line is the best without the first moves of those before it."""
        found: list[_Line] = []
        finished = True
        while finished and len(found) < len(earlier):
            taken = [line.pv[0] for line in found]
            closed = taken + _outranked(ranks, taken)
            start = next((line for line in earlier if not line.pv or line.pv[0] not in closed), _Line())
            self.engine.resume_from(depth - 1, start.score, start.pv)
            finished = self.engine.deepen(depth, banned + closed)
            if self.engine.pv:
                found.append(_Line(self.engine["score"], self.engine.pv, bool(self.engine["is_lower_bound"])))
        taken = [line.pv[0] for line in found]
        left_over = [line for line in earlier if line.pv and line.pv[0] not in taken]
        return (sorted(found, key=lambda line: (ranks[line.pv[0]], line.score), reverse=True) + left_over)[
            : len(earlier)
        ], finished
