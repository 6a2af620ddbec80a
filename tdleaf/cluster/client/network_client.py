"""One network on the ps, as a worker or trainer reaches it."""

import secrets
import time
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tdleaf.agents import schedule
from tdleaf.agents.episode import Episode
from tdleaf.agents.networks import parameters_of
from tdleaf.agents.rules import td_errors
from tdleaf.cluster.client.cluster_client import ClusterClient
from tdleaf.cluster.protocol import Outcome
from tdleaf.cluster.ps.session import Connection, TimedOut, rows
from tdleaf.config.settings import Config
from tdleaf.engine.memory import Array
from tdleaf.errors import Error
from tdleaf.nn.parameters import Parameters
from tdleaf.nn.weights import Weights
from tdleaf.runs.counters import Counters
from tdleaf.system.console import print_if_heard
from tdleaf.system.waiting import Wait

_MAX_PLAYING_LAG = 64  # updates
_REST_AFTER_PULL = 3  # times as long as it took, so that pulls leave most of a slow link free


@dataclass
class Tally:
    """What has yet to be added to a network's counters."""

    counts: Counters = field(default_factory=Counters)
    rewards: list[float] = field(default_factory=list)

    def add_episode(self, episode: Episode) -> None:
        self.counts.episodes += 1
        self.counts.positions += len(episode)
        self.counts.td_error_ppm += round(1e6 * float(np.abs(td_errors(episode.values, episode.final)).sum()))
        self.rewards.append(episode.final)


@dataclass(frozen=True)
class Turn:
    """The trained parameters, and the lease under which their gradient is to be pushed."""

    flat: Array
    parameters: Parameters
    lease: int


class NetworkClient:
    """`counters` are as this process last saw them. Every method may block through an outage."""

    def __init__(self, cluster: ClusterClient, index: int) -> None:
        self.cluster = cluster
        self.index = index
        self.name = cluster.config.network_names()[index]
        self.counters = Counters()
        self._next_pull = 0.0

    def scheduled_config(self) -> Config:
        """The run's settings, then this network's own, then what tuning and the schedules make of them."""
        own = self.cluster.config.member(self.index)
        return schedule.scheduled(own, self.counters.experience, self.cluster.orders.tuned.get(self.name))

    def _parameters(self, connection: Connection) -> Parameters:
        served = connection.plan.run.config
        return parameters_of(
            self.cluster.config.changed({"architecture": served.architecture, "hidden": served.hidden})
        )

    def _run(self, connection: Connection, step: str, **feeds: Any) -> Any:
        """Runs one of `LearningOps`'s steps, each of which returns the counters last."""
        ops = connection.networks[self.index]
        *values, table = connection.run(getattr(ops, step), {getattr(ops, name): feeds[name] for name in feeds})
        self.counters = rows(table)[self.index]
        return values

    def pull_average(self) -> Weights:
        def pull(connection: Connection) -> Weights:
            started = time.monotonic()
            (flat,) = self._run(connection, "pull_average")
            if not self.cluster.process.is_local:
                self._next_pull = time.monotonic() + _REST_AFTER_PULL * (time.monotonic() - started)
            return self._parameters(connection).weights(flat)

        return self.cluster.call(pull)

    def is_worth_a_pull(self, pulled_at: Counters) -> bool:
        """Whether weights of that time should be replaced. Stale games do little harm."""
        now = self.counters
        lag = min(max((now.inherited_updates + now.updates) // 32, 1), _MAX_PLAYING_LAG)
        is_stale = now.generation != pulled_at.generation or now.updates - pulled_at.updates >= lag
        return is_stale and time.monotonic() >= self._next_pull

    def take_episodes(self) -> list[bytes]:
        return list(self.cluster.call(lambda connection: self._run(connection, "take_episodes"))[0])

    def trade(self, slots: Array, parcels: list[bytes]) -> list[bytes]:
        feeds = {"slots": slots, "parcels": np.array(parcels, object)}
        return list(self.cluster.call(lambda connection: self._run(connection, "trade", **feeds))[0])

    def _send(self, step: str, tally: Tally, lease: int = 0, message_id: int = 0, **payload: Any) -> Outcome:
        tally.counts.cpu_us += self.cluster.cpu_since_last_asked()
        stamp = [message_id or _new_message_id(), self.counters.updates, self.counters.generation, lease]
        header = np.array(stamp + tally.counts.row(), np.int64)

        def send(connection: Connection) -> Outcome:
            if step == "push" and payload["gradient"].size != connection.plan.layout.size:
                self._run(connection, "count", header=header)
                return Outcome.SUPERSEDED
            return Outcome(self._run(connection, step, header=header, **payload)[0])

        outcome = self.cluster.call(send)
        if outcome not in (Outcome.FULL, Outcome.CLOSED):
            self.cluster.totals.positions += tally.counts.positions
            self.cluster.totals.gradient_us += tally.counts.gradient_us
            if self.cluster.plan.verbose and tally.rewards:
                self._print_episodes(tally.rewards)
        return outcome

    def _print_episodes(self, rewards: list[float]) -> None:
        prefix = f"{self.name} " if self.cluster.config.population > 1 else ""
        first, update = self.counters.episodes - len(rewards) + 1, self.counters.updates
        print_if_heard(
            [f"{prefix}episode {at} update {update} reward {reward:+.3f}" for at, reward in enumerate(rewards, first)]
        )

    def count(self, tally: Tally) -> Outcome:
        return self._send("count", tally)

    def send_episodes(self, message: bytes, tally: Tally) -> Outcome:
        tally.counts.bytes += len(message)
        message_id, process = _new_message_id(), self.cluster.process
        what = f"a trainer to take episodes from {process.shown_address}"
        wait = Wait(what, process.wait_seconds, speaks=process.speaks, quiet_seconds=6)
        while (outcome := self._send("send_episodes", tally, message_id=message_id, message=message)) == Outcome.FULL:
            if wait.is_over():
                raise Error(f"{wait.failure()} Start one with `tdleaf trainer`.")
            time.sleep(self.cluster.orders.beat_seconds / 10)
        return outcome

    def take_turn(self) -> Turn:
        """The chief frees the turns of learners that have died, so only its absence makes this wait long."""
        process = self.cluster.process

        def take(connection: Connection) -> Turn:
            what = f"a turn to push to {process.shown_address}"
            wait = Wait(what, process.wait_seconds, speaks=process.speaks, step_seconds=connection.timeout_seconds)
            while True:
                try:
                    flat, lease = self._run(connection, "take_turn")
                    return Turn(flat, self._parameters(connection), int(lease))
                except TimedOut:
                    if not self.cluster.is_current(connection):
                        raise
                    if wait.is_over():
                        raise Error(f"{wait.failure()} Check that the chief is running.") from None

        return self.cluster.call(take)

    def push(self, turn: Turn, gradient: Array, rates: Array, tally: Tally) -> Outcome:
        """`rates` are the learning rate, the weight decay and the averaging step."""
        pulled_at = self.counters.updates
        outcome = self._send("push", tally, turn.lease, gradient=gradient, rates=rates)
        if outcome == Outcome.ACCEPTED:
            was_applied = self.counters.pending == 0
            self.cluster.totals.pushes += 1
            self.cluster.totals.staleness += self.counters.updates - was_applied - pulled_at
        return outcome


def _new_message_id() -> int:
    return secrets.randbits(62) + 1
