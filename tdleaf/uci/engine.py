"""The UCI engine. One thread reads commands, one searches, and one loads the compiled engine meanwhile."""

import logging
import sys
import threading
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import chess

from tdleaf.envs.chess.codec import decode_move, pack
from tdleaf.envs.chess.game import Chess, material_lead
from tdleaf.errors import Error, InputError, suggest
from tdleaf.evaluation.players import find_player
from tdleaf.nn.weights import value_of
from tdleaf.search.analysis import Analysis
from tdleaf.search.clock import DEFAULT_OVERHEAD_MS
from tdleaf.search.plain_search import PlainSearcher
from tdleaf.search.searcher import Limit, SearchResult
from tdleaf.system.console import printable
from tdleaf.system.processes import leave
from tdleaf.uci.protocol import Go, Option, bestmove_line, info_line, parse_go, parse_position
from tdleaf.version import __version__

if TYPE_CHECKING:
    from tdleaf.search.chess_search import ChessSearcher

_log = logging.getLogger(__name__)
OPTIONS = (
    Option("Hash", 16, 1, 65536),
    Option("Threads", 1, 1, 256),
    Option("MultiPV", 1, 1, 218),
    Option("Ponder", False),
    Option("Move Overhead", DEFAULT_OVERHEAD_MS, 0, 5000),
    Option("EvalFile", ""),
)
_READY_SECONDS = 8  # clients give up on `isready` at about 10; a first compile takes longer


class UciEngine:
    def __init__(self, player: str, runs_dir: str) -> None:
        self._player, self._runs_dir = player, runs_dir
        self._weights = find_player(player, runs_dir, "chess").network("play with")
        self._options: dict[str, Any] = {option.name: option.default for option in OPTIONS}
        self._board: chess.Board | None = chess.Board()
        self._last_position: tuple[list[str], chess.Board] | None = None
        self._searcher: ChessSearcher | None = None
        self._loaded, self._released, self._writing = threading.Event(), threading.Event(), threading.Lock()
        self._thread: threading.Thread | None = None
        self._analysis, self._go = Analysis(), parse_go([], chess.Board())
        self._loader = threading.Thread(target=self._load, daemon=True)
        self._commands: dict[str, Callable[[list[str]], None]] = {
            "uci": self._introduce,
            "isready": self._answer_ready,
            "setoption": self._set_option,
            "ucinewgame": self._new_game,
            "position": self._set_position,
            "go": self._start,
            "stop": lambda _: self._stop(),
            "ponderhit": self._ponder_hit,
            "quit": self._quit,
            **dict.fromkeys(("debug", "register"), lambda _: None),
        }

    def _say(self, *lines: str) -> None:
        with self._writing:
            try:
                print("\n".join(lines), flush=True)
            except OSError:  # the client has gone
                leave(0)

    def _complain(self, text: object) -> None:
        self._say("info string " + printable(" ".join(str(text).split()))[:400])

    def _load(self) -> None:
        try:
            import tdleaf.search.chess_search  # noqa: F401
            from tdleaf.engine import facade

            facade.prepare()
        except Error as error:
            _log.error("%s", error)
            leave(1)
        self._loaded.set()

    def _ready_searcher(self) -> "ChessSearcher":
        from tdleaf.search.chess_search import ChessSearcher

        self._searcher = self._searcher or ChessSearcher(self._weights, self._options["Hash"], self._options["Threads"])
        return self._searcher

    def handle(self, line: str) -> None:
        """As the protocol asks, unknown words before a command are passed over."""
        words = line.split()
        try:
            if (first := next((at for at, word in enumerate(words) if word in self._commands), None)) is not None:
                self._commands[words[first]](words[first + 1 :])
            elif words:
                raise InputError(f"unknown command {words[0][:40]!r}")
        except Error as error:
            self._complain(error)
        self._begin_loading()  # only now, so that it cannot delay `uciok`

    def _begin_loading(self) -> None:
        if not self._loader.ident:
            self._loader.start()

    def _introduce(self, _: list[str]) -> None:
        declared = [option.declaration() for option in OPTIONS]
        self._say(f"id name tdleaf {__version__}", "id author the tdleaf developers", *declared, "uciok")

    def _answer_ready(self, _: list[str]) -> None:
        self._begin_loading()
        if not (self._thread and self._thread.is_alive()):
            if self._loaded.wait(_READY_SECONDS):
                self._ready_searcher()
            else:
                self._complain("still compiling for this CPU; timed moves are weak until that is done")
        self._say("readyok")

    def _set_option(self, words: list[str]) -> None:
        end = words.index("value") if "value" in words else len(words)
        name, options = " ".join(words[1:end]), {option.name.lower(): option for option in OPTIONS}
        if name.lower() not in options:
            raise InputError(f"there is no option {name[:40]!r}. {suggest(name, self._options)}")
        option = options[name.lower()]
        value = option.parse(" ".join(words[end + 1 :]))
        if option.name == "EvalFile":
            self._weights = find_player(str(value or self._player), self._runs_dir, "chess").network("play with")
        if option.name == "EvalFile" or (option.name in ("Hash", "Threads") and value != self._options[option.name]):
            self.finish()
            self._searcher = None
        self._options[option.name] = value

    def _new_game(self, _: list[str]) -> None:
        self.finish()
        if self._searcher:
            self._searcher.new_game(0)

    def _set_position(self, words: list[str]) -> None:
        self._board = None  # a move in the position before would be a move in the wrong game
        self._board = parse_position(words, self._last_position)
        self._last_position = words, self._board

    def _start(self, words: list[str]) -> None:
        self.finish()
        if self._board is None:
            self._complain("the last position was not legal, so there is no move")
            return self._say("bestmove 0000")
        self._go = go = parse_go(words, self._board)
        for complaint in go.complaints:
            self._complain(complaint)
        started, options = time.monotonic(), self._options

        def tell(results: list[SearchResult]) -> None:
            self._say(*(info_line(result, rank, time.monotonic() - started) for rank, result in enumerate(results, 1)))

        self._analysis = Analysis(options["MultiPV"], go.only_moves, go.mate, options["Move Overhead"], tell)
        self._released = threading.Event()
        if not go.ponder:
            self._ponder_hit([])
        work = self._search if go.perft is None else self._perft
        self._thread = threading.Thread(target=work, args=(self._board, go), daemon=True)
        self._thread.start()

    def _ponder_hit(self, _: list[str]) -> None:
        if not self._released.is_set():
            self._analysis.start_clock(self._go.limit)
            if not self._go.infinite:
                self._released.set()

    def _stop(self) -> None:
        self._analysis.stop()
        self._released.set()

    def finish(self) -> None:
        """Lets a search with an end reach it, as scripts that pipe commands expect, and stops any other."""
        if self._thread:
            if not self._released.is_set() and self._go.perft is None:
                self._stop()
            self._thread.join()

    def _quit(self, _: list[str]) -> None:
        self._stop()
        if self._thread:
            self._thread.join(None if self._go.perft is not None else 1)
        leave(0)

    def _search(self, board: chess.Board, go: Go) -> None:
        while not self._loaded.wait(0.005) and not self._analysis.flag[0]:
            pass
        if not any(board.legal_moves):
            self._say(f"info depth 0 score {'mate' if board.is_check() else 'cp'} 0")
            result = SearchResult(None)
        elif self._loaded.is_set():
            result = self._ready_searcher().analyse(board, go.limit, self._analysis)
        else:
            result = self._hasty_move(board, go)
        self._released.wait()
        self._say(bestmove_line(result))

    def _hasty_move(self, board: chess.Board, go: Go) -> SearchResult:
        """For when time is up before the compiled engine is ready."""
        searcher = PlainSearcher(Chess(), lambda boards: [value_of(material_lead(each)) for each in boards])
        move = searcher.search(board.copy(stack=False), Limit(depth=1)).move or next(iter(board.legal_moves))
        return SearchResult(move if move in go.only_moves or not go.only_moves else go.only_moves[0])

    def _perft(self, board: chess.Board, go: Go) -> None:
        self._loaded.wait()
        engine, root, depth = self._ready_searcher().engine, pack(board), go.perft or 0
        engine.set_position(root)
        total = 0 if depth else 1
        for move in engine.legal_moves() if depth else ():
            engine.set_position(root, [move])
            total += (leaves := engine.perft(depth - 1))
            self._say(f"{decode_move(move)}: {leaves}")
        self._say("", f"Nodes searched: {total}", "")


def run_uci(player: str, runs_dir: str) -> None:
    engine = UciEngine(player, runs_dir)
    for line in sys.stdin.buffer:
        engine.handle(line.decode("utf-8-sig", "replace"))
    engine.finish()
    leave(0)
