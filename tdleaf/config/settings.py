"""Settings. `Config` is what is learned: it is saved with a run and served to workers. `Launch` is where it runs."""

import dataclasses
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from tdleaf.errors import InputError, suggest

MAX_POPULATION = 64
DEFAULT_MINUTES = 10
_KINDS = {int: "a whole number", float: "a number", bool: "true or false", str: "text", tuple: "a list"}


def _setting(default: Any, text: str, low: float = 0, high: float = math.inf, **details: Any) -> Any:
    """`details` may give the `kind` of a setting whose default is None, `choices`, and its `scope`.

    A setting's scope is "run" if it is fixed for a run's life, and "network" if a population's members may differ.
    """
    details = {"kind": type(default), "choices": (), "scope": "", "help": text, "low": low, "high": high} | details
    return dataclasses.field(default=default, metadata=details)


def _checked(field: dataclasses.Field[Any], value: Any) -> Any:
    kind, low, high, choices = (field.metadata[key] for key in ("kind", "low", "high", "choices"))
    if value is None and field.default is None:
        return None
    if hasattr(value, "dtype") and value.shape == ():  # a NumPy scalar
        value = value.item()
    if (kind, type(value)) in ((float, int), (tuple, list)) or (
        kind is int and type(value) is float and value % 1 == 0
    ):
        value = kind(value)
    elif kind is str and hasattr(value, "__fspath__"):
        value = str(value)
    if type(value) is not kind:
        raise InputError(f"Setting {field.name} must be {_KINDS[kind]}, not {value!r}.")
    if kind in (int, float) and not (low <= value <= high and value < math.inf):
        span = f"at least {low:,}" if high == math.inf else f"from {low:,} to {high:,}"
        raise InputError(f"Setting {field.name} must be {span}, not {value!r}.")
    if choices and value not in choices:
        raise InputError(f"Setting {field.name} cannot be {value!r}. {suggest(value, choices)}")
    return value


def _check_fields(settings: Any) -> None:
    for field in dataclasses.fields(settings):
        object.__setattr__(settings, field.name, _checked(field, getattr(settings, field.name)))


@dataclass(frozen=True, kw_only=True)
class Config:
    """What a run learns, and how. A setting left at None is chosen to suit the game and the budget."""

    game: str = _setting("chess", "chess, tictactoe, connect4, or module:Class for your own.", scope="run")
    seed: int = _setting(0, "Seeds the first weights and every game.", high=2**63 - 1)
    hidden: int | None = _setting(None, "Hidden units for each side's view.", 1, 1024, kind=int, scope="run")
    buckets: int | None = _setting(None, "Output layers, chosen by piece count.", 1, 16, kind=int, scope="run")
    patterns: bool = _setting(True, "Chess: also weigh counts of mobility, pawn structure and threats.", scope="run")
    piece_values: bool = _setting(True, "Start from the usual piece values, not from nothing.", scope="run")

    rule: str = _setting(
        "td_leaf", "The learning rule.", choices=("td_leaf", "td", "root_strap", "tree_strap"), scope="network"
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
        None, "The peak of the learning-rate schedule.", 1e-12, 100, kind=float, scope="network"
    )
    weight_decay: float | None = _setting(
        None, "Decoupled decay of the input weights.", high=100, kind=float, scope="network"
    )
    batch_size: int | None = _setting(None, "Samples in a gradient.", 1, 1 << 16, kind=int)
    samples_per_position: float | None = _setting(
        None, "Samples trained on for each position played.", 0.01, 1000, kind=float
    )
    buffer_size: int | None = _setting(None, "Most samples kept for replay, over all learners.", 1, 10**10, kind=int)
    average_updates: int = _setting(500, "The network that plays is an average over this many updates.", 1)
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
        if self.game != "chess" and (self.nodes or self.start_positions):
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
        self.for_network(own)

    def network_names(self) -> list[str]:
        if self.population == 1 and not self.networks:
            return ["main"]
        return [own.get("name", f"net{index}") for index, own in enumerate(self.networks or [{}] * self.population)]

    def for_network(self, own: Mapping[str, Any]) -> "Config":
        """The settings of one network, given those in which it differs."""
        changes = {key: value for key, value in own.items() if key != "name"}
        return self.changed(changes | {"networks": ()})

    def changed(self, changes: Mapping[str, Any]) -> "Config":
        """A copy with `changes`. Nodes and depth replace each other."""
        cleared: dict[str, Any] = {"nodes": None, "depth": None} if changes.get("nodes") or changes.get("depth") else {}
        return dataclasses.replace(self, **(cleared | dict(changes)))


@dataclass(frozen=True, kw_only=True)
class Launch:
    """Where, and for how long, one start of a run goes. None of it is kept for the next start."""

    minutes: float | None = _setting(None, "Train this long; 10 if no limit is given.", 1e-3, 10**6, kind=float)
    positions: int | None = _setting(None, "Stop after this many more self-play moves.", 1, 10**15, kind=int)
    workers: int | None = _setting(None, "Self-play processes here; one for each usable core.", 0, 1024, kind=int)
    trainers: int = _setting(1, "Trainer processes here, in replay mode.", 0, 256)
    testers: int = _setting(1, "Tester processes here.", 0, 64)
    suites: tuple[str, ...] = _setting((), "An EPD suite for the tester to score; may be repeated.")
    engines: tuple[str, ...] = _setting((), "A UCI engine's command, for the tester to play; may be repeated.")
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
