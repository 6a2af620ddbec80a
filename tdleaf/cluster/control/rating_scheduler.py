"""The chief's side of testing: when each network is due for a rating, which tester rates it, and for how long."""

import math
from collections.abc import Iterable, Mapping

import numpy as np

from tdleaf.agents.networks import parameters_of
from tdleaf.cluster.control.fleet import Fleet
from tdleaf.cluster.control.run_log import RunLog
from tdleaf.cluster.protocol import Heartbeat, encode
from tdleaf.cluster.ps.connection import Connection, rows
from tdleaf.nn.weights import Weights
from tdleaf.ratings.keeper import RatingKeeper
from tdleaf.ratings.snapshots import Snapshot
from tdleaf.runs.checkpoints import Checkpoint
from tdleaf.runs.counters import Counters
from tdleaf.runs.metrics import RollbackRecord

_RATINGS_PER_BUDGET = 6
_GAP_SHARE_OF_AGE = 1 / 2
_MIN_GAP_SECONDS, _MAX_GAP_SECONDS = 4, 1800
_MIN_JOB_SECONDS, _MAX_JOB_SECONDS = 1.5, 120  # fewer games would leave a young run without a curve
_LAST_JOBS_SHARE, _MAX_LAST_JOBS_SECONDS = 0.05, 40
_OWN_MACHINE_DUTY = 0.8
_GRACE_SECONDS = 30


def gap_seconds(age_seconds: float, budget_seconds: float = math.inf) -> float:
    """Between two ratings of a network. A young run changes fast, so its ratings are quick and close together."""
    gap = max(age_seconds * _GAP_SHARE_OF_AGE, _MIN_GAP_SECONDS)
    return min(gap, max(budget_seconds / _RATINGS_PER_BUDGET, _MIN_GAP_SECONDS), _MAX_GAP_SECONDS)


def job_seconds(gap: float, duty: float | None, networks: int) -> float:
    """`duty` is the share of a core that the tester may use, or None if it has come from another command."""
    seconds = gap * (_OWN_MACHINE_DUTY if duty is None else duty)
    return min(max(seconds, _MIN_JOB_SECONDS) / networks, _MAX_JOB_SECONDS)


def last_job_seconds(elapsed_seconds: float, networks: int) -> float:
    return max(min(elapsed_seconds * _LAST_JOBS_SHARE, _MAX_LAST_JOBS_SECONDS), _MIN_JOB_SECONDS) / networks


class Timetable:
    """Times are seconds since `began_at`'s clock started."""

    def __init__(self, began_at: float = 0) -> None:
        self._began_at = began_at
        self._set_at: dict[str, float] = {}
        self._expected_until: dict[str, float] = {}

    def due(self, networks: Iterable[str], now: float, gap: float) -> list[str]:
        """Those that have no job under way and have waited for `gap`, the longest wait first."""
        last = {network: self._set_at.get(network, self._began_at) for network in networks}
        free = [network for network in last if self._expected_until.get(network, now) <= now]
        return sorted((network for network in free if now - last[network] >= gap), key=last.__getitem__)

    def begin(self, network: str, now: float, seconds: float) -> None:
        """If no result comes in time, the tester is taken for dead and the network is free again."""
        self._set_at[network] = now
        self._expected_until[network] = now + 2 * seconds + _GRACE_SECONDS

    def end(self, network: str) -> None:
        self._expected_until.pop(network, None)


class RatingScheduler:
    """`duty` is the share of a core that the chief's own tester may use. `now` is always by the chief's stopwatch."""

    def __init__(self, keeper: RatingKeeper, log: RunLog, fleet: Fleet, duty: float, now: float) -> None:
        self.keeper = keeper
        self._log = log
        self._fleet = fleet
        self._duty = duty
        self._timetable = Timetable(now)
        self._unrated_baselines: list[tuple[Snapshot, Weights]] = []
        self._served: dict[str, str | None] = {}  # each tester's last ticket that has earned a job

    def hear(self, heartbeats: list[Heartbeat]) -> None:
        for heartbeat in heartbeats:
            if heartbeat.result:
                self._timetable.end(heartbeat.result.snapshot.network)
                self._log.file_rating(self.keeper, heartbeat.result)
        self._served = {tester: ticket for tester, ticket in self._served.items() if tester in self._fleet.members}

    def roll_back(self, counters: Mapping[str, Counters]) -> None:
        """Drops the ratings of updates that have been lost, and the jobs that went down with the ps."""
        reached = {network: own.updates for network, own in counters.items()}
        with self._log.writing("ratings"):
            if self.keeper.forget_after(reached):
                self._log.record("rollback", RollbackRecord(updates=reached))
        for network in counters:
            self._timetable.end(network)

    def add_baselines(self, checkpoint: Checkpoint) -> None:
        with self._log.writing("ratings"):
            for network, weights in checkpoint.weights.items():
                snapshot = checkpoint.state.counters[network].snapshot(network)
                self.keeper.add_baseline(snapshot, weights)
                if snapshot.name not in self.keeper.ratings.scale:
                    self._unrated_baselines.append((snapshot, weights))

    def unrated(self, counters: Mapping[str, Counters]) -> list[str]:
        """The networks that have moved on since their last rating, or have had none."""
        ratings = self.keeper.ratings
        rated = {network: ratings.snapshots[name].update for network, name in ratings.newest().items()}
        return [name for name, own in counters.items() if own.updates > rated.get(name, -1)]

    def _idle_testers(self) -> list[Heartbeat]:
        latest = (member.latest for member in self._fleet.members.values())
        return [each for each in latest if each.ticket and each.ticket != self._served.get(each.id)]

    def hand_out(self, connection: Connection, counters: Mapping[str, Counters], now: float, gap: float) -> None:
        """The networks from which gains are counted go first."""
        for tester in self._idle_testers()[: len(self._unrated_baselines)]:
            seconds = job_seconds(gap, self._duty, len(counters))
            self._send(connection, tester, *self._unrated_baselines.pop(), seconds)
        due = self._timetable.due(self.unrated(counters), now, gap)
        for network, tester in zip(due, self._idle_testers(), strict=False):
            seconds = job_seconds(gap, self._duty if tester.is_local else None, len(counters))
            self._offer(connection, network, tester, now, seconds, is_last=False)

    def hand_out_last(self, connection: Connection, counters: Mapping[str, Counters], now: float) -> None:
        due = self._timetable.due(self.unrated(counters), now, gap=0)
        for network, tester in zip(due, self._idle_testers(), strict=False):
            seconds = last_job_seconds(now, len(counters))
            self._offer(connection, network, tester, now, seconds, is_last=True)

    def _offer(
        self, connection: Connection, network: str, tester: Heartbeat, now: float, seconds: float, *, is_last: bool
    ) -> None:
        config = connection.plan.run.config
        index = config.network_names().index(network)
        shards, tables = zip(*connection.run_on_all(connection.chief.read_average[index]), strict=True)
        counters = rows(tables[0])[index]
        weights = parameters_of(config).weights(np.concatenate(shards), counters.experience)
        self._timetable.begin(network, now, seconds)
        self._send(connection, tester, counters.snapshot(network), weights, seconds, is_last)

    def _send(
        self,
        connection: Connection,
        tester: Heartbeat,
        snapshot: Snapshot,
        weights: Weights,
        seconds: float,
        is_last: bool = False,
    ) -> None:
        with self._log.writing("a snapshot"):
            job = self.keeper.new_job(snapshot, weights, seconds, is_last)
            connection.run(connection.chief.offer_rating_job, {connection.chief.rating_job: encode(job)})
            self._served[tester.id] = tester.ticket
