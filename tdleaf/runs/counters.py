"""What a run counts of each network. The ps holds them as rows of a table, and checkpoints keep them."""

import dataclasses
import operator
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from tdleaf.agents.schedule import Scheduled, Stage
from tdleaf.ratings.snapshots import Snapshot


@dataclass(kw_only=True)
class Counters:
    """Times are in microseconds, and sums of errors in millionths."""

    updates: int = 0
    episodes: int = 0
    positions: int = 0
    samples: int = 0
    pushes: int = 0
    staleness: int = 0
    refused_stale: int = 0
    refused_not_finite: int = 0
    refused_superseded: int = 0
    repeated_messages: int = 0
    cpu_us: int = 0
    gpu_us: int = 0
    gradient_us: int = 0
    td_error_ppm: int = 0
    loss_ppm: int = 0
    gradient_norm_ppm: int = 0
    measured_gradients: int = 0  # whose norms are in that sum
    bytes: int = 0
    episodes_queued: int = 0
    episodes_taken: int = 0
    episodes_received: int = 0
    dropped_old: int = 0
    dropped_at_restart: int = 0
    copies: int = 0  # times that population-based training has overwritten the network
    generation: int = 0  # changes with each copy or restore, so that earlier gradients can be told apart
    pending: int = 0  # gradients summed toward the next update
    last_gradients: int = 0  # that the latest update averaged
    inherited_positions: int = 0  # of a fork: what its parent had learned from
    inherited_updates: int = 0  # and the steps that its optimiser had made

    @classmethod
    def from_row(cls, row: Iterable[int]) -> "Counters":
        return cls(**dict(zip(COUNTER_NAMES, row, strict=True)))

    @classmethod
    def total(cls, parts: Iterable["Counters"]) -> "Counters":
        rows = [part.row() for part in parts] or [cls().row()]
        return cls.from_row(map(sum, zip(*rows, strict=True)))

    def row(self) -> list[int]:
        return list(_values_of(self))

    def since(self, earlier: "Counters") -> "Counters":
        return Counters.from_row(now - then for now, then in zip(self.row(), earlier.row(), strict=True))

    def snapshot(self, network: str) -> Snapshot:
        """The record of the network as it stands at these counts."""
        seconds = self.cpu_us / 1e6
        return Snapshot(
            network=network, update=self.updates, core_seconds=seconds, positions=self.positions, copies=self.copies
        )

    def stage(self, config: Scheduled, **details: Any) -> Stage:
        """How far the network's training has come. `details` are fields of `Stage`."""
        steps = self.inherited_updates + (self.samples // config.batch_size if config.pushes_steps else self.updates)
        return Stage(
            config=config,
            positions=self.experience,
            optimiser_steps=steps,
            gradients_per_update=max(self.last_gradients, 1),
            copies=self.copies,
            **details,
        )

    @property
    def experience(self) -> int:
        """The positions by which the schedules go."""
        return self.inherited_positions + self.positions

    @property
    def core_hours(self) -> float:
        return self.cpu_us / 3.6e9


COUNTER_NAMES = tuple(field.name for field in dataclasses.fields(Counters))
_values_of = operator.attrgetter(*COUNTER_NAMES)
