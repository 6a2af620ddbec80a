"""What the chief tells the other roles through the ps, and the counters that they all add to."""

import dataclasses
import json
from dataclasses import dataclass, field
from typing import Any

from tdleaf.config.settings import Config

PROTOCOL_VERSION = 1

# One row of these for each network. Times are in microseconds, and sums of errors in millionths.
COUNTERS = (
    *("updates", "episodes", "positions", "samples", "pushes", "staleness"),
    *("refused_stale", "refused_not_finite", "refused_superseded", "repeated_messages"),
    *("cpu_us", "search_us", "gradient_us", "td_error_ppm", "loss_ppm", "bytes"),
    *("episodes_queued", "episodes_taken", "episodes_received", "dropped_old", "dropped_at_restart"),
    "copies",  # times that tuning has overwritten the network
    "generation",  # changes with each copy or restore, so that earlier gradients can be told apart
    "pending",  # pushes summed toward the next update
)
Counters = dict[str, int]


@dataclass(frozen=True)
class ProcessConfig:
    """Where a process stands in the cluster."""

    ps_address: str
    shown_address: str  # as the user knows it: the chief's, not the tunnel's
    host: str
    launch_id: str
    local: bool  # started by the chief's own command
    wait_seconds: float
    game: str  # by the name under which this host may load it
    may_grow_batches: bool = False
    crowded: bool = False  # several workers to a core, so that memory is scarcer than time
    speaks: bool = True  # one process of a host reports waits for all


@dataclass(frozen=True)
class Layout:
    """All that the graph depends on."""

    population: int
    shards: int
    size: int  # of a network's flat parameters
    decayed: int
    optimizer: str
    max_staleness: int
    mode: str

    @classmethod
    def of(cls, config: Config, shards: int, size: int, decayed: int) -> "Layout":
        return cls(config.population, shards, size, decayed, config.optimizer, config.max_staleness, config.mode)


@dataclass(frozen=True)
class Plan:
    """What stays the same for as long as the ps lives."""

    config: Config
    run_id: str
    epoch: int
    layout: Layout
    first_position: int = 0  # the run's count of positions when this start began
    positions: int | None = None
    new_share: float = 1.0  # this start's part of all the run's training
    verbose: bool = False

    def encode(self) -> str:
        return json.dumps(dataclasses.asdict(self))

    @classmethod
    def decode(cls, text: bytes) -> "Plan":
        fields = json.loads(text)
        return cls(**fields | {"config": Config(**fields["config"]), "layout": Layout(**fields["layout"])})

    def progress(self, orders: "Orders", positions: int) -> float:
        """From 0 to 1, by whichever limit is nearer."""
        by_positions = (positions - self.first_position) / self.positions if self.positions else 0
        return min(max(orders.time_progress, by_positions), 1)


@dataclass(frozen=True)
class Orders:
    """What changes as the run goes. Each heartbeat fetches it."""

    time_progress: float = 0.0
    learners: int = 1  # processes that hold a share of the replay buffer
    group: int = 1  # pushes that make one update
    beat_seconds: float = 1.0
    tuned: dict[str, dict[str, Any]] = field(default_factory=dict)
    closing: bool = False  # training is over, and the last ratings are wanted at once
    finished: bool = False

    def encode(self) -> str:
        return json.dumps(dataclasses.asdict(self))

    @classmethod
    def decode(cls, text: bytes) -> "Orders":
        return cls(**json.loads(text))


def network_configs(config: Config, tuned: dict[str, dict[str, Any]]) -> list[Config]:
    """Each network's settings: the run's, then its own, then what tuning has made of them."""
    members = zip(config.network_names(), config.networks or [{}] * config.population, strict=True)
    return [config.for_network(own).changed(tuned.get(name, {})) for name, own in members]
