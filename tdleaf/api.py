"""Training and playing from Python."""

import contextlib
import dataclasses
import os
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any

import chess

from tdleaf.config.settings import Config, Launch, split_settings
from tdleaf.config.settings_file import settings_text
from tdleaf.envs.chess.codec import check_board
from tdleaf.envs.game import feature_lists, load_game, sign
from tdleaf.errors import Error, InputError
from tdleaf.evaluation.players import PlayerSpec, find_player
from tdleaf.nn.weights import Array
from tdleaf.runs.folder import RunFolder
from tdleaf.runs.metrics import MetricsTail
from tdleaf.runs.mirror import working_folder
from tdleaf.search.searcher import Limit, Searcher, SearchResult

_POLL_SECONDS = 0.5
_DEFAULT_LIMIT = Limit(movetime_ms=100)


class Player:
    """A network with its search, a baseline or an outside engine. `load` and `train` make one."""

    def __init__(self, entrant: PlayerSpec) -> None:
        self._entrant, self._game = entrant, load_game(entrant.game)
        self._searcher: Searcher | None = None
        self._searches, self._lock = 0, threading.Lock()

    def __repr__(self) -> str:
        return f"<tdleaf.Player {self._entrant.name!r} of {self._entrant.game}>"

    def _check(self, state: Any) -> None:
        if self._entrant.game == "chess":
            if not isinstance(state, chess.Board):
                raise InputError(f"A chess position must be a chess.Board, not {type(state).__name__}.")
            check_board(state)

    def evaluate(self, state: Any) -> float:
        """The network's value for the side to move, from -1 to 1, without search. A finished game has its result."""
        self._check(state)
        if (result := self._game.result(state)) is not None:
            return float(sign(self._game.player(state)) * result)
        return float(self._entrant.network("evaluate with").values(feature_lists(self._game, [state]))[0])

    def features(self, state: Any) -> Array:
        """The input of this player's ONNX model for one position."""
        self._check(state)
        return self._entrant.network("read features with").shape.dense(feature_lists(self._game, [state]))[0]

    def search(
        self, state: Any, *, nodes: int | None = None, depth: int | None = None, movetime_ms: float | None = None
    ) -> SearchResult:
        """Searches until the first limit is reached, or for 100 ms. Earlier searches have no effect on it."""
        self._check(state)
        limit = Limit(nodes, depth, movetime_ms)
        with self._lock:
            self._searcher = self._searcher or self._entrant.searcher()
            self._searches += 1
            self._searcher.new_game(self._searches)
            try:
                return self._searcher.search(state, _DEFAULT_LIMIT if limit == Limit() else limit)
            finally:
                if self._entrant.command:  # nothing is left running for the caller to close
                    self._searcher.close()


def load(
    player: str | os.PathLike[str] = "default",
    *,
    runs_dir: str | os.PathLike[str] = Launch.runs_dir,
    game: str | None = None,
) -> Player:
    """Any PLAYER of the command line. A game of your own must be named in `game`."""
    return Player(find_player(os.fspath(player), os.fspath(runs_dir), game))


def train(
    run: str,
    config: Config | None = None,
    *,
    on_progress: Callable[[dict[str, Any]], object] | None = None,
    **settings: Any,
) -> Player:
    """Does what `tdleaf train` does, and returns the best network. `settings` are its flags, and overrule `config`.

    `on_progress` is called every few seconds with the fields of `tdleaf status --json`. If it raises, or on Ctrl-C,
    the run stops with a last checkpoint.
    """
    if not isinstance(config, Config | None):
        raise InputError(f"config must be a tdleaf.Config, not {config!r}.")
    defaults = dataclasses.asdict(Config())
    chosen = {key: value for key, value in dataclasses.asdict(config or Config()).items() if value != defaults[key]}
    if settings.get("nodes") or settings.get("depth"):
        chosen |= {"nodes": None, "depth": None}
    learned, where = split_settings(chosen | settings)
    folder = RunFolder.named(run, runs_dir := Launch(**where).runs_dir)
    with folder.reaching():
        tail = MetricsTail(RunFolder(str(working_folder(folder))))
    # A process of its own: this one may have threads or TensorFlow, and then could not fork safely.
    with tempfile.TemporaryDirectory() as scratch, open(Path(scratch, "log"), "w+", errors="replace") as log:
        Path(scratch, "settings.toml").write_text(settings_text(learned | where), encoding="utf-8")
        command = [
            sys.executable,
            "-P",
            "-m",
            "tdleaf",
            "train",
            run,
            "--config",
            os.path.join(scratch, "settings.toml"),
        ]
        if status := _follow(command, log, tail, on_progress):
            log.seek(0)
            raise (InputError if status == 2 else Error)(log.read().rpartition("error: ")[2].strip()[-2000:])
    return load(folder.place, runs_dir=runs_dir, game=learned.get("game"))


def _follow(command: list[str], log: IO[str], tail: MetricsTail, on_progress: Any) -> int:
    """The child finds modules where this process does, and stops if this process dies."""
    environment = os.environ | {
        "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path)),
        "TDLEAF_PARENT": str(os.getpid()),
    }
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, env=environment) as process:
        try:
            while True:
                with contextlib.suppress(subprocess.TimeoutExpired):
                    process.wait(_POLL_SECONDS)
                for record in tail.read():
                    if record["kind"] == "warning":
                        print(f"warning: {record['text']}", file=sys.stderr)
                    elif record["kind"] == "progress" and on_progress:
                        on_progress({key: value for key, value in record.items() if key not in ("kind", "time")})
                if process.returncode is not None:
                    return process.returncode
        finally:
            process.terminate()
            process.wait()
