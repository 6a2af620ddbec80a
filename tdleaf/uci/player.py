"""The searcher behind the protocol: its options, its loading, and one search from `go` to a move."""

import dataclasses
import logging
import threading
import time
from typing import TYPE_CHECKING, Any

import chess

from tdleaf.config.settings import DEFAULT_GAME
from tdleaf.engine.memory import new_table
from tdleaf.envs.chess.codec import decode_move, pack
from tdleaf.envs.chess.game import Chess, material_lead
from tdleaf.errors import Error, InputError
from tdleaf.nn.architecture import value_of
from tdleaf.nn.weights import Weights
from tdleaf.runs.players import find_player
from tdleaf.search.analysis import Analysis, Variation
from tdleaf.search.plain_search import PlainSearcher
from tdleaf.search.score_scale import ScoreScale
from tdleaf.search.searcher import Limit, SearchResult
from tdleaf.search.tablebases import Tablebases
from tdleaf.system.processes import leave
from tdleaf.uci.options import OPTIONS
from tdleaf.uci.protocol import Go, InfoWriter, complain, say

if TYPE_CHECKING:
    from tdleaf.search.chess_search import ChessSearcher

_log = logging.getLogger(__name__)


class UciPlayer:
    """`refusal` says why no move may be played: the network that was asked for cannot be had."""

    def __init__(self, name: str, runs_dir: str) -> None:
        self._name = name
        self._runs_dir = runs_dir
        self.options: dict[str, Any] = {option.name: option.default for option in OPTIONS}
        self.refusal = ""
        self.loaded = threading.Event()
        self._is_compiling = False
        self._loader = threading.Thread(target=self._load, daemon=True)
        self._weights = self._find(name)
        self._table = new_table(self.options["Hash"])
        self._tablebases: Tablebases | None = None
        self._searcher: ChessSearcher | None = None

    def _find(self, name: str) -> Weights:
        return find_player(name, self._runs_dir, DEFAULT_GAME).network("play with")

    def begin_loading(self) -> None:
        if not self._loader.ident:
            self._loader.start()

    def _load(self) -> None:
        try:
            from tdleaf.engine import facade
            from tdleaf.search import levels  # noqa: F401

            self._is_compiling = not facade.is_compiled()
            facade.prepare()
        except Exception as error:
            _log.error("The engine cannot be loaded: %s", error)
            leave(1)
        self.loaded.set()

    def searcher(self) -> "ChessSearcher":
        from tdleaf.search.chess_search import ChessSearcher

        if not self._searcher:
            try:
                self._searcher = ChessSearcher(self._weights, self._table, self.options["Threads"])
            except MemoryError:
                complain(f"there is no memory for {self.options['Threads']} threads; playing on with one")
                self._searcher = ChessSearcher(self._weights, self._table)
        return self._searcher

    def new_game(self) -> None:
        if self._searcher:
            self._searcher.new_game(0)

    def set_option(self, name: str, value: Any) -> None:
        """No search may be running."""
        if name == "EvalFile":
            self._set_network(value or self._name)
        elif name == "SyzygyPath":
            self._set_tablebases(value)
        elif name == "Hash" and value != self.options[name]:
            self._set_table(value)
        elif name == "Threads" and value != self.options[name]:
            self._searcher = None
        self.options[name] = value

    def _set_network(self, name: str) -> None:
        try:
            self._weights = self._find(name)
        except (Error, OSError) as error:
            self.refusal = f"EvalFile cannot be used, so no move is played. {error}"
            _log.error("%s", self.refusal)  # match runners hide an `info string`
            raise InputError(self.refusal) from error
        self.refusal = ""
        self.new_game()  # the table has the other network's scores
        self._searcher = None

    def _set_tablebases(self, path: str) -> None:
        if self._tablebases:
            self._tablebases.close()
        self._tablebases = Tablebases(path, complain) if path else None

    def _set_table(self, megabytes: int) -> None:
        try:
            self._table = new_table(megabytes)
        except (MemoryError, Error) as error:
            raise InputError(
                f"there is no memory for a Hash of {megabytes}; it stays {self.options['Hash']}"
            ) from error
        self._searcher = None

    def search(self, board: chess.Board, go: Go, analysis: Analysis) -> SearchResult:
        """Has a move if there is a legal one, whatever goes wrong."""
        if not any(board.legal_moves):
            say(f"info depth 0 score {'mate' if board.is_check() else 'cp'} 0")
            return SearchResult(None)
        started, fallback = time.monotonic(), None
        while not self.loaded.wait(0.005):
            if self._is_compiling:  # else it is worth the second that loading takes
                fallback = fallback or _plain_move(board, go)
                if analysis.flag[0]:
                    return _announce(fallback, "still compiling for this CPU")
        reported: list[SearchResult] = []
        try:
            return self._search(board, go, analysis, started, reported)
        except Exception as error:
            _log.error("The search failed.", exc_info=error)
            return reported[-1] if reported else _announce(_plain_move(board, go), f"the search failed ({error})")

    def _search(
        self, board: chess.Board, go: Go, analysis: Analysis, started: float, reported: list[SearchResult]
    ) -> SearchResult:
        from tdleaf.search.levels import FULL_STRENGTH, LevelSearcher

        searcher, level = self.searcher(), self.options["Skill Level"]
        verdict = (
            self._tablebases.verdict(board, go.only_moves) if self._tablebases and level == FULL_STRENGTH else None
        )
        scale = ScoreScale(searcher.pawn, board)
        writer = InfoWriter(scale=scale, shows_chances=self.options["UCI_ShowWDL"], started=started, verdict=verdict)

        def report(variations: list[Variation]) -> None:
            reported.append(variations[0].result)
            say(*(writer.line(variation, rank) for rank, variation in enumerate(variations, 1)))

        analysis.on_iteration = report
        analysis.only_moves = go.only_moves
        analysis.ranks = verdict.ranks if verdict else {}
        chooser = searcher if level == FULL_STRENGTH else LevelSearcher(searcher, level)
        return chooser.analyse(board, go.limit, analysis)[0]

    def perft(self, board: chess.Board, depth: int, analysis: Analysis) -> None:
        self.loaded.wait()
        engine, root = self.searcher().engine, pack(board)
        engine.listen_to(analysis.flag)
        engine.set_position(root)
        total = 0 if depth else 1
        for move in engine.legal_moves() if depth else ():
            engine.set_position(root, [move])
            leaves = engine.perft(depth - 1)
            if analysis.flag[0]:
                complain("perft was stopped")
                return
            total += leaves
            say(f"{decode_move(move, board.chess960)}: {leaves}")
        say("", f"Nodes searched: {total}", "")

    def bench(self) -> None:
        """Prints `N nodes M nps`, as other engines' bench commands do."""
        from tdleaf.matches.bench import bench

        self.loaded.wait()
        nodes, rate = bench(self._weights)
        say(f"{nodes} nodes {round(rate)} nps")


def _plain_move(board: chess.Board, go: Go) -> SearchResult:
    """Two plies on material alone, in plain Python: for when the compiled engine cannot answer."""
    searcher = PlainSearcher(Chess(), lambda boards: [value_of(material_lead(each)) for each in boards])
    found = searcher.search(board.copy(stack=False), Limit(depth=2))
    choices = go.only_moves or list(board.legal_moves)
    move = found.move if found.move in choices else choices[0]
    return dataclasses.replace(found, move=move, pv=(move,), centipawns=material_lead(board))


def _announce(result: SearchResult, reason: str) -> SearchResult:
    complain(f"{reason}, so this move is from a short search on material alone")
    say(f"info depth 2 score cp {result.centipawns} nodes {result.nodes} pv {result.move}")
    return result
