"""Test suites: positions whose good moves earn points."""

import functools
import logging
import os
import re
from collections.abc import Callable
from dataclasses import dataclass

import chess

from tdleaf.envs.chess.epd import Entry
from tdleaf.envs.chess.notation import is_annotation, parse_move
from tdleaf.envs.chess.position_files import PositionFile
from tdleaf.errors import InputError
from tdleaf.matches.players import PlayerSpec
from tdleaf.matches.pool import in_order
from tdleaf.matches.score import Points, SuiteScore
from tdleaf.search.chess_search import table_megabytes
from tdleaf.search.outside_engine import Fault
from tdleaf.search.searcher import Limit, SearchResult

_log = logging.getLogger(__name__)
_WEIGHTED_MOVE = r"([^\s,;=]+(?:=[QRBN][+#]?)?)\s*=\s*(\d{1,9})(?![\d.])"


@dataclass(frozen=True)
class Problem:
    """`points` maps moves, in UCI, to what they earn. Without them, finding a `mate` in so many moves earns one."""

    fen: str
    theme: str
    points: dict[str, int]
    mate: int | None = None
    chess960: bool = False

    @property
    def max_points(self) -> int:
        return max(self.points.values(), default=1)

    def earned(self, result: SearchResult) -> int:
        if self.mate:
            return int(result.mate is not None and 0 < result.mate <= self.mate)
        return self.points.get(result.move.uci(), 0)


@dataclass(frozen=True)
class Suite:
    name: str
    problems: list[Problem]
    skipped: int

    @classmethod
    def read(cls, path: str) -> "Suite":
        file = PositionFile(path, takes_games=False)
        problems = file.read(_problem, "position with bm, am, dm or weighted moves", sampled=False)
        return cls(os.path.basename(path), problems, file.skipped)


def _words(text: str) -> list[str]:
    return [word for word in re.split(r"[\s,]+", text) if word and not is_annotation(word)]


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


def _problem(entry: Entry) -> Problem:
    board, operations = entry.board, dict(entry.operations)
    if mate_in := re.fullmatch(r"[#M](\d{1,3})", operations.get("bm", "")):  # as collections of mates have it
        operations |= {"bm": "", "dm": mate_in[1]}
    points = {parse_move(board, move).uci(): int(weight) for move, weight in reversed(_weighted_moves(operations))}
    best, avoid = ({parse_move(board, move).uci() for move in _words(operations.get(key, ""))} for key in ("bm", "am"))
    if not points and (best or avoid):
        points = dict.fromkeys((best or {move.uci() for move in board.legal_moves}) - avoid, 1)
    has_mate = not points and re.fullmatch(r"[1-9]\d{0,2}", operations.get("dm", "")) and any(board.legal_moves)
    if not any(points.values()) and not has_mate:
        raise InputError("no move earns points: the position needs bm, am, dm, c0 with weights, or c8 and c9")
    theme = re.sub(r"[\s.#_:-]*(?<!\d)\d+[a-z]?$", "", operations.get("id", "")[:200].strip())
    return Problem(board.fen(), theme or "other", points, int(operations["dm"]) if has_mate else None, board.chess960)


class _Solver:
    def __init__(self, player: PlayerSpec, limit: Limit) -> None:
        self._searcher, self._limit = player.searcher(table_megabytes(limit)), limit

    def work(self, task: tuple[int, Problem]) -> int:
        number, problem = task
        self._searcher.new_game(number)
        try:
            return problem.earned(
                self._searcher.search(chess.Board(problem.fen, chess960=problem.chess960), self._limit)
            )
        except Fault as fault:
            _log.warning("No points for %s, after a %s: %s", problem.fen, fault.kind, fault)
            return 0

    def close(self) -> None:
        self._searcher.close()


def score_suite(
    player: PlayerSpec, suite: Suite, limit: Limit, processes: int = 1, on_position: Callable[[int], None] | None = None
) -> SuiteScore:
    """Each position is searched from a cleared table. `on_position` is told how many are done."""
    player.kind.require_chess("A suite")
    if player.weights:
        player.kind.prepare()
    score = SuiteScore(skipped=suite.skipped)
    earned = in_order(functools.partial(_Solver, player, limit), enumerate(suite.problems), processes)
    for points, problem in zip(earned, suite.problems, strict=True):
        for total in (score, score.themes.setdefault(problem.theme, Points())):
            total.positions += 1
            total.points += points
            total.max_points += problem.max_points
        if on_position:
            on_position(score.positions)
    return score
