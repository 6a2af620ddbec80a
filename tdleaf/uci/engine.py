"""The UCI engine's commands. One thread reads them, one searches, and one loads the compiled engine meanwhile."""

import re
import sys
import threading
from collections.abc import Callable, Iterable

import chess

from tdleaf.errors import Error, InputError
from tdleaf.search.analysis import Analysis
from tdleaf.system.processes import leave
from tdleaf.uci.options import OPTIONS, parse_setoption
from tdleaf.uci.player import UciPlayer
from tdleaf.uci.protocol import Go, PositionReader, bestmove_line, complain, parse_go, say
from tdleaf.version import __version__

_READY_SECONDS = 8  # clients give up on `isready` at about 10; a first compile takes longer
_QUIT_SECONDS = 1
_PERFT_AT_QUIT_SECONDS = 20  # scripts pipe `quit` straight after it, and expect the count


class UciEngine:
    def __init__(self, player: UciPlayer) -> None:
        self._player = player
        self._positions = PositionReader(complain)
        self._board: chess.Board | None = chess.Board()
        self._movetime_overhead_ms = 0
        self._go = parse_go([], chess.Board())
        self._analysis = Analysis()
        self._thread: threading.Thread | None = None
        self._may_answer = threading.Event()  # not while pondering, nor before an infinite search is stopped
        self._commands: dict[str, Callable[[str], None]] = {
            "uci": self._introduce,
            "isready": self._answer_ready,
            "setoption": self._set_option,
            "ucinewgame": self._new_game,
            "position": self._set_position,
            "go": self._start,
            "stop": self._stop,
            "ponderhit": self._start_clock,
            "bench": self._bench,
            "quit": self._quit,
            "debug": lambda _: None,
            "register": lambda _: None,
        }

    def handle(self, line: str) -> None:
        """As the protocol asks, unknown words before a command are passed over."""
        command = next((word for word in re.finditer(r"\S+", line) if word[0] in self._commands), None)
        try:
            if command:
                self._commands[command[0]](line[command.end() :].strip())
            elif line.strip():
                raise InputError(f"unknown command {line.split()[0][:40]!r}")
        except Error as error:
            complain(error)
        self._player.begin_loading()  # only now, so that it cannot delay `uciok`

    def _introduce(self, _: str) -> None:
        declared = [option.declaration() for option in OPTIONS]
        say(f"id name tdleaf {__version__}", "id author the tdleaf developers", *declared, "uciok")

    def _answer_ready(self, _: str) -> None:
        """Without its network the engine exits, so that a client's check at start-up fails and no game is lost."""
        if self._player.refusal:
            complain(self._player.refusal)
            leave(InputError.exit_status)
        self._player.begin_loading()
        if not (self._thread and self._thread.is_alive()):
            if self._player.loaded.wait(_READY_SECONDS):
                self._player.searcher()
            else:
                complain("still compiling for this CPU; timed moves are weak until that is done")
        say("readyok")

    def _set_option(self, text: str) -> None:
        name, value = parse_setoption(text)
        if name in ("EvalFile", "SyzygyPath", "Hash", "Threads"):
            self.finish()
        self._player.set_option(name, value)
        if name == "Move Overhead":  # a client that says nothing of its delays gets all of its `movetime`
            self._movetime_overhead_ms = int(value)

    def _new_game(self, _: str) -> None:
        self.finish()
        self._player.new_game()

    def _set_position(self, text: str) -> None:
        self._board = None  # a move in the position before would be a move in the wrong game
        self._board = self._positions.read(text.split(), self._player.options["UCI_Chess960"])

    def _start(self, text: str) -> None:
        self.finish()
        self._player.begin_loading()
        if self._board is None or self._player.refusal:
            complain(self._player.refusal or "the last position was not legal, so there is no move")
            say("bestmove 0000")
            return
        self._go = go = parse_go(text.split(), self._board, self._movetime_overhead_ms)
        for complaint in go.complaints:
            complain(complaint)
        options = self._player.options
        self._analysis = Analysis(lines=options["MultiPV"], mate=go.mate, overhead_ms=options["Move Overhead"])
        self._may_answer = threading.Event()
        if not go.ponder:
            self._start_clock("")
        self._thread = threading.Thread(target=self._answer, args=(self._board, go), daemon=True)
        self._thread.start()

    def _answer(self, board: chess.Board, go: Go) -> None:
        if go.perft is not None:
            self._player.perft(board, go.perft, self._analysis)
            return
        result = self._player.search(board, go, self._analysis)
        self._may_answer.wait()
        say(bestmove_line(result))

    def _start_clock(self, _: str) -> None:
        if not self._may_answer.is_set():
            self._analysis.start_clock(self._go.limit)
            if not self._go.infinite:
                self._may_answer.set()

    def _stop(self, _: str) -> None:
        self._analysis.stop()
        self._may_answer.set()

    def finish(self) -> None:
        """Lets a search with an end reach it, as scripts that pipe commands expect, and stops any other."""
        if self._thread:
            if not self._may_answer.is_set() and self._go.perft is None:
                self._stop("")
            self._thread.join()

    def _bench(self, _: str) -> None:
        self.finish()
        self._player.begin_loading()
        if self._player.refusal:
            raise InputError(self._player.refusal)
        self._player.bench()

    def _quit(self, _: str) -> None:
        if self._thread:
            if self._go.perft is not None:
                self._player.loaded.wait()
                self._thread.join(_PERFT_AT_QUIT_SECONDS)
            self._stop("")
            self._thread.join(_QUIT_SECONDS)
        leave(0)


def run_uci(player: str, runs_dir: str, commands: Iterable[str] | None = None) -> None:
    """Obeys `commands`, or else standard input."""
    engine = UciEngine(UciPlayer(player, runs_dir))
    for line in commands or (line.decode("utf-8-sig", "replace") for line in sys.stdin.buffer):
        engine.handle(line)
    engine.finish()
    leave(0)
