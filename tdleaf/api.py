"""Training and playing from Python."""

import dataclasses
import os
import sys
import threading
from collections.abc import Callable, Sequence
from typing import Any

import chess

from tdleaf.config.settings import Config, Launch, split_settings
from tdleaf.engine.memory import Array
from tdleaf.envs.chess.codec import check_board
from tdleaf.envs.chess.game import Chess
from tdleaf.envs.game import load_game, network_inputs, sign
from tdleaf.errors import InputError, suggest
from tdleaf.host.child_training import train_in_child
from tdleaf.matches.players import PlayerSpec
from tdleaf.runs.folder import RunFolder
from tdleaf.runs.metric_rows import metric_rows
from tdleaf.runs.metrics import KINDS, Record
from tdleaf.runs.players import find_player, find_players
from tdleaf.search.searcher import Limit, Searcher, SearchResult
from tdleaf.system.processes import usable_cores
from tdleaf.system.user_code import name_of

_DEFAULT_LIMIT = Limit(movetime_ms=100)
_Path = str | os.PathLike[str]


class Player:
    """A network with its search, a baseline or an outside engine. `load` and `train` make one."""

    def __init__(self, spec: PlayerSpec) -> None:
        self._spec = spec
        self._game = load_game(spec.game)
        self._searcher: Searcher | None = None
        self._searches = 0
        self._lock = threading.Lock()

    def __repr__(self) -> str:
        return f"<tdleaf.Player {self._spec.name!r} of {self._spec.game}>"

    def _check(self, state: Any) -> None:
        if isinstance(self._game, Chess):
            if not isinstance(state, chess.Board):
                raise InputError(f"A chess position must be a chess.Board, not {type(state).__name__}.")
            check_board(state)

    def evaluate(self, state: Any) -> float:
        """The network's value for the side to move, from -1 to 1, without search. A finished game has its result."""
        self._check(state)
        if (result := self._game.result(state)) is not None:
            return float(sign(self._game.player(state)) * result)
        weights = self._spec.network("evaluate with")
        return float(weights.values(network_inputs(self._game, weights, [state]))[0])

    def features(self, state: Any) -> Array:
        """The input of this player's ONNX model for one position."""
        self._check(state)
        weights = self._spec.network("read features with")
        return weights.dense_inputs(network_inputs(self._game, weights, [state]))[0]

    def search(
        self, state: Any, *, nodes: int | None = None, depth: int | None = None, movetime_ms: float | None = None
    ) -> SearchResult:
        """Searches until the first limit is reached, or for 100 ms. Earlier searches have no effect on it."""
        self._check(state)
        limit = Limit(nodes, depth, movetime_ms)
        with self._lock:
            self._searcher = self._searcher or self._spec.searcher()
            self._searches += 1
            self._searcher.new_game(self._searches)
            try:
                return self._searcher.search(state, _DEFAULT_LIMIT if limit == Limit() else limit)
            finally:
                if self._spec.command:  # nothing is left running for the caller to close
                    self._searcher.close()


def _game_name(game: Any) -> str | None:
    return name_of(game, "game") if callable(game) else game


def load(player: _Path = "default", *, runs_dir: _Path = Launch.runs_dir, game: str | None = None) -> Player:
    """Any PLAYER of the command line. A game of your own must be named in `game`."""
    return Player(find_player(os.fspath(player), os.fspath(runs_dir), _game_name(game)))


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
    runs_dir = Launch(**where).runs_dir

    def on_record(record: Record) -> None:
        if record["kind"] == "warning":
            print(f"warning: {record['text']}", file=sys.stderr)
        elif record["kind"] == "progress" and on_progress:
            on_progress({key: value for key, value in record.items() if key not in ("kind", "time")})

    train_in_child(run, learned | where, on_record)
    return load(RunFolder.named(run, runs_dir).place, runs_dir=runs_dir, game=learned.get("game"))


def _specs(players: Sequence[Player | _Path], runs_dir: str, game: str | None) -> list[PlayerSpec]:
    loaded = [player._spec for player in players if isinstance(player, Player)]
    names = [os.fspath(player) for player in players if not isinstance(player, Player)]
    found = iter(find_players(names, runs_dir, game or (loaded[0].game if loaded else None)))
    specs = [player._spec if isinstance(player, Player) else next(found) for player in players]
    if loaded and len({spec.game for spec in loaded}) > 1:
        raise InputError(f"{specs[0].name} plays {specs[0].game}, and {specs[1].name} {specs[1].game}. Give one game.")
    return specs


def _for_both(value: Any, name: str) -> Sequence[Any]:
    values = value if isinstance(value, tuple | list) else (value, value)
    if len(values) != 2:
        raise InputError(f"{name} takes one value, or one for each of the two players; not {value!r}.")
    return values


def match(
    first: Player | _Path,
    second: Player | _Path,
    *,
    games: int = 100,
    nodes: int | tuple[int, int] | None = None,
    depth: int | tuple[int, int] | None = None,
    movetime_ms: float | tuple[float, float] | None = None,
    openings: _Path | None = None,
    chess960: bool = False,
    seed: int = 0,
    concurrency: int | None = None,
    runs_dir: _Path = Launch.runs_dir,
    game: str | None = None,
) -> dict[str, Any]:
    """Plays a match, and returns the fields of `tdleaf match --json`. A pair of limits is odds."""
    from tdleaf.matches.match_plan import Conditions, plan_match
    from tdleaf.matches.match_result import MatchResult

    if games < 1 or seed < 0 or (concurrency is not None and concurrency < 1):
        raise InputError("games and concurrency must be at least 1, and seed at least 0.")
    players = _specs([first, second], os.fspath(runs_dir), _game_name(game))
    each = zip(_for_both(nodes, "nodes"), _for_both(depth, "depth"), _for_both(movetime_ms, "movetime_ms"), strict=True)
    limits = [Limit(*own) if any(value is not None for value in own) else players[0].kind.match_limit for own in each]
    pairs = (games + 1) // 2
    conditions = Conditions(openings=None if openings is None else os.fspath(openings), chess960=chess960, seed=seed)
    result = MatchResult(*plan_match(players, limits, pairs, conditions))
    for _ in result.play(pairs, concurrency or usable_cores()):
        pass
    return result.as_json()


def read_metrics(run: _Path, kind: str | None = None, *, runs_dir: _Path = Launch.runs_dir) -> list[dict[str, Any]]:
    """A run's metrics as flat rows, for `pandas.DataFrame`: all, or those of one `kind`, such as "rating"."""
    if kind is not None and kind not in KINDS:
        raise InputError(f"There are no metrics of the kind {kind!r}. {suggest(str(kind), KINDS)}")
    return metric_rows(RunFolder.find(os.fspath(run), os.fspath(runs_dir)), kind)
