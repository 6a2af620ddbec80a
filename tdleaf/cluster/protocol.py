"""What the roles tell each other: typed messages, and the outcomes of a step on the ps. No TensorFlow."""

import collections
import enum
import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

import msgspec

from tdleaf.agents.networks import parameters_of
from tdleaf.agents.schedule import Tuned
from tdleaf.cluster.host_copy import HostCopy
from tdleaf.config.settings import Config
from tdleaf.envs.game import fingerprint
from tdleaf.ratings.jobs import RatingResult
from tdleaf.runs.status import Status
from tdleaf.system.user_code import source_digest

PROTOCOL_VERSION = 4
PLAYING_ROLES, LEARNING_ROLES = ("worker", "rollout", "gpu"), ("worker", "trainer", "gpu")
ROLE_NAMES = {"rollout": "worker", "gpu": "GPU worker"}  # where users know a role by another name
Message = TypeVar("Message")


def encode(message: Any) -> bytes:
    return msgspec.msgpack.encode(message)


def decode(data: bytes, kind: type[Message]) -> Message:
    return msgspec.msgpack.decode(data, type=kind)


class Outcome(enum.IntEnum):
    """What the ps did with a push, a count or a message of episodes."""

    ACCEPTED = 0
    STALE = 1  # computed more than `max_staleness` updates ago
    NOT_FINITE = 2
    SUPERSEDED = 3  # computed before the network was copied or restored
    REPEATED = 4  # sent again after a lost reply
    CLOSED = 5  # the run has reached its limit
    FULL = 6  # the queue of episodes has no room


class Header(NamedTuple):
    """What a push, a count or a message of episodes says of itself. The amounts to add to the counters follow it."""

    id: Any
    gradients: Any = 0  # that the push sums
    update: Any = 0  # the mean of the shard's updates, when those gradients' parameters were pulled
    generation: Any = 0
    hosts: Any = 1  # whose fresh pushes make a round's update


class Rates(NamedTuple):
    """The real numbers that come with a push."""

    learning_rate: Any
    weight_decay: Any
    ema_step: Any
    squared_norm: Any = 0  # over all shards, so that all of them refuse a push that is not finite


@dataclass(frozen=True, kw_only=True)
class Queued:
    """Games on their way to a trainer. `update` and `generation` are those of the weights that played them."""

    transcript: bytes
    update: int
    generation: int
    source: str  # the id of the guest who sent them


@dataclass(frozen=True, kw_only=True)
class CodeVersions:
    """Digests of a user's game and rule, which must be the same on every host. A built-in one has none."""

    game: str = ""
    rule: str = ""

    @classmethod
    def of(cls, game: str, rule: str | None) -> "CodeVersions":
        return cls(game=fingerprint(game) + source_digest(game, "game"), rule=source_digest(rule or "", "rule"))


@dataclass(frozen=True, kw_only=True)
class RunInfo:
    """What a host must know before it can take part."""

    name: str
    id: str
    config: Config
    shards: int
    code: CodeVersions = CodeVersions()


@dataclass(frozen=True, kw_only=True)
class Layout:
    """All that the graph depends on."""

    population: int
    shards: int
    size: int  # of a network's flat parameters
    decayed: int
    optimizer: str
    max_staleness: int
    gradient_delay: int = 0
    gradients_per_update: int | None = None  # None: an update takes a fresh push from each host
    pushes_steps: bool = False

    @classmethod
    def of(cls, run: RunInfo) -> "Layout":
        config, parameters = run.config, parameters_of(run.config)
        return cls(
            population=config.population,
            shards=run.shards,
            size=parameters.size,
            decayed=parameters.decayed,
            optimizer=config.optimizer,
            max_staleness=config.max_staleness,
            gradient_delay=config.gradient_delay,
            gradients_per_update=config.gradients_per_update or (None if config.update_mode == "rounds" else 1),
            pushes_steps=config.pushes_steps,
        )

    @property
    def slices(self) -> list[slice]:
        """Each task's part of a network's vector."""
        edges = [self.size * task // self.shards for task in range(self.shards + 1)]
        return [slice(start, end) for start, end in itertools.pairwise(edges)]


@dataclass(frozen=True, kw_only=True)
class Plan:
    """What stays the same for an epoch: from one filling of the ps to the next."""

    run: RunInfo
    layout: Layout
    epoch: int = 0
    verbose: bool = False


@dataclass(frozen=True, kw_only=True)
class Orders:
    """What changes as the run goes. Each heartbeat fetches it."""

    shares: dict[str, float] = field(default_factory=dict)  # by role: the part of all games that one learner gets
    learning_hosts: int = 0
    beat_seconds: float = 1
    tuned: dict[str, Tuned] = field(default_factory=dict)
    set_aside: Sequence[str] = ()  # the guests whose games are not to be learned from
    closing: bool = False  # training is over, and the last ratings are wanted at once
    finished: bool = False


@dataclass(kw_only=True)
class Totals:
    """What one process has done so far."""

    positions: int = 0
    pushes: int = 0
    staleness: int = 0


@dataclass(frozen=True, kw_only=True)
class Heartbeat:
    """A process's report to the chief. `clock` is the sender's own."""

    id: str
    role: str
    host: str
    launch_id: str  # the same for the processes of one command
    is_local: bool
    clock: float
    totals: Totals
    cores: float = 1  # less than 1 if its host has more learners than cores, or if a rollout worker sends little
    silent_seconds: float = 0  # of a rollout worker: since it last sent games
    buffer_fill: float = 1
    delay_seconds: float = 0  # its slowest recent call to the ps, by which its next heartbeat may be late
    ticket: str | None = None  # of an idle tester; each earns one rating job
    result: RatingResult | None = None
    guests: Sequence["Heartbeat"] = ()  # the reception reports for its rollout workers
    credits: dict[str, int] = field(default_factory=dict)  # by volunteer: the positions that it has accepted so far
    set_aside: Sequence[str] = ()  # the guests whom the reception has caught


@dataclass(frozen=True, kw_only=True)
class ProcessConfig:
    """What a worker, trainer or tester is told by its own host."""

    ps_addresses: Sequence[str]  # of each task
    shown_address: str  # as the user knows it: the chief's, not the tunnel's
    host: str
    launch_id: str
    is_local: bool  # started by the chief's own command
    wait_seconds: float
    game: str  # by the name under which this host may load it
    rule: str | None = None  # likewise, if it is a user's own
    copies: Sequence[HostCopy] = ()  # of each network, for the host's learners
    learners: int = 1  # on the host
    cores: float = 1  # less than 1 if the host has more learners than cores
    speaks: bool = True  # one process of a host reports waits for all


@dataclass(kw_only=True)
class ChiefState:
    """What the chief shares with its host's launcher and gate, and with the chief that replaces it if it dies."""

    elapsed_seconds: float = 0
    first_position: int = 0  # the run's count of positions when the limits began to count
    tuned: dict[str, Tuned] = field(default_factory=dict)
    status: Status | None = None
    credits: dict[str, dict[str, int]] = field(default_factory=dict)  # from the checkpoint, and from each reception
    host_positions: dict[str, int] = field(default_factory=dict)  # by launch id
    set_aside: list[str] = field(default_factory=list)  # guests who were caught, or whose invitation was withdrawn
    rollout_cores: float = 0
    hangs: int = 0  # times that the ps has stopped answering
    finished: bool = False

    @property
    def volunteers(self) -> dict[str, int]:
        """The positions that each has played for the run, the most first."""
        return dict(sum(map(collections.Counter, self.credits.values()), collections.Counter[str]()).most_common())
