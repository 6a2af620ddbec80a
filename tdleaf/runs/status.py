"""How far a run has come: the figures of `tdleaf status`, of the progress line and of the metrics."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import msgspec

from tdleaf.ratings.snapshots import EngineScore, Rated, Snapshot
from tdleaf.runs.counters import Counters
from tdleaf.system.console import counted, cpu_time, duration

_FLEET_FIELDS = ("workers", "positions_per_second", "seconds_left", "buffer_fill", "refill_seconds", "hosts")
_LINE_CHARACTERS = 79


@dataclass(frozen=True)
class Refusals:
    stale: int
    not_finite: int
    superseded: int


@dataclass(frozen=True, kw_only=True)
class QueueAccount:
    """Each episode that a rollout worker has sent is in just one of the other counts."""

    sent: int
    dropped_old: int
    dropped_at_restart: int
    received: int
    waiting: int
    unconfirmed: int


@dataclass(frozen=True, kw_only=True)
class HostStatus:
    host: str
    workers: int
    trainers: int
    testers: int
    positions_per_second: int
    staleness: float | None
    last_contact_seconds: float


@dataclass(frozen=True, kw_only=True)
class Figures(Rated):
    """Totals, recent means, and the newest rating, with the update at which that was made."""

    updates: int
    episodes: int
    positions: int
    samples: int
    core_seconds: float
    td_error: float | None
    loss: float | None
    staleness: float | None
    refused: Refusals
    gradient_norm: float | None = None
    rated_update: int | None = None
    engines: dict[str, EngineScore] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class NetworkStatus(Figures):
    name: str
    copies: int


@dataclass(frozen=True, kw_only=True)
class Status(Figures):
    """The rating is that of the strongest network. Only a live run has `hosts` and the other figures of its fleet."""

    networks: list[NetworkStatus]
    queue: QueueAccount | None = None
    gpu_seconds: float = 0
    volunteers: dict[str, int] = field(default_factory=dict)  # the positions that each has played for the run
    workers: int = 0
    positions_per_second: int = 0
    seconds_left: float | None = None
    buffer_fill: float = 1  # below 1 while the replay buffers refill, after a resume or a fork
    refill_seconds: float | None = None  # until they are full
    hosts: list[HostStatus] | None = None

    @property
    def refill_text(self) -> str:
        until_full = "" if self.refill_seconds is None else f", full in {duration(self.refill_seconds)}"
        return f"{self.buffer_fill:.0%}{until_full}"

    @property
    def effort_text(self) -> str:
        return cpu_time(self.core_seconds) + (
            f" and {self.gpu_seconds / 3600:,.2f} GPU-hours" if self.gpu_seconds else ""
        )

    def share_of(self, positions: int) -> float:
        return min(positions / max(self.positions, 1), 1)

    def as_json(self) -> dict[str, Any]:
        fields = msgspec.to_builtins(self)
        absent = [*(_FLEET_FIELDS if self.hosts is None else ()), *(["queue"] if self.queue is None else ())]
        return {name: value for name, value in fields.items() if name not in absent}


def _mean(total: float, count: int) -> float | None:
    return round(total / count, 5) if count > 0 else None


def _figures(now: Counters, before: Counters, newest: Snapshot | None) -> dict[str, Any]:
    recent = now.since(before)
    figures: dict[str, Any] = {
        "updates": now.updates,
        "episodes": now.episodes,
        "positions": now.positions,
        "samples": now.samples,
        "core_seconds": round(now.cpu_us / 1e6, 2),
        "td_error": _mean(recent.td_error_ppm / 1e6, recent.positions),
        "loss": _mean(recent.loss_ppm / 1e6, recent.samples),
        "gradient_norm": _mean(recent.gradient_norm_ppm / 1e6, recent.measured_gradients),
        "staleness": _mean(recent.staleness, recent.pushes),
        "refused": Refusals(now.refused_stale, now.refused_not_finite, now.refused_superseded),
    }
    if newest:
        figures |= {each.name: getattr(newest, each.name) for each in dataclasses.fields(Rated)}
        figures |= {"rated_update": newest.update, "engines": newest.engines}
    return figures


def _queue_account(total: Counters) -> QueueAccount:
    return QueueAccount(
        sent=total.episodes_queued,
        dropped_old=total.dropped_old,
        dropped_at_restart=total.dropped_at_restart,
        received=total.episodes_received,
        waiting=total.episodes_queued - total.episodes_taken,
        unconfirmed=total.episodes_taken - total.dropped_old - total.dropped_at_restart - total.episodes_received,
    )


def describe(
    counters: Mapping[str, Counters], newest: Mapping[str, Snapshot], before: Mapping[str, Counters] | None = None
) -> Status:
    """Errors and staleness are means since `before`. `newest` has each rated network's snapshot to show."""
    before = before or {}
    networks = [
        NetworkStatus(name=name, copies=own.copies, **_figures(own, before.get(name, Counters()), newest.get(name)))
        for name, own in counters.items()
    ]
    total = Counters.total(counters.values())
    strongest = max(newest.values(), key=lambda snapshot: snapshot.rating or 0, default=None)
    return Status(
        networks=networks,
        gpu_seconds=round(total.gpu_us / 1e6, 2),
        queue=_queue_account(total) if total.episodes_queued else None,
        **_figures(total, Counters.total(before.values()), strongest),
    )


def _rating_part(status: Status, anchor: str) -> str:
    rating = status.estimate()
    estimate = rating and (rating.bound or f"{round(rating.elo):+} ±{rating.margin:.0f}")
    return f"{estimate} Elo against {anchor}" if estimate else "not rated yet"


def contribution_line(status: Status, positions: int, anchor: str) -> str:
    """For a host that has joined the run."""
    played = f"{positions:,} positions played here, {status.share_of(positions):.0%} of the run's"
    return f"{played} | {_rating_part(status, anchor)}"


def progress_line(status: Status, elapsed_seconds: float, anchor: str) -> str:
    """The last parts are left out if the line would not fit 80 columns."""
    left = status.seconds_left
    parts = [
        _rating_part(status, anchor),
        f"{duration(elapsed_seconds)} so far" if left is None else f"{duration(left)} left",
        *([f"buffer: {status.refill_text}"] if status.buffer_fill < 1 else []),
        f"{status.positions_per_second:,} positions/s",
        counted(status.workers, "worker"),
    ]
    while len(" | ".join(parts)) > _LINE_CHARACTERS:
        parts.pop()
    return " | ".join(parts)
