"""Another program's UCI engine, as a `Searcher`."""

import logging
import os
import shlex
import shutil
import subprocess
import threading
from dataclasses import dataclass

import chess
import chess.engine

from tdleaf.engine.constants import MATE
from tdleaf.errors import Error, InputError, suggest
from tdleaf.nn.weights import value_of
from tdleaf.search.searcher import Limit, SearchResult
from tdleaf.system.processes import kill_family

_START_SECONDS = 20
_FAILURES = (chess.engine.EngineError, OSError, TimeoutError)
logging.getLogger("chess.engine").addHandler(logging.NullHandler())  # a fault is reported once, in our words


class Fault(Error):
    """`kind` is "crash", "hang" or "illegal move"."""

    def __init__(self, kind: str, detail: str) -> None:
        super().__init__(detail)
        self.kind = kind


@dataclass(frozen=True)
class EngineCommand:
    arguments: tuple[str, ...]
    options: tuple[tuple[str, str], ...]

    @classmethod
    def parse(cls, text: str) -> "EngineCommand":
        """A command line, in which each `option.NAME=VALUE` sets a UCI option. No shell sees it."""
        try:
            words = [text] if os.path.isfile(text) else shlex.split(text, posix=os.name != "nt")
        except ValueError as error:
            raise InputError(f"Cannot read the command uci:{text}: {error}. Close its quotes.") from error
        settings = [word.removeprefix("option.").partition("=") for word in words if word.startswith("option.")]
        arguments = [word for word in words if not word.startswith("option.")]
        # Debian installs engines in /usr/games, which is not on every PATH.
        folders = os.pathsep.join([os.environ.get("PATH", os.defpath), "/usr/games"])
        if not (program := arguments and shutil.which(os.path.expanduser(arguments[0]), path=folders)):
            raise InputError(f"There is no program for uci:{text}. Install it, or give its full path.")
        return cls((program, *arguments[1:]), tuple((name, value) for name, _, value in settings))


def patience_seconds(limit: Limit) -> float:
    """An engine that takes longer than this over one move has hung."""
    if limit.clock:
        return limit.clock.remaining_ms / 1000 + 1
    if limit.movetime_ms:
        return 2 * limit.movetime_ms / 1000 + 5
    return 10 + (limit.nodes / 5000 if limit.nodes else 2.0 ** min(limit.depth or 0, 30) / 500)


class OutsideSearcher:
    """After a fault, the next game starts the program again."""

    def __init__(self, command: EngineCommand) -> None:
        self._command, self._name = command, os.path.basename(command.arguments[0])
        self._engine: chess.engine.SimpleEngine | None = None
        self._game = object()
        self._start()

    def _start(self) -> chess.engine.SimpleEngine:
        try:
            arguments = list(self._command.arguments)
            self._engine = engine = chess.engine.SimpleEngine.popen_uci(
                arguments, timeout=_START_SECONDS, setpgrp=True, stderr=subprocess.DEVNULL
            )
        except _FAILURES as error:
            raise InputError(f"{self._name} does not answer as a UCI engine ({error!r}). Check the command.") from error
        try:
            engine.configure(self._options(engine))
        except (*_FAILURES, InputError) as error:
            self.close()
            raise InputError(f"Cannot set up {self._name}: {error}") from error
        return engine

    def _options(self, engine: chess.engine.SimpleEngine) -> dict[str, str | bool]:
        options: dict[str, str | bool] = {}
        for name, value in self._command.options:
            if name not in engine.options:
                raise InputError(f"it has no option {name!r}. {suggest(name, engine.options)}")
            is_switch = engine.options[name].type == "check"
            if is_switch and value.lower() not in ("true", "false"):
                raise InputError(f"its option {name} must be true or false, not {value!r}.")
            options[engine.options[name].name] = value.lower() == "true" if is_switch else value
        if "UCI_Elo" in options and "UCI_LimitStrength" in engine.options:
            options.setdefault("UCI_LimitStrength", True)  # without it, UCI_Elo is ignored
        return options

    def new_game(self, seed: int) -> None:
        """Starting and loading are done here, off the clock. A failure shows at the first move."""
        self._game = object()
        try:
            (self._engine or self._start()).ping()
        except (*_FAILURES, InputError):
            self.close()

    def search(self, state: chess.Board, limit: Limit) -> SearchResult:
        if not any(state.legal_moves):
            return SearchResult(None, -float(state.is_check()))
        hung, patience = threading.Event(), patience_seconds(limit)
        try:
            engine = self._engine or self._start()
        except InputError as error:
            raise Fault("crash", str(error)) from error

        def give_up() -> None:
            hung.set()
            _kill(engine)

        watchdog = threading.Timer(patience, give_up)
        watchdog.daemon = True
        watchdog.start()
        try:
            answer = engine.play(state, _their_limit(limit, state.turn), game=self._game, info=chess.engine.INFO_SCORE)
            if not answer.move or not state.is_legal(answer.move):
                raise chess.engine.EngineError(f"bestmove {answer.move} in {state.fen()}")
        except _FAILURES as error:
            self.close()
            if hung.is_set() or isinstance(error, TimeoutError):
                raise Fault("hang", f"{self._name} gave no move in {patience:.1f} s.") from error
            kind = "illegal move" if type(error) is chess.engine.EngineError else "crash"
            raise Fault(kind, f"{self._name}: {error}") from error
        finally:
            watchdog.cancel()
        info = answer.info
        score = info["score"].relative if "score" in info else chess.engine.Cp(0)
        points = score.score(mate_score=MATE)
        depth, nodes = info.get("depth", 0), info.get("nodes", 0)
        return SearchResult(answer.move, float(value_of(points)), points, score.mate(), (answer.move,), depth, nodes)

    def close(self) -> None:
        if engine := self._engine:
            self._engine = None
            _kill(engine)
            engine.close()


def _kill(engine: chess.engine.SimpleEngine) -> None:
    """The engine may be a script around the real program, so its children go too."""
    if engine.transport.get_returncode() is None:
        kill_family(engine.transport.get_pid())


def _their_limit(limit: Limit, turn: chess.Color) -> chess.engine.Limit:
    theirs = chess.engine.Limit(limit.movetime_ms and limit.movetime_ms / 1000, limit.depth, limit.nodes)
    if clock := limit.clock:
        own, other = clock.remaining_ms / 1000, clock.other_remaining_ms / 1000
        theirs.white_clock, theirs.black_clock = (own, other) if turn == chess.WHITE else (other, own)
        theirs.white_inc = theirs.black_inc = clock.increment_ms / 1000
        theirs.remaining_moves = clock.moves_to_go
    return theirs
