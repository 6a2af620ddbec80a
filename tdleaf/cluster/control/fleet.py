"""The chief's picture of who is working, from their heartbeats."""

import collections
import dataclasses
import logging
from collections.abc import Collection
from dataclasses import dataclass, field

from tdleaf.cluster.protocol import LEARNING_ROLES, PLAYING_ROLES, ROLE_NAMES, Heartbeat
from tdleaf.runs.status import HostStatus
from tdleaf.system.console import counted

_log = logging.getLogger(__name__)
_BEATS_PER_SECOND = 20  # over the whole fleet
_WINDOW_BEATS = 8
_LEAST_SHARE = 0.01
_FULL_BUFFER = 0.9
_ROLLOUT_PATIENCE_SECONDS = 4  # its next batch of games may take longer than its last
_FORGET_SECONDS = 600
_MAX_GONE_HOSTS = 50


@dataclass
class Member:
    heard_at: float = 0
    beats: collections.deque[Heartbeat] = field(default_factory=lambda: collections.deque(maxlen=_WINDOW_BEATS))

    @property
    def latest(self) -> Heartbeat:
        return self.beats[-1]

    def rate(self, total: str) -> float:
        """How fast one of its `Totals` has lately grown, by its own clock."""
        first, last = self.beats[0], self.beats[-1]
        return (getattr(last.totals, total) - getattr(first.totals, total)) / max(last.clock - first.clock, 0.5)


@dataclass
class _Host:
    name: str
    heard_at: float = 0


class Fleet:
    def __init__(self) -> None:
        self.members: dict[str, Member] = {}
        self.abandoned_sessions = 0  # an estimate of how many the ps still holds for clients that are gone
        self._hosts: dict[str, _Host] = {}  # by launch id

    @property
    def beat_seconds(self) -> float:
        return max(1.0, (len(self.members) - self.count("rollout")) / _BEATS_PER_SECOND)

    @property
    def buffer_fill(self) -> float:
        """The mean over the replay buffers that are refilling, or 1 if none is."""
        fills = [fill for member in self.members.values() if (fill := member.latest.buffer_fill) < _FULL_BUFFER]
        return round(sum(fills) / len(fills), 2) if fills else 1

    @property
    def refill_seconds(self) -> float | None:
        """Until the slowest buffer is full, at its recent rate. None if no buffer is refilling."""
        spans = [(member.beats[0], member.latest) for member in self.members.values()]
        waits = [
            (_FULL_BUFFER - last.buffer_fill) * (last.clock - first.clock) / (last.buffer_fill - first.buffer_fill)
            for first, last in spans
            if first.buffer_fill < last.buffer_fill < _FULL_BUFFER
        ]
        return round(max(waits)) if waits else None

    def _in_roles(self, roles: Collection[str]) -> list[Member]:
        return [member for member in self.members.values() if member.latest.role in roles]

    def count(self, *roles: str) -> int:
        return len(self._in_roles(roles))

    def cores(self, *roles: str) -> float:
        """A rollout worker counts by the games that it has sent, so a mere connection changes nobody's training."""
        return sum(member.latest.cores for member in self._in_roles(roles))

    def shares(self) -> dict[str, float]:
        """The part of all games that one learner of each role gets."""
        played_by_workers = self.cores("worker") / (self.cores("worker", "rollout") or 1)
        return {
            "worker": (played_by_workers or 1) / max(self.count("worker"), 1),
            "trainer": max(1 - played_by_workers, _LEAST_SHARE) / max(self.count("trainer"), 1),
            "gpu": 1 / max(self.count("gpu"), 1),
        }

    def cause_of_stall(self) -> str:
        if not self.count(*PLAYING_ROLES):
            return "no worker is connected. Start one with `tdleaf worker`"
        if self.count("rollout") and not self.count("trainer", "gpu"):
            return "no trainer is connected. Start one with `tdleaf trainer`"
        return "see the workers' logs"

    def positions_by_launch(self) -> dict[str, int]:
        positions = collections.Counter[str]()
        for member in self._in_roles(PLAYING_ROLES):
            positions[member.latest.launch_id] += member.latest.totals.positions
        return dict(positions)

    @property
    def learning_hosts(self) -> int:
        return len({member.latest.launch_id for member in self._in_roles(LEARNING_ROLES)})

    def hear(self, heartbeats: list[Heartbeat], now: float) -> None:
        joined = []
        for heartbeat in [each for sent in heartbeats for each in (sent, *sent.guests)]:
            heard_at = now - heartbeat.silent_seconds
            if heartbeat.silent_seconds > self._patience_seconds(heartbeat):
                continue
            if heartbeat.launch_id not in self._hosts:
                self._hosts[heartbeat.launch_id] = _Host(self._free_name(heartbeat.host))
            host = self._hosts[heartbeat.launch_id]
            host.heard_at = max(host.heard_at, heard_at)
            if heartbeat.id not in self.members:
                self.members[heartbeat.id] = Member()
                joined.append(heartbeat)
            self.members[heartbeat.id].heard_at = heard_at
            self.members[heartbeat.id].beats.append(dataclasses.replace(heartbeat, result=None, guests=()))
        self._announce(joined, "joined from")
        self._announce(self._drop_silent_members(now), "left from")
        self._forget_hosts(now)

    def _patience_seconds(self, heartbeat: Heartbeat) -> float:
        usual = _ROLLOUT_PATIENCE_SECONDS if heartbeat.role == "rollout" else 0
        return 3 * self.beat_seconds + 2 + usual + 2 * heartbeat.delay_seconds

    def _drop_silent_members(self, now: float) -> list[Heartbeat]:
        members = self.members.values()
        silent = [each.latest for each in members if now - each.heard_at > self._patience_seconds(each.latest)]
        for heartbeat in silent:
            del self.members[heartbeat.id]
        self.abandoned_sessions += sum(heartbeat.role != "rollout" for heartbeat in silent)
        return silent

    def _announce(self, heartbeats: list[Heartbeat], change: str) -> None:
        counts = collections.Counter((each.launch_id, each.role) for each in heartbeats if not each.is_local)
        for (launch_id, role), count in counts.items():
            _log.info(
                "%s %s %s.",
                counted(count, ROLE_NAMES.get(role, role)),
                change,
                self._hosts[launch_id].name,
            )

    def _forget_hosts(self, now: float) -> None:
        gone = self._hosts.keys() - {member.latest.launch_id for member in self.members.values()}
        for place, launch_id in enumerate(sorted(gone, key=lambda each: -self._hosts[each].heard_at)):
            if place >= _MAX_GONE_HOSTS or now - self._hosts[launch_id].heard_at > _FORGET_SECONDS:
                del self._hosts[launch_id]

    def _free_name(self, machine: str) -> str:
        """One machine may join several times."""
        taken = {host.name for host in self._hosts.values()}
        names = [machine, *(f"{machine} #{number}" for number in range(2, len(taken) + 2))]
        return next(name for name in names if name not in taken)

    def _host_status(self, launch_id: str, now: float) -> HostStatus:
        own = [member for member in self.members.values() if member.latest.launch_id == launch_id]
        players = [member for member in own if member.latest.role in PLAYING_ROLES]
        roles = collections.Counter(member.latest.role for member in own)
        pushes = sum(member.rate("pushes") for member in own)
        return HostStatus(
            host=self._hosts[launch_id].name,
            workers=len(players),
            trainers=roles["trainer"],
            testers=roles["tester"],
            positions_per_second=round(sum(member.rate("positions") for member in players)),
            staleness=round(sum(member.rate("staleness") for member in own) / pushes, 2) if pushes else None,
            last_contact_seconds=round(now - self._hosts[launch_id].heard_at, 1),
        )

    def hosts(self, now: float) -> list[HostStatus]:
        return [self._host_status(launch_id, now) for launch_id in self._hosts]
