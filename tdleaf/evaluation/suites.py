"""Test suites: positions whose good moves earn points."""

import functools
import logging
import os
import re
from dataclasses import dataclass
from typing import Any

import chess

from tdleaf.engine import facade
from tdleaf.envs.chess.epd import EpdLine
from tdleaf.envs.chess.notation import parse_move
from tdleaf.envs.chess.position_files import PositionFile
from tdleaf.errors import InputError
from tdleaf.evaluation.players import PlayerSpec
from tdleaf.evaluation.pool import in_order
from tdleaf.search.chess_search import table_megabytes
from tdleaf.search.outside_engine import Fault
from tdleaf.search.searcher import Limit

_log = logging.getLogger(__name__)
_WEIGHTED_MOVE = r"([^\s,;=]+(?:=[QRBN][+#]?)?)\s*=\s*(\d{1,9})(?![\d.])"


@dataclass(frozen=True)
class Problem:
    """`points` maps moves, in UCI, to what they earn."""

    fen: str
    theme: str
    points: dict[str, int]


@dataclass(frozen=True)
class Suite:
    name: str
    problems: list[Problem]
    skipped: int

    @classmethod
    def read(cls, path: str) -> "Suite":
        file = PositionFile(path)
        problems = file.read(_problem, "position with bm, am or weighted moves", sampled=False)
        return cls(os.path.basename(path), problems, file.skipped)


def _words(text: str) -> list[str]:
    return [word for word in re.split(r"[\s,]+", text) if word and word != "e.p."]


def _weighted_moves(operations: dict[str, str]) -> list[tuple[str, str]]:
    """c8 with c9, or else c0. Each may also be a plain comment."""
    weights, moves = _words(operations.get("c8", "")), _words(operations.get("c9", ""))
    if weights and moves and all(re.fullmatch(r"\d{1,9}", weight) for weight in weights):
        if len(weights) != len(moves):
            raise InputError(f"c8 has {len(weights)} weights, but c9 has {len(moves)} moves")
        return list(zip(moves, weights, strict=True))
    comment = operations.get("c0", "")
    listed = re.findall(_WEIGHTED_MOVE, comment)
    only_pairs = not re.sub(_WEIGHTED_MOVE, "", comment).strip(" ,;\t")
    return listed if only_pairs and any(re.search(r"[a-h][1-8]|[O0]-[O0]", move) for move, _ in listed) else []


def _problem(entry: EpdLine) -> Problem:
    board, operations = entry.board, entry.operations
    points = {parse_move(board, move).uci(): int(weight) for move, weight in reversed(_weighted_moves(operations))}
    best, avoid = ({parse_move(board, move).uci() for move in _words(operations.get(key, ""))} for key in ("bm", "am"))
    if not points and (best or avoid):
        points = dict.fromkeys((best or {move.uci() for move in board.legal_moves}) - avoid, 1)
    if not any(points.values()):
        raise InputError("no move earns points: the position needs bm, am, c0 with weights, or c8 and c9")
    theme = re.sub(r"[\s.#_:-]*(?<!\d)\d+[a-z]?$", "", operations.get("id", "")[:200].strip())
    return Problem(board.fen(), theme or "other", points)


class _Solver:
    def __init__(self, player: PlayerSpec, limit: Limit) -> None:
        self._searcher, self._limit = player.searcher(table_megabytes(limit)), limit

    def work(self, task: tuple[int, Problem]) -> int:
        number, problem = task
        self._searcher.new_game(number)
        try:
            return problem.points.get(self._searcher.search(chess.Board(problem.fen), self._limit).move.uci(), 0)
        except Fault as fault:
            _log.warning("No points for %s, after a %s: %s", problem.fen, fault.kind, fault)
            return 0

    def close(self) -> None:
        self._searcher.close()


def score_suite(
    player: PlayerSpec, suite: Suite, limit: Limit, processes: int = 1, on_position: Any = None
) -> dict[str, Any]:
    """Each position is searched from a cleared table. `on_position` is told how many are done."""
    if player.game != "chess":
        raise InputError(f"Suites are for chess, and {player.name} plays {player.game}. Use `tdleaf match`.")
    if player.weights:
        facade.prepare()
    total = {"positions": 0, "points": 0, "max_points": 0}
    themes = {problem.theme: dict(total) for problem in suite.problems}
    earned = in_order(functools.partial(_Solver, player, limit), enumerate(suite.problems), processes)
    for points, problem in zip(earned, suite.problems, strict=True):
        for tally in (total, themes[problem.theme]):
            tally["positions"] += 1
            tally["points"] += points
            tally["max_points"] += max(problem.points.values())
        if on_position:
            on_position(total["positions"])
    return total | {"skipped": suite.skipped, "themes": themes}
