"""The chief's measure of how a launch is going: its limits, its rates, and whether it has stalled."""

import collections
import dataclasses
import math
from collections.abc import Mapping

from tdleaf.cluster.control.fleet import Fleet
from tdleaf.cluster.protocol import PLAYING_ROLES
from tdleaf.config.settings import Launch
from tdleaf.ratings.snapshots import Snapshot
from tdleaf.runs.counters import Counters
from tdleaf.runs.status import Status, describe

_RATE_TICKS = 10


class Progress:
    """`now` is always the seconds for which the limits have counted."""

    def __init__(self, launch: Launch, first_position: int, counters: dict[str, Counters], now: float) -> None:
        self._launch = launch
        self._first_position = first_position
        self._recent: collections.deque[tuple[float, dict[str, Counters]]] = collections.deque(maxlen=_RATE_TICKS)
        self.start_over(counters, now)

    def start_over(self, counters: dict[str, Counters], now: float) -> None:
        """After the counters have gone back."""
        self._recent.clear()
        self._recent.append((now, counters))
        self._summarised = [counters, counters]
        self.moved_at = now

    def note(self, counters: dict[str, Counters], now: float) -> None:
        if counters != self.counters:
            self.moved_at = now
        self._recent.append((now, counters))

    @property
    def now(self) -> float:
        return self._recent[-1][0]

    @property
    def counters(self) -> dict[str, Counters]:
        return self._recent[-1][1]

    @property
    def total(self) -> Counters:
        return Counters.total(self.counters.values())

    @property
    def lately(self) -> Counters:
        """What the last few ticks have added."""
        return self.total.since(Counters.total(self._recent[0][1].values()))

    @property
    def position_limit(self) -> int | None:
        return self._launch.positions and self._first_position + self._launch.positions

    @property
    def share_done(self) -> float:
        """From 0 to 1, by whichever limit is nearer. Without one it stays 0."""
        minutes, positions = self._launch.minutes, self._launch.positions
        by_time = self.now / (60 * minutes) if minutes else 0
        by_positions = (self.total.positions - self._first_position) / positions if positions else 0
        return min(max(by_time, by_positions, 0), 1)

    @property
    def budget_seconds(self) -> float:
        return self.now / self.share_done if self.share_done else math.inf

    def age_seconds(self, fleet: Fleet) -> float:
        """Of the whole run, had it always had this fleet."""
        return max(self.now, self.total.cpu_us / 1e6 / max(fleet.count(*PLAYING_ROLES), 1))

    def _status(self, fleet: Fleet, newest: Mapping[str, Snapshot], before: Mapping[str, Counters]) -> Status:
        return dataclasses.replace(
            describe(self.counters, newest, before),
            workers=fleet.count(*PLAYING_ROLES),
            positions_per_second=round(self.lately.positions / max(self.now - self._recent[0][0], 0.1)),
            seconds_left=round(self.budget_seconds - self.now, 1) if self.share_done else None,
            buffer_fill=fleet.buffer_fill,
            refill_seconds=fleet.refill_seconds,
            hosts=fleet.hosts(self.now),
        )

    def status(self, fleet: Fleet, newest: Mapping[str, Snapshot]) -> Status:
        """With means over the last few ticks."""
        return self._status(fleet, newest, self._recent[0][1])

    def summary(self, fleet: Fleet, newest: Mapping[str, Snapshot]) -> Status:
        """With means since the last summary that differed from this one."""
        if self.counters != self._summarised[1]:
            self._summarised = [self._summarised[1], self.counters]
        return self._status(fleet, newest, self._summarised[0])
