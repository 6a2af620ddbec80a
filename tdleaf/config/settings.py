"""Settings. `Config` is what is learned: it is saved with a run and served to workers. `Launch` is where it runs."""

import dataclasses
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from tdleaf.errors import InputError, suggest
from tdleaf.system.processes import usable_cores
from tdleaf.system.user_code import is_user_code, name_of

MAX_POPULATION = 64
DEFAULT_MINUTES = 10
DEFAULT_GAME = "chess"
_SEARCH_LIMITS = {"nodes", "depth"}
_KINDS = {int: "a whole number", float: "a number", bool: "true or false", str: "text", tuple: "a list"}


def _setting(default: Any, text: str, low: float = 0, high: float = math.inf, **details: Any) -> Any:
    """`details` may give the `kind` of a setting whose default is None, its `choices`, and these:

    - `scope`: "run" if it is fixed for a run's life, and "network" if a population's members may differ.
    - `unstored`: its value in a stored run that does not name it, if that is not the default. A default that changes
      leaves its old value here.
    - `endless`: it may be inf.
    - `user_code`: FILE.py:NAME is a choice too.
    """
    usual = {
        "kind": type(default),
        "choices": (),
        "scope": "",
        "unstored": default,
        "endless": False,
        "user_code": False,
    }
    return dataclasses.field(default=default, metadata=usual | {"help": text, "low": low, "high": high} | details)


def _as_kind(value: Any, kind: type) -> Any:
    """Converts what only looks different: a NumPy scalar, 1e6 for a whole number, a list, a path."""
    if hasattr(value, "dtype") and value.shape == ():
        value = value.item()
    is_whole_float = type(value) is float and value % 1 == 0
    if (kind, type(value)) in ((float, int), (tuple, list)) or (kind is int and is_whole_float):
        return kind(value)
    return str(value) if kind is str and hasattr(value, "__fspath__") else value


def _checked(field: dataclasses.Field[Any], value: Any) -> Any:
    about = field.metadata
    kind, low, high = about["kind"], about["low"], about["high"]
    if value is None and field.default is None:
        return None
    if field.name in ("game", "rule") and callable(value):
        value = name_of(value, field.name)
    value = _as_kind(value, kind)
    if type(value) is not kind:
        raise InputError(f"Setting {field.name} must be {_KINDS[kind]}, not {value!r}.")
    if kind in (int, float) and not (about["endless"] if value == math.inf else low <= value <= high):
        span = f"at least {low:,}" if high == math.inf else f"from {low:,} to {high:,}"
        raise InputError(f"Setting {field.name} must be {span}, not {value!r}.")
    if about["choices"] and value not in about["choices"] and not (about["user_code"] and is_user_code(value)):
        own = " Your own is named FILE.py:NAME." if about["user_code"] else ""
        raise InputError(f"Setting {field.name} cannot be {value!r}. {suggest(value, about['choices'])}{own}")
    return value


def _check_fields(settings: Any) -> None:
    for field in dataclasses.fields(settings):
        object.__setattr__(settings, field.name, _checked(field, getattr(settings, field.name)))


@dataclass(frozen=True, kw_only=True)
class Config:
    """What a run learns, and how. A setting left at None is chosen to suit the game and the data seen."""

    game: str = _setting(DEFAULT_GAME, "chess, tictactoe, connect4, or module:Class for your own.", scope="run")
    seed: int = _setting(0, "Seeds the first weights and every game.", high=2**63 - 1)
    architecture: str | None = _setting(
        None, "two-view-screlu, or for chess attack-states.", kind=str, scope="run", unstored="two-view-screlu"
    )
    hidden: int | None = _setting(None, "Hidden units for each side's view.", 1, 1024, kind=int, scope="run")
    widen: bool | None = _setting(
        None, "Grow the network with the data; on unless hidden or architecture fixes it.", kind=bool, unstored=False
    )
    buckets: int | None = _setting(None, "Output layers, chosen by piece count.", 1, 16, kind=int, scope="run")
    patterns: bool = _setting(True, "Chess: also weigh counts of mobility, pawn structure and threats.", scope="run")
    piece_values: bool = _setting(True, "Start from the usual piece values, not from nothing.", scope="run")

    rule: str = _setting(
        "td_leaf",
        "The learning rule, or FILE.py:NAME for your own.",
        choices=("td_leaf", "td", "root_strap", "tree_strap"),
        user_code=True,
        scope="network",
    )
    td_lambda: float = _setting(0.7, "λ: how far back a TD error reaches.", high=1, scope="network")
    root_targets: bool = _setting(True, "With td_leaf, also train on quiet root positions.", scope="network")
    nodes: int | None = _setting(
        None, "Chess: finish the iteration that passes this many nodes a move.", 1, 10**8, kind=int, scope="network"
    )
    depth: int | None = _setting(None, "Search to this depth, in place of nodes.", 1, 64, kind=int, scope="network")
    max_plies: int = _setting(200, "Most moves in an episode, counting both sides'.", 2, 10_000)
    random_plies: int = _setting(8, "About how many random moves open an episode.", high=100)
    varied_starts: float = _setting(0.3, "Chess: share of starts that are endings, odds or shuffled.", high=1)
    start_positions: str = _setting("", "Chess: a PGN or EPD file to start episodes from.")
    endings_first: bool = _setting(False, "Use the start positions with few pieces first.")

    optimizer: str = _setting("adam", "The optimiser on the ps.", choices=("adam", "sgd"), scope="run")
    learning_rate: float | None = _setting(
        None, "The learning rate, before the schedule's factors.", 1e-12, 100, kind=float, scope="network"
    )
    weight_decay: float | None = _setting(
        None, "Decoupled decay of the input weights.", high=100, kind=float, scope="network"
    )
    batch_size: int | None = _setting(None, "Samples in a gradient.", 1, 1 << 16, kind=int)
    samples_per_position: float | None = _setting(
        None, "Samples trained on for each position played.", 0.01, 1000, kind=float
    )
    buffer_size: int | None = _setting(None, "Most samples kept for replay, over all learners.", 1, 10**10, kind=int)
    average_updates: int = _setting(
        1_000_000, "The network that plays is an average over at most this many updates.", 1, unstored=500
    )
    max_staleness: int = _setting(8, "Refuse a gradient that is more updates old than this.", high=10_000)

    mode: str = _setting("gradients", "What workers send.", choices=("gradients", "replay"))
    population: int = _setting(1, "Networks trained side by side.", 1, MAX_POPULATION, scope="run")
    networks: tuple[Mapping[str, Any], ...] = _setting((), "One table of settings for each network of a population.")
    opponents: str = _setting("self", "Whom a network plays in training.", choices=("self", "peers", "snapshots"))
    tuning: bool = _setting(True, "In a population, clearly weaker networks copy stronger ones.")

    def __post_init__(self) -> None:
        _check_fields(self)
        if self.nodes and self.depth:
            raise InputError("Settings nodes and depth are both given. Keep one.")
        if self.game != DEFAULT_GAME and (self.nodes or self.start_positions):
            raise InputError(f"Settings nodes and start_positions are for chess, not {self.game}. Use depth.")
        if self.networks:
            if self.population not in (1, len(self.networks)) or len(self.networks) > MAX_POPULATION:
                raise InputError(f"Setting networks lists {len(self.networks)}, but population is {self.population}.")
            object.__setattr__(self, "population", len(self.networks))
            for own in self.networks:
                self._check_member(own)
            if len({name.lower() for name in self.network_names()}) < self.population:
                raise InputError("Two networks have the same name. Give each its own.")
        if self.opponents == "peers" and self.population < 2:
            raise InputError("Setting opponents is 'peers', but there is only one network. Set population.")

    def _check_member(self, own: Any) -> None:
        if not isinstance(own, Mapping):
            raise InputError(f"Each of networks must be a table of settings, not {own!r}.")
        allowed = [*names_in_scope("network"), "name"]
        for key in own:
            if key not in allowed:
                raise InputError(f"A network cannot have its own {key!r}. {suggest(str(key), allowed)}")
        name = own.get("name", "net")
        if not (isinstance(name, str) and name.isidentifier() and name.isascii()) or name in ("latest", "best"):
            raise InputError(f"A network cannot be named {name!r}. Use letters, digits and _, and a letter first.")
        if is_user_code(self.for_network(own).rule) and "rule" in own:
            raise InputError("A rule of your own must be the run's rule. Single networks may have built-in ones.")

    @classmethod
    def from_stored(cls, stored: Mapping[str, Any]) -> "Config":
        """A setting that is missing did not exist yet, or has lost its line: it keeps its value of that time."""
        unstored = {field.name: field.metadata["unstored"] for field in dataclasses.fields(cls)}
        return cls(**unstored | dict(stored))

    def network_names(self) -> list[str]:
        if self.population == 1 and not self.networks:
            return ["main"]
        return [own.get("name", f"net{index}") for index, own in enumerate(self.networks or [{}] * self.population)]

    def for_network(self, own: Mapping[str, Any]) -> "Config":
        """The settings of one network, given those in which it differs."""
        changes = {key: value for key, value in own.items() if key != "name"}
        return self.changed(changes | {"networks": ()})

    def member(self, index: int) -> "Config":
        """The settings of the population's network at `index`."""
        return self.for_network(self.networks[index] if self.networks else {})

    def changed(self, changes: Mapping[str, Any]) -> "Config":
        """A copy with `changes`. Nodes and depth replace each other."""
        cleared: dict[str, Any] = {"nodes": None, "depth": None} if changes.get("nodes") or changes.get("depth") else {}
        return dataclasses.replace(self, **(cleared | dict(changes)))


@dataclass(frozen=True, kw_only=True)
class Launch:
    """Where, and for how long, one start of a run goes. None of it is kept for the next start."""

    minutes: float | None = _setting(
        None,
        "Train this long, or with inf until stopped; 10 if no limit is given.",
        1e-3,
        10**6,
        kind=float,
        endless=True,
    )
    positions: int | None = _setting(None, "Stop after this many more self-play moves.", 1, 10**15, kind=int)
    job: str = _setting("", "Starts with the same job share one limit, so that a restart gets only the rest of it.")
    init_from: str = _setting("", "The PLAYER that a new run begins as.")
    workers: int | None = _setting(None, "Self-play processes here; one for each usable core.", 0, 1024, kind=int)
    trainers: int = _setting(1, "Trainer processes here, in replay mode.", 0, 256)
    testers: int = _setting(1, "Tester processes here.", 0, 64)
    suites: tuple[str, ...] = _setting((), "An EPD suite for the tester to score; may be repeated.")
    engines: tuple[str, ...] = _setting((), "A UCI engine's command, for the tester to play; may be repeated.")
    engine_movetime_ms: float | None = _setting(
        None, "Play those engines by time; else only the ones that take no node limit are.", 1, 10**5, kind=float
    )
    ps: int = _setting(1, "Parameter server processes.", 1, 16)
    runs_dir: str = _setting("./log", "The folder, or s3://bucket/prefix, that holds runs.")
    checkpoint_seconds: float = _setting(30.0, "Time between checkpoints.", 0.1)
    wait_seconds: float = _setting(600.0, "Give up after waiting this long for another process.", 1)
    verbose: bool = _setting(False, "Print each episode's number, update and reward.")

    def __post_init__(self) -> None:
        _check_fields(self)
        if not all(isinstance(each, str) for each in (*self.suites, *self.engines)):
            raise InputError("Settings suites and engines must be lists of text.")
        if self.minutes is None and self.positions is None:
            object.__setattr__(self, "minutes", float(DEFAULT_MINUTES))

    def worker_count(self) -> int:
        return usable_cores() if self.workers is None else self.workers


def overruled(settings: Mapping[str, Any], by: Mapping[str, Any]) -> dict[str, Any]:
    """Given settings, with others over them. Nodes and depth replace each other."""
    replaced = _SEARCH_LIMITS if by.keys() & _SEARCH_LIMITS else set()
    return {name: value for name, value in settings.items() if name not in replaced} | dict(by)


def names_in_scope(scope: str) -> list[str]:
    return [field.name for field in dataclasses.fields(Config) if field.metadata["scope"] == scope]


def split_settings(settings: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Checks each setting, and sorts them into Config's and Launch's."""
    groups = [{field.name: field for field in dataclasses.fields(kind)} for kind in (Config, Launch)]
    for key in settings:
        if not any(key in fields for fields in groups):
            raise InputError(f"There is no setting {key!r}. {suggest(key, [*groups[0], *groups[1]])}")
    learned, launch = (
        {key: _checked(fields[key], value) for key, value in settings.items() if key in fields} for fields in groups
    )
    return learned, launch
