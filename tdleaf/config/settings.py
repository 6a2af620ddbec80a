"""Settings. `Config` is what is learned: it is saved with a run and served to workers. `Launch` is where it runs."""

import dataclasses
import math
import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Literal, Self

from tdleaf.errors import InputError, suggest
from tdleaf.system.processes import usable_cores
from tdleaf.system.user_code import is_user_code, name_of, same_name

MAX_POPULATION = 64
DEFAULT_MINUTES = 10
DEFAULT_GAME = "chess"
_SEARCH_LIMITS = {"nodes", "depth"}
_KINDS = {
    int: "a whole number",
    float: "a number",
    bool: "true or false",
    str: "text",
    tuple: "a list",
    dict: "a table",
}
NO_LIMIT = 10**15
_POSITIONS_PER_WORKER_MINUTE = 600_000


def _setting(default: Any, text: str, low: float = 0, high: float = NO_LIMIT, **details: Any) -> Any:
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
    about = usual | {"help": text, "low": low, "high": high} | details
    if default == {}:
        return dataclasses.field(default_factory=dict, metadata=about, hash=False)
    return dataclasses.field(default=default, metadata=about)


def converted(name: str, value: Any, kind: type, low: float = 0, high: float = NO_LIMIT) -> Any:
    """The value as a `kind`. A NumPy scalar, a path, or 1e6 for a whole number is converted."""
    is_number = kind in (int, float)
    if type(value) is kind and (not is_number or low <= value <= high):  # type: ignore[operator]
        return value
    import msgspec  # only now, so that a card can be checked on a machine with few packages

    plain = os.fspath(value) if isinstance(value, os.PathLike) else getattr(value, "tolist", lambda: value)()
    try:
        return msgspec.convert(
            plain, Annotated[kind, msgspec.Meta(ge=low, le=high)] if is_number else kind, strict=False
        )
    except msgspec.ValidationError as error:
        span = f" of at least {low:,}" if high == NO_LIMIT else f" from {low:,} to {high:,}"
        raise InputError(f"{name} must be {_KINDS[kind]}{span if is_number else ''}, not {value!r}.") from error


def _checked_argument(name: Any, value: Any) -> Any:
    """A run stores its rule's arguments as JSON, so they are plain values."""
    value = getattr(value, "tolist", lambda: value)()
    is_plain = isinstance(value, str | int) or (isinstance(value, float) and math.isfinite(value))
    if not (isinstance(name, str) and name.isidentifier() and is_plain):
        raise InputError(f"Each of rule_args is a name with a number, text, true or false; not {name!r} = {value!r}.")
    return value


def _checked(field: dataclasses.Field[Any], value: Any) -> Any:
    about = field.metadata
    if (value is None and field.default is None) or (about["endless"] and value == math.inf):
        return value
    if field.name in ("game", "rule") and callable(value):
        value = name_of(value, field.name)
    value = converted(f"Setting {field.name}", value, about["kind"], about["low"], about["high"])
    if field.name == "rule_args":
        return {name: _checked_argument(name, own) for name, own in value.items()}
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

    game: str = _setting(
        DEFAULT_GAME, "chess, tictactoe, connect4, openspiel:NAME, or module:Class for your own.", scope="run"
    )
    seed: int = _setting(0, "The seed of the first weights and of every game.", high=2**63 - 1)
    architecture: str | None = _setting(
        None,
        "The kind of network: two-view-screlu, or for chess attack-states or nnue.",
        kind=str,
        scope="run",
        unstored="two-view-screlu",
    )
    hidden: int | None = _setting(None, "Hidden units for each side's view.", 1, 1536, kind=int, scope="run")
    buckets: int | None = _setting(None, "Output buckets, chosen by piece count.", 1, 16, kind=int, scope="run")
    king_buckets: int | None = _setting(
        None, "For nnue: sets of input weights, chosen by the king's square.", 1, 32, kind=int, scope="run"
    )
    king_layout: str = _setting(
        "", "For nnue: the king bucket of each square, with commas: 32 for files a to d, or all 64.", scope="run"
    )
    mirror: bool = _setting(True, "For nnue: mirror each side's view, to put its king on files a to d.", scope="run")
    patterns: bool = _setting(True, "Chess: also weigh counts of mobility, pawn structure and threats.", scope="run")
    piece_values: bool = _setting(True, "Start from the usual piece values, not from nothing.", scope="run")
    factoriser: bool = _setting(True, "Train extra parameters that similar weights share.", scope="run")
    imported_from: str = _setting("", "Set by a fork: the outside file that the network descends from.", scope="run")
    rule: str = _setting(
        "td_leaf",
        "The learning rule, or FILE.py:NAME for your own.",
        choices=("td_leaf", "td", "root_strap", "tree_strap"),
        user_code=True,
        scope="network",
    )
    rule_args: Mapping[str, Any] = _setting({}, "A keyword argument of your own rule. May be repeated.")
    td_lambda: float | None = _setting(
        None, "λ: how far back a TD error reaches.", high=1, kind=float, scope="network", unstored=0.7
    )
    root_targets: bool = _setting(True, "With td_leaf, also train on quiet root positions.", scope="network")
    nodes: int | None = _setting(
        None, "Chess: nodes a move. The search finishes its iteration.", 1, 10**8, kind=int, scope="network"
    )
    depth: int | None = _setting(None, "Search to this depth, in place of nodes.", 1, 64, kind=int, scope="network")
    max_plies: int = _setting(200, "The most plies in an episode.", 2, 10_000)
    adjudicate: bool = _setting(True, "Chess: end most games early, once they are decided or long.")
    epsilon: float = _setting(0.0, "The chance of a random move, at each ply.", high=1, scope="network")
    random_plies: int = _setting(8, "About how many random plies open an episode.", high=100)
    varied_starts: float = _setting(0.3, "Chess: the share of games that start as endings, odds or Chess960.", high=1)
    start_positions: str = _setting("", "Chess: a PGN or EPD file to start episodes from.")
    optimizer: str = _setting("adam", "The optimiser.", choices=("adam", "sgd"), scope="run")
    loss: str = _setting("cross_entropy", "The loss function.", choices=("cross_entropy", "squared"))
    learning_rate: float | None = _setting(
        None, "The learning rate, before the schedule's factors.", 1e-12, 100, kind=float, scope="network"
    )
    rate_schedule: bool = _setting(True, "Warm the learning rate up, and lower it as the run ages.")
    weight_decay: float | None = _setting(
        None, "Decoupled weight decay of the input weights.", high=100, kind=float, scope="network"
    )
    replay: bool = _setting(True, "Draw batches from a replay buffer. Without one, each game is one step.")
    batch_size: int | None = _setting(None, "Samples in a gradient.", 1, 1 << 16, kind=int)
    samples_per_position: float | None = _setting(
        None, "The replay ratio: samples trained on for each position played.", 0.01, 1000, kind=float
    )
    buffer_size: int | None = _setting(None, "The most samples in all replay buffers together.", 1, 10**10, kind=int)
    average_updates: int = _setting(
        1_000_000, "The network that plays is an EMA over at most this many updates.", 1, unstored=500
    )
    gradients_per_update: int | None = _setting(
        None, "The fewest gradients that the ps averages into one update; 1 is asynchronous.", 1, 256, kind=int
    )
    gradient_delay: int = _setting(0, "For experiments: compute gradients on weights this many updates old.", high=256)
    local_steps: int | None = _setting(None, "Optimiser steps that a learner makes for each push.", 1, 4096, kind=int)
    max_staleness: int = _setting(8, "Refuse a push that is more updates old than this.", high=10_000)
    mode: str = _setting(
        "gradients",
        "Who learns: the workers, trainers, or cards. --gpus chooses gpu.",
        choices=("gradients", "replay", "gpu"),
    )
    population: int = _setting(1, "Networks trained side by side.", 1, MAX_POPULATION, scope="run")
    networks: tuple[Mapping[str, Any], ...] = _setting((), "One table of settings for each network of a population.")
    opponents: str = _setting("self", "Whom a network plays in training.", choices=("self", "peers"))
    tuning: bool = _setting(True, "In a population, let clearly weaker networks copy stronger ones.")

    def __new__(cls, *unnamed: Any, **settings: Any) -> "Config":
        if unnamed:
            raise InputError("Config takes its settings by name, as in Config(td_lambda=0.7).")
        for name in settings.keys() - cls.__dataclass_fields__.keys():
            if name in Launch.__dataclass_fields__:
                raise InputError(f"A run does not store {name}, so Config does not take it. Give it to train().")
            raise InputError(f"There is no setting {name!r}. {suggest(name, cls.__dataclass_fields__)}")
        return super().__new__(cls)

    def __post_init__(self) -> None:
        _check_fields(self)
        if self.rule_args and not is_user_code(self.rule):
            raise InputError(f"The rule {self.rule} takes no rule_args. They are for a rule of your own, FILE.py:NAME.")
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
        if self.gradient_delay and (self.local_steps or 1) > 1:
            raise InputError("Setting gradient_delay is for pushes of one gradient. Leave local_steps out.")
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

    @property
    def workers_only_play(self) -> bool:
        """Whether the run's CPU workers are rollout workers, so that trainers or cards do all the learning."""
        return self.mode != "gradients"

    @property
    def pushes_steps(self) -> bool:
        """Whether a push is the change that a learner's own optimiser has made, in place of a gradient."""
        return self.mode == "gpu" or (self.local_steps or 1) > 1

    @property
    def update_mode(self) -> Literal["rounds", "turns", "asynchronous"]:
        """How a host's learners share the ps. `docs/updates.md` explains the modes.

        Cards take turns, because a mean of long sums of steps learns less than one sum. Experiments do, to be exact.
        """
        if self.mode == "gpu" or self.gradient_delay or not self.replay:
            return "turns"
        return "asynchronous" if self.gradients_per_update == 1 else "rounds"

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

    def changed(self, changes: Mapping[str, Any]) -> Self:
        """A copy with `changes`. Nodes and depth replace each other. A rule keeps the arguments that are not given."""
        if not changes:
            return self
        cleared: dict[str, Any] = {"nodes": None, "depth": None} if changes.get("nodes") or changes.get("depth") else {}
        kept = dict(self.rule_args) if "rule" not in changes or same_name(changes["rule"], self.rule) else {}
        arguments: dict[str, Any] = {"rule_args": kept | dict(changes.get("rule_args", {}))}
        return dataclasses.replace(self, **(cleared | dict(changes) | arguments))


@dataclass(frozen=True, kw_only=True)
class Launch:
    """Where one launch of a run trains, and for how long. The run does not store these settings."""

    minutes: float | None = _setting(
        None,
        "Train this long, or with inf until stopped. Without any limit, 10.",
        1e-3,
        10**6,
        kind=float,
        endless=True,
    )
    positions: int | None = _setting(None, "Stop after this many more positions of self-play.", 1, kind=int)
    job: str = _setting("", "Launches with the same job share one limit, so a restart gets only the rest.")
    init_from: str = _setting("", "The player that a new run begins as.")
    roll_back: int | None = _setting(None, "Go on from this earlier checkpoint. Later ones are kept aside.", kind=int)
    workers: int | None = _setting(
        None, "Self-play processes here. Without it, one for each free core.", 0, 1024, kind=int
    )
    gpus: int = _setting(0, "NVIDIA cards to train on here, with one GPU worker each.", 0, 64)
    trainers: int | None = _setting(
        None, "Trainers here, for volunteers and replay mode. Without it, as many as are needed.", 0, 256, kind=int
    )
    testers: int = _setting(1, "Tester processes here.", 0, 64)
    suites: tuple[str, ...] = _setting((), "An EPD suite for the tester to score. May be repeated.")
    engines: tuple[str, ...] = _setting((), "A UCI engine's command, for the tester to play. May be repeated.")
    engine_movetime_ms: float | None = _setting(
        None, "Milliseconds a move against those engines. Without it, they play at fixed nodes.", 1, 10**5, kind=float
    )
    ps: int = _setting(1, "Parameter server processes.", 1, 16)
    runs_dir: str = _setting("./log", "The folder, or s3://bucket/prefix, that holds runs.")
    checkpoint_seconds: float = _setting(30.0, "Time between checkpoints.", 0.1)
    wait_seconds: float = _setting(600.0, "Give up after waiting this long. With inf, never give up.", 1, endless=True)
    allow_unprotected_ps: bool = _setting(False, "Train even if this system cannot keep other users from the ps.")
    allow_unchecked_volunteers: bool = _setting(False, "Take volunteers even if their games cannot be played again.")
    verbose: bool = _setting(False, "Print each episode's number, update and reward.")

    def __post_init__(self) -> None:
        _check_fields(self)
        if not all(isinstance(each, str) for each in (*self.suites, *self.engines)):
            raise InputError("Settings suites and engines must be lists of text.")
        if self.job and self.roll_back is not None:
            raise InputError("A job that is restarted would roll back again. Give roll_back to a launch of its own.")
        if self.minutes is None and self.positions is None:
            object.__setattr__(self, "minutes", float(DEFAULT_MINUTES))

    def planned_positions(self) -> float:
        """Roughly how many this host's workers will play. Without a limit, that is inf."""
        per_minute = max(self.worker_count(), 1) * _POSITIONS_PER_WORKER_MINUTE
        return min((self.minutes or math.inf) * per_minute, self.positions or math.inf)

    def worker_count(self) -> int:
        return free_cores(usable_cores(), self.gpus) if self.workers is None else self.workers


def free_cores(cores: int, gpus: int) -> int:
    """Those left for workers. A card takes a core to drive it, and the reception and the ps then need another."""
    return max(cores - gpus - 1, 0) if gpus else cores


def overruled(settings: Mapping[str, Any], by: Mapping[str, Any]) -> dict[str, Any]:
    """Given settings, with others over them. Nodes and depth replace each other, and a rule's arguments are merged."""
    replaced = _SEARCH_LIMITS if by.keys() & _SEARCH_LIMITS else set()
    merged = {name: value for name, value in settings.items() if name not in replaced} | dict(by)
    return merged | ({"rule_args": settings.get("rule_args", {}) | by["rule_args"]} if "rule_args" in by else {})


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
