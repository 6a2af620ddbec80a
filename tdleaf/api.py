"""Training and playing from Python."""

import contextlib
import dataclasses
import os
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import chess
import numpy as np

from tdleaf.config.settings import DEFAULT_GAME, Config, Launch, converted, overruled, split_settings
from tdleaf.engine.memory import Array
from tdleaf.envs.chess.codec import check_board
from tdleaf.envs.chess.game import Chess
from tdleaf.envs.game import load_game, network_inputs, sign
from tdleaf.errors import InputError, explained, suggest
from tdleaf.host.child_training import train_in_child
from tdleaf.matches.players import PlayerSpec
from tdleaf.runs.folder import RunFolder
from tdleaf.runs.metrics import KINDS, Record, metric_rows
from tdleaf.runs.players import find_player, find_players
from tdleaf.search.searcher import Limit, Searcher, SearchResult
from tdleaf.system.processes import usable_cores
from tdleaf.system.user_code import is_user_code, name_of

_DEFAULT_LIMIT = Limit(movetime_ms=100)
_Path = str | os.PathLike[str]
_Function = Callable[[Any], Any]
_STATES_AT_A_TIME = 4096


@contextlib.contextmanager
def _explained() -> Iterator[None]:
    """A path that cannot be used, or a full disk, is an expected failure too."""
    try:
        yield
    except OSError as error:
        raise explained(error) from error


def _text(name: str, value: Any) -> str:
    return converted(name, value, str)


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
        elif not is_user_code(self._spec.game) and type(state) is not (kind := type(self._game.start())):
            raise InputError(f"A state of {self._spec.game} must be a {kind.__name__}, not {type(state).__name__}.")

    @property
    def weights(self) -> dict[str, Array]:
        """Copies of the network's tensors, by name."""
        return {name: tensor.copy() for name, tensor in self._spec.network("show").tensors.items()}

    def evaluate(self, state: Any) -> float:
        """The network's value for the side to move, from -1 to 1, without search. A finished game has its result."""
        return float(self.evaluate_many([state])[0])

    def evaluate_many(self, states: Iterable[Any]) -> Array:
        """As `evaluate`, for each of the states."""
        if not isinstance(states, Iterable):
            raise InputError(f"evaluate_many takes a list of states, not one {type(states).__name__}.")
        game, states = self._game, list(states)
        values = np.full(len(states), np.nan)
        for index, state in enumerate(states):
            self._check(state)
            if (result := game.result(state)) is not None:
                values[index] = sign(game.player(state)) * result
        unfinished = np.flatnonzero(np.isnan(values))
        for start in range(0, len(unfinished), _STATES_AT_A_TIME):
            weights, part = self._spec.network("evaluate with"), unfinished[start : start + _STATES_AT_A_TIME]
            values[part] = weights.values(network_inputs(game, weights, [states[index] for index in part]))
        return values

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
    return name_of(game, "game") if callable(game) else game and _text("game", game)


@_explained()
def load(player: _Path = "default", *, runs_dir: _Path = Launch.runs_dir, game: str | None = None) -> Player:
    """Any PLAYER of the command line. A game of your own must be named in `game`."""
    return Player(find_player(_text("player", player), _text("runs_dir", runs_dir), _game_name(game)))


@_explained()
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
    if not (on_progress is None or callable(on_progress)):
        raise InputError(f"on_progress must be a function, not {on_progress!r}.")
    run, (learned, where) = _text("run", run), split_settings(settings)
    learned = overruled(chosen, by=learned)
    runs_dir = Launch(**where).runs_dir

    def on_record(record: Record) -> None:
        if record["kind"] == "warning":
            print(f"warning: {record['text']}", file=sys.stderr)
        elif record["kind"] == "progress" and on_progress:
            on_progress({key: value for key, value in record.items() if key not in ("kind", "time")})

    train_in_child(run, learned | where, on_record)
    return load(RunFolder.named(run, runs_dir).place, runs_dir=runs_dir, game=learned.get("game"))


@_explained()
def compare(
    study: str,
    vary: Mapping[str, Iterable[Any]],
    *,
    seeds: int = 3,
    games: int = 200,
    match_nodes: int = 1000,
    **settings: Any,
) -> dict[str, Any]:
    """Does what `tdleaf compare` does, and returns the fields of its `--json`. `settings` are for every run."""
    from tdleaf.comparison import run_study

    if not isinstance(vary, Mapping) or any(
        isinstance(own, str) or not isinstance(own, Iterable) for own in vary.values()
    ):
        raise InputError(
            f"vary gives each setting a list of values, such as {{'td_lambda': [0.5, 0.9]}}; not {vary!r}."
        )
    if both := vary.keys() & settings.keys():
        raise InputError(f"{both.pop()} is both varied and given. Keep one.")
    learned, where = split_settings({name: value for name, value in settings.items() if value is not None})
    _, results = run_study(
        _text("study", study),
        learned | where,
        {_text("A varied setting", name): list(values) for name, values in vary.items()},
        seeds=converted("seeds", seeds, int, 1, 100),
        games=converted("games", games, int, 1),
        nodes=converted("match_nodes", match_nodes, int, 1),
    )
    return results.as_json()


def _specs(players: Sequence[Player | _Path | _Function], runs_dir: str, game: str | None) -> list[PlayerSpec]:
    loaded = [player._spec for player in players if isinstance(player, Player)]
    names = [_text("A player", each) for each in players if not (isinstance(each, Player) or callable(each))]
    found = find_players(names, runs_dir, game or (loaded[0].game if loaded else None))
    game = next((spec.game for spec in loaded + found), game or DEFAULT_GAME)

    def spec_of(player: Player | _Path | _Function) -> PlayerSpec:
        if callable(player):
            return PlayerSpec(getattr(player, "__name__", type(player).__name__), game, function=player)
        return player._spec if isinstance(player, Player) else found.pop(0)

    specs = [spec_of(player) for player in players]
    if loaded and len({spec.game for spec in loaded}) > 1:
        raise InputError(f"{specs[0].name} plays {specs[0].game}, and {specs[1].name} {specs[1].game}. Give one game.")
    return specs


def _for_both(value: Any, name: str) -> Sequence[Any]:
    values = value if isinstance(value, tuple | list) else (value, value)
    if len(values) != 2:
        raise InputError(f"{name} takes one value, or one for each of the two players; not {value!r}.")
    return values


@_explained()
def match(
    first: Player | _Path | _Function,
    second: Player | _Path | _Function,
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
    """Plays a match, and returns the fields of `tdleaf match --json`. A pair of limits is odds.

    A player may be a function from a state to a move. It is called in this process, unless `concurrency` is given.
    """
    from tdleaf.matches.match_result import Conditions, MatchResult, plan_match

    games, seed = converted("games", games, int, 1), converted("seed", seed, int, 0, 2**62)
    usual_processes = 1 if callable(first) or callable(second) else usable_cores()
    processes = converted("concurrency", usual_processes if concurrency is None else concurrency, int, 1, 1024)
    players = _specs([first, second], _text("runs_dir", runs_dir), _game_name(game))
    each = zip(_for_both(nodes, "nodes"), _for_both(depth, "depth"), _for_both(movetime_ms, "movetime_ms"), strict=True)
    limits = [Limit(*own) if any(value is not None for value in own) else players[0].kind.match_limit for own in each]
    pairs = (games + 1) // 2
    conditions = Conditions(
        openings=None if openings is None else _text("openings", openings), chess960=chess960, seed=seed
    )
    result = MatchResult(*plan_match(players, limits, pairs, conditions))
    for _ in result.play(pairs, processes):
        pass
    return result.as_json()


@_explained()
def read_metrics(run: _Path, kind: str | None = None, *, runs_dir: _Path = Launch.runs_dir) -> list[dict[str, Any]]:
    """A run's metrics as flat rows, for `pandas.DataFrame`: all, or those of one `kind`, such as "rating"."""
    if kind is not None and _text("kind", kind) not in KINDS:
        raise InputError(f"There are no metrics of the kind {kind!r}. {suggest(str(kind), KINDS)}")
    return metric_rows(RunFolder.find(_text("run", run), _text("runs_dir", runs_dir)), kind)
