"""Another program's UCI engine, as a `Searcher`."""

import contextlib
import logging
import os
import re
import shlex
import shutil
import subprocess
import threading
from collections.abc import Iterator
from dataclasses import dataclass

import chess
import chess.engine

from tdleaf.engine.constants import MATE
from tdleaf.errors import Error, InputError, suggest
from tdleaf.nn.architecture import value_of
from tdleaf.search.searcher import Limit, SearchResult
from tdleaf.system.processes import kill_family

_START_SECONDS = 20
_FAILURES = (chess.engine.EngineError, OSError, TimeoutError)
_FAIR_OPTIONS: dict[str, int | bool] = {"Threads": 1, "OwnBook": False}
_SLACK_NODES = 500
_PROBE = "r2q1rk1/1b1nbppp/p2ppn2/1p6/3NPP2/1BN1B3/PPP1Q1PP/2KR3R w - - 0 12"  # in no book, and with much to look at
_MAX_PROBE_NODES, _MAX_PROBE_DEPTH, _PROBE_SECONDS = 50_000, 6, 8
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


class _NewGameProtocol(chess.engine.UciProtocol):
    """It also keeps the last exact score of the best line. python-chess would keep a bound, or another line's score."""

    last_score: chess.engine.Score | None = None
    last_depth = 0

    def line_received(self, line: str) -> None:
        words = line.partition(" string ")[0]
        score = re.match(r"\s*info\b.*\bscore\s+(cp|mate)\s+([-+]?\d{1,9})\b", words)
        if score and not re.search(r"\b(lower|upper)bound\b|\bmultipv\s+(?!1\b)", words):
            depth = re.search(r"\bdepth\s+(\d{1,4})\b", words)
            self.last_score = chess.engine.Cp(int(score[2])) if score[1] == "cp" else chess.engine.Mate(int(score[2]))
            self.last_depth = int(depth[1]) if depth else 0

    def begin_game(self, game: object) -> None:
        """python-chess would send `ucinewgame` with the first move's request, and so on the engine's clock."""
        self._ucinewgame()
        self.game = game


class OutsideSearcher:
    """After a fault, the next game starts the program again."""

    def __init__(self, command: EngineCommand) -> None:
        self._command = command
        self._name = os.path.basename(command.arguments[0])
        self._engine: chess.engine.SimpleEngine | None = None
        self._game = object()
        self.overruled_defaults: dict[str, int | bool] = {}
        self.plays_chess960 = "UCI_Chess960" in self._start().options

    def _start(self) -> chess.engine.SimpleEngine:
        try:
            self._engine = engine = chess.engine.SimpleEngine.popen(
                _NewGameProtocol,
                list(self._command.arguments),
                timeout=_START_SECONDS,
                setpgrp=True,
                stderr=subprocess.DEVNULL,
            )
        except _FAILURES as error:
            raise InputError(f"{self._name} does not answer as a UCI engine ({error!r}). Check the command.") from error
        # After an engine is killed, asyncio would complain of its failed futures and of its missing exit status.
        logging.getLogger("asyncio").setLevel(logging.CRITICAL)
        try:
            engine.configure(self._options(engine))
        except (*_FAILURES, InputError) as error:
            self.close()
            raise InputError(f"Cannot set up {self._name}: {error}") from error
        return engine

    def _options(self, engine: chess.engine.SimpleEngine) -> dict[str, str | int | bool]:
        """Those of the command, and else one thread and no book."""
        options: dict[str, str | int | bool] = {}
        for name, value in self._command.options:
            if name not in engine.options:
                raise InputError(f"it has no option {name!r}. {suggest(name, engine.options)}")
            is_switch = engine.options[name].type == "check"
            if is_switch and value.lower() not in ("true", "false"):
                raise InputError(f"its option {name} must be true or false, not {value!r}.")
            options[engine.options[name].name] = value.lower() == "true" if is_switch else value
        if "UCI_Elo" in options and "UCI_LimitStrength" in engine.options:
            options.setdefault("UCI_LimitStrength", True)  # without it, UCI_Elo is ignored
        for name, fair in _FAIR_OPTIONS.items():
            option = engine.options.get(name)
            if option and option.name not in options and option.default != fair:
                self.overruled_defaults[option.name] = fair
        return options | self.overruled_defaults

    def new_game(self, seed: int) -> None:
        """Starting, loading and clearing are done here, off the clock. A failure shows at the first move."""
        self._game = object()
        try:
            engine = self._engine or self._start()
            assert isinstance(engine.protocol, _NewGameProtocol)
            engine.protocol.loop.call_soon_threadsafe(engine.protocol.begin_game, self._game)
            engine.ping()
        except (*_FAILURES, InputError):
            self.close()

    @contextlib.contextmanager
    def _watched(self, patience: float) -> Iterator[chess.engine.SimpleEngine]:
        """Turns whatever goes wrong with the engine into a `Fault`."""
        try:
            engine = self._engine or self._start()
        except InputError as error:
            raise Fault("crash", str(error)) from error
        hung = threading.Event()

        def give_up() -> None:
            hung.set()
            _kill(engine)

        watchdog = threading.Timer(patience, give_up)
        watchdog.daemon = True
        watchdog.start()
        try:
            yield engine
        except _FAILURES as error:
            self.close()
            if hung.is_set() or isinstance(error, TimeoutError):
                raise Fault("hang", f"{self._name} gave no move in {patience:.1f} s") from error
            kind = "illegal move" if type(error) is chess.engine.EngineError else "crash"
            raise Fault(kind, f"{self._name}: {error}") from error
        finally:
            watchdog.cancel()

    def search(self, state: chess.Board, limit: Limit) -> SearchResult:
        if not any(state.legal_moves):
            return SearchResult(None, -float(state.is_check()))
        with self._watched(patience_seconds(limit)) as engine:
            heard = engine.protocol
            assert isinstance(heard, _NewGameProtocol)
            heard.last_score = None
            answer = engine.play(state, _their_limit(limit, state.turn), game=self._game, info=chess.engine.INFO_SCORE)
            if not answer.move or not state.is_legal(answer.move):
                raise chess.engine.EngineError(f"bestmove {answer.move or '0000'} in {state.fen()}")
        score: chess.engine.Score = heard.last_score or chess.engine.Cp(0)
        centipawns = score.score(mate_score=MATE)
        if mate := score.mate():  # UCI counts moves, and tdleaf's scores count plies
            centipawns = MATE - (2 * mate - 1) if mate > 0 else -MATE - 2 * mate
        return SearchResult(
            move=answer.move,
            value=float(value_of(centipawns)),
            centipawns=centipawns,
            mate=score.mate(),
            pv=(answer.move,),
            depth=heard.last_depth if heard.last_score else answer.info.get("depth", 0),
            has_score=heard.last_score is not None,
            nodes=answer.info.get("nodes", 0),
        )

    def _probe(self, limit: Limit) -> int | None:
        """The nodes of one search, 0 if the engine does not tell, or None if it goes far past the limit."""
        self.new_game(0)
        board, nodes = chess.Board(_PROBE), 0
        try:
            with self._watched(_PROBE_SECONDS) as engine:
                for info in engine.analysis(board, _their_limit(limit, board.turn), game=self._game):
                    if info.get("depth", 2) <= 1:  # any engine finishes that, to have a move at all
                        continue
                    nodes = info.get("nodes", nodes)
                    too_many = limit.nodes and nodes > 3 * limit.nodes + _SLACK_NODES
                    if too_many or (limit.depth and info.get("depth", 0) > limit.depth + 1):
                        self.close()
                        return None
        except Fault as fault:  # any other fault will show in the games
            return None if fault.kind == "hang" else 0
        return nodes

    def ignores(self, limit: Limit) -> bool:
        """Whether a limit of nodes or depth has no hold on the engine. Many older ones know only clocks."""
        if limit.depth:
            return self._probe(Limit(depth=min(limit.depth, _MAX_PROBE_DEPTH))) is None
        if not limit.nodes:
            return False
        asked = min(limit.nodes, _MAX_PROBE_NODES)
        used = self._probe(Limit(nodes=asked))
        if used is None:
            return True
        # One that stops far too soon may play at a low level. If it does not heed a lower limit either, it heeds none.
        return _SLACK_NODES < used < asked / 3 and self._probe(Limit(nodes=used // 4)) in (used, None)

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
        own = clock.remaining_ms / 1000, clock.increment_ms / 1000
        other = clock.other_remaining_ms / 1000, clock.other_increment_ms / 1000
        theirs.white_clock, theirs.white_inc = own if turn == chess.WHITE else other
        theirs.black_clock, theirs.black_inc = other if turn == chess.WHITE else own
        theirs.remaining_moves = clock.moves_to_go
    return theirs
