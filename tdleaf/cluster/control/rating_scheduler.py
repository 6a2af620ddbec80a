"""The chief's side of testing: hands rating jobs to idle testers, and files their results."""

from collections.abc import Mapping

import numpy as np

from tdleaf.agents.networks import parameters_of
from tdleaf.cluster.control.fleet import Fleet
from tdleaf.cluster.control.run_log import RunLog
from tdleaf.cluster.protocol import Heartbeat, encode
from tdleaf.cluster.ps.connection import Connection, rows
from tdleaf.nn.weights import Weights
from tdleaf.ratings import timetable
from tdleaf.ratings.keeper import RatingKeeper
from tdleaf.ratings.snapshots import Snapshot
from tdleaf.runs.checkpoints import Checkpoint
from tdleaf.runs.counters import Counters
from tdleaf.runs.metrics import RollbackRecord


class RatingScheduler:
    """`duty` is the share of a core that the chief's own tester may use. `now` is always by the chief's stopwatch."""

    def __init__(self, keeper: RatingKeeper, log: RunLog, fleet: Fleet, duty: float, now: float) -> None:
        self.keeper = keeper
        self._log = log
        self._fleet = fleet
        self._duty = duty
        self._timetable = timetable.Timetable(now)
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
            seconds = timetable.job_seconds(gap, self._duty, len(counters))
            self._send(connection, tester, *self._unrated_baselines.pop(), seconds)
        due = self._timetable.due(self.unrated(counters), now, gap)
        for network, tester in zip(due, self._idle_testers(), strict=False):
            seconds = timetable.job_seconds(gap, self._duty if tester.is_local else None, len(counters))
            self._offer(connection, network, tester, now, seconds, is_last=False)

    def hand_out_last(self, connection: Connection, counters: Mapping[str, Counters], now: float) -> None:
        due = self._timetable.due(self.unrated(counters), now, gap=0)
        for network, tester in zip(due, self._idle_testers(), strict=False):
            seconds = timetable.last_job_seconds(now, len(counters))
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
