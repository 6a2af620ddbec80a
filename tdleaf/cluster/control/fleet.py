"""The chief's picture of who is working, from their heartbeats."""

import collections
import logging
import math
from dataclasses import dataclass, field
from typing import Any

from tdleaf.system.console import counted

_log = logging.getLogger(__name__)
_BEATS_PER_SECOND = 20  # over the whole fleet
_WINDOW_BEATS = 8
_GRADIENTS_AT_ONCE = 2.5  # for each push of an update; more would queue for the leases
_FORGET_SECONDS = 600
_MAX_GONE_HOSTS = 50


@dataclass
class Member:
    role: str
    launch: str
    local: bool
    heard: float = 0.0
    figures: collections.deque[dict[str, Any]] = field(default_factory=lambda: collections.deque(maxlen=_WINDOW_BEATS))

    def rate(self, name: str) -> float:
        """How fast one of its running totals has lately grown, by its own clock."""
        first, last = self.figures[0], self.figures[-1]
        return (last.get(name, 0) - first.get(name, 0)) / max(last["clock"] - first["clock"], 0.5)


class Fleet:
    def __init__(self) -> None:
        self.members: dict[str, Member] = {}
        self.abandoned_sessions = 0  # an estimate of how many the ps still holds for clients that are gone
        self._hosts: dict[str, tuple[str, float]] = {}  # launch id -> name, and when it was last heard

    @property
    def beat_seconds(self) -> float:
        return max(1.0, len(self.members) / _BEATS_PER_SECOND)

    def count(self, role: str) -> int:
        return sum(member.role == role for member in self.members.values())

    def group(self, networks: int) -> int:
        """Pushes to an update. When the fleet computes many gradients at once, adding them up keeps them fresh."""
        at_once = sum(member.rate("gradient_us") for member in self.members.values()) / 1e6 / networks
        return max(math.ceil(at_once / _GRADIENTS_AT_ONCE), 1)

    def hear(self, reports: list[dict[str, Any]], now: float) -> None:
        changes: collections.Counter[tuple[str, str, str]] = collections.Counter()
        for report in reports:
            known, launch = report["id"] in self.members, report["launch"]
            self._hosts[launch] = self._hosts.get(launch, (self._free_name(report["host"]),))[0], now
            member = self.members.setdefault(report["id"], Member(report["role"], launch, report["local"]))
            member.heard = now
            member.figures.append({key: value for key, value in report.items() if key != "result"})
            if not known and not member.local:
                changes[launch, member.role, "joined from"] += 1
        for key, member in list(self.members.items()):
            if now - member.heard > 3 * self.beat_seconds + 2:
                del self.members[key]
                self.abandoned_sessions += 1
                changes[member.launch, member.role, "left from"] += not member.local
        for (launch, role, change), count in (+changes).items():
            _log.info("%s %s %s.", counted(count, role), change, self._hosts[launch][0])
        gone = sorted(
            self._hosts.keys() - {member.launch for member in self.members.values()}, key=lambda at: -self._hosts[at][1]
        )
        for place, launch in enumerate(gone):
            if place >= _MAX_GONE_HOSTS or now - self._hosts[launch][1] > _FORGET_SECONDS:
                del self._hosts[launch]

    def _free_name(self, host: str) -> str:
        """One machine may join several times."""
        taken = {name for name, _ in self._hosts.values()}
        return next(
            name for number in range(1, len(taken) + 2) if (name := host + f" #{number}" * (number > 1)) not in taken
        )

    def hosts(self, now: float) -> list[dict[str, Any]]:
        found = []
        for launch, (name, heard) in self._hosts.items():
            own = [member for member in self.members.values() if member.launch == launch]
            positions, pushes, staleness = (
                sum(each.rate(key) for each in own) for key in ("positions", "pushes", "staleness")
            )
            roles = {f"{role}s": sum(each.role == role for each in own) for role in ("worker", "trainer", "tester")}
            rates = {
                "positions_per_second": round(positions),
                "staleness": round(staleness / pushes, 2) if pushes else None,
            }
            found.append({"host": name, **roles, **rates, "last_contact_seconds": round(now - heard, 1)})
        return found
