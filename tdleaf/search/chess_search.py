"""The compiled search on a `chess.Board`: time, threads, several lines, and a choice of root moves."""

import math
import threading
import time

import chess

from tdleaf.engine import constants as c
from tdleaf.engine.facade import Engine, new_table
from tdleaf.envs.chess.codec import decode_move, encode_move, pack_with_past
from tdleaf.nn.weights import Weights, value_of
from tdleaf.search.analysis import Analysis
from tdleaf.search.clock import time_budget
from tdleaf.search.searcher import Limit, SearchResult

_Line = tuple[int, list[int]]  # score and principal variation


def table_megabytes(limit: Limit) -> float:
    """Enough for one game at this limit; a small table is quicker to clear and stays in the cache."""
    return 16 if limit.nodes is None else min(max(limit.nodes / 4000, 0.25), 16)


def _moves_to_mate(score: int) -> int | None:
    return None if abs(score) < c.MATE_BOUND else int(math.copysign((c.MATE - abs(score) + 1) // 2, score))


def search_result(score: int, pv: list[int], depth: int, nodes: int) -> SearchResult:
    moves, mate = tuple(map(decode_move, pv)), _moves_to_mate(score)
    return SearchResult(moves[0] if moves else None, float(value_of(score)), score, mate, moves, depth, nodes)


class ChessSearcher:
    """Helper threads search the same position and share the table; the first engine's answer is used."""

    def __init__(
        self, weights: Weights, megabytes: float = 16, threads: int = 1, tuning: c.Tuning | None = None
    ) -> None:
        table = new_table(megabytes)
        self.engine, *self._helpers = (Engine(weights, table, tuning) for _ in range(threads))

    def new_game(self, seed: int) -> None:
        for engine in (self.engine, *self._helpers):
            engine.forget()

    def close(self) -> None:
        """Nothing is held but memory."""

    def search(self, state: chess.Board, limit: Limit) -> SearchResult:
        analysis = Analysis()
        analysis.start_clock(limit)
        return self.analyse(state, limit, analysis)

    def analyse(self, board: chess.Board, limit: Limit, analysis: Analysis) -> SearchResult:
        """Always gives a legal move if there is one, also in a game that could be claimed drawn."""
        past, engines = pack_with_past(board), [self.engine, *self._helpers]
        for engine in engines:
            engine.set_position(*past)
            engine.listen_to(analysis.flag)
            engine.limit_nodes(hard=limit.nodes and max(limit.nodes // len(engines), 1))
            engine.begin_search()
        legal = self.engine.legal_moves()
        wanted = {encode_move(board, move) for move in analysis.only_moves}
        allowed = [move for move in legal if move in wanted] or legal
        banned = [move for move in legal if move not in allowed]
        threads = [threading.Thread(target=helper.deepen, args=(c.MAX_DEPTH, banned)) for helper in self._helpers]
        if not legal:
            analysis.stop()
            return search_result(-c.MATE if board.is_check() else 0, [], 0, 0)
        for thread in threads:
            thread.start()
        try:
            return self._iterate(limit, analysis, allowed, banned)
        finally:
            analysis.stop()
            for thread in threads:
                thread.join()

    def _iterate(self, limit: Limit, analysis: Analysis, allowed: list[int], banned: list[int]) -> SearchResult:
        engine, budget = self.engine, time_budget(limit, analysis.overhead_ms)
        lines: list[_Line] = [(0, [])] * min(analysis.lines, len(allowed))
        for depth in range(1, min(limit.depth or c.MAX_DEPTH, c.MAX_DEPTH) + 1):
            nodes_before = engine["nodes"]
            lines, finished = self._search_lines(depth, lines, banned)
            nodes = sum(each["nodes"] for each in (engine, *self._helpers))
            reached = depth if finished else max(depth - 1, 1)
            found = [(score, pv, reached) for score, pv in lines if pv] or [(engine.evaluate(), allowed[:1], 1)]
            if analysis.on_iteration:
                analysis.on_iteration([search_result(*line, nodes) for line in found])
            share = min(engine["best_nodes"] / max(engine["nodes"] - nodes_before, 1), 1)
            mate, elapsed = _moves_to_mate(found[0][0]), time.monotonic() - analysis.started
            solved = mate is not None and 0 < mate <= (analysis.mate or 0)
            plain = (len(allowed) == 1 and limit.clock is not None) or (mate is not None and depth > 2 * abs(mate) + 12)
            if not finished or solved or budget.is_spent(elapsed, share) or (plain and elapsed >= 0):
                break
        return search_result(*found[0], nodes)

    def _search_lines(self, depth: int, earlier: list[_Line], banned: list[int]) -> tuple[list[_Line], bool]:
        """One iteration: each line is the best without the first moves of those before it."""
        found: list[_Line] = []
        finished = True
        while finished and len(found) < len(earlier):
            taken = [pv[0] for _, pv in found]
            score, pv = next((line for line in earlier if not line[1] or line[1][0] not in taken), (0, []))
            self.engine.resume_from(depth - 1, score, pv)
            finished = self.engine.deepen(depth, banned + taken)
            if self.engine.pv:
                found.append((self.engine["score"], self.engine.pv))
        taken = [pv[0] for _, pv in found]
        left_over = [line for line in earlier if line[1] and line[1][0] not in taken]
        return (sorted(found, key=lambda line: -line[0]) + left_over)[: len(earlier)], finished
