"""One network on the ps, as a worker or trainer reaches it."""

import collections
import math
import secrets
import time
from typing import Any

import numpy as np

from tdleaf.agents import schedule
from tdleaf.agents.episode import Episode
from tdleaf.agents.learner import parameters_of
from tdleaf.agents.rules import td_errors
from tdleaf.cluster.client.cluster_client import ClusterClient
from tdleaf.cluster.protocol import COUNTERS, Counters, network_configs
from tdleaf.cluster.ps import learning_ops as ops
from tdleaf.cluster.ps.session import Connection, TimedOut, rows
from tdleaf.config.settings import Config
from tdleaf.errors import Error
from tdleaf.nn.weights import Array, Weights
from tdleaf.system.console import print_lines
from tdleaf.system.waiting import Wait
from tdleaf.value_model import Batch, ValueModel

_TURN_SECONDS = 5
_MAX_PLAYING_LAG = 64  # updates


class Tally:
    """What has yet to be added to a network's counters."""

    def __init__(self) -> None:
        self.counts: collections.Counter[str] = collections.Counter()
        self.rewards: list[float] = []

    def add_episode(self, episode: Episode) -> None:
        error = float(np.abs(td_errors(episode.values, episode.final)).sum())
        self.counts.update(episodes=1, positions=len(episode), td_error_ppm=round(1e6 * error))
        self.rewards.append(episode.final)


class NetworkClient:
    """One network on the ps, as this process last saw it. Every method may block through an outage."""

    def __init__(self, link: ClusterClient, index: int) -> None:
        self.link, self.index, self.plan = link, index, link.plan
        self.name = self.plan.config.network_names()[index]
        self.parameters = parameters_of(link.config)
        self.counters: Counters = dict.fromkeys(COUNTERS, 0)
        self.all_positions = 0
        self._tuned: Any = None

    @property
    def config(self) -> Config:
        if self._tuned != (tuned := self.link.orders.tuned):
            self._tuned, self._config = tuned, network_configs(self.link.config, tuned)[self.index]
        return self._config

    @property
    def progress(self) -> float:
        return self.link.plan.progress(self.link.orders, self.all_positions)

    def _see(self, table: Array) -> None:
        networks = rows(table)
        self.counters, self.all_positions = networks[self.index], sum(each["positions"] for each in networks)

    def _fetch(self, step: str) -> Any:
        value, table = self.link.call(lambda connection: connection.run(getattr(connection.networks[self.index], step)))
        self._see(table)
        return value

    def pull_average(self) -> Weights:
        return self.parameters.weights(self._fetch("pull_average"))

    def take_episodes(self) -> list[bytes]:
        return list(self._fetch("take_episodes"))

    def is_far_past(self, seen: Counters) -> bool:
        """Whether weights that were pulled at `seen` are worth replacing. Stale games do little harm."""
        now = self.counters
        lag = min(max(now["updates"] // 32, 1), _MAX_PLAYING_LAG)
        return now["generation"] != seen["generation"] or now["updates"] - seen["updates"] >= lag

    def _send(self, step: str, tally: Tally, lease: int = 0, message_id: int = 0, **payload: Any) -> int:
        tally.counts["cpu_us"] += self.link.cpu_since_last_asked()
        stamp = [message_id or new_message_id(), self.counters["updates"], self.counters["generation"], lease]
        feeds = payload | {"header": np.array(stamp + [tally.counts[name] for name in COUNTERS], np.int64)}

        def send(connection: Connection) -> Any:
            network = connection.networks[self.index]
            return connection.run(getattr(network, step), {getattr(network, name): feeds[name] for name in feeds})

        outcome, table = self.link.call(send)
        self._see(table)
        if outcome not in (ops.FULL, ops.CLOSED):
            self.link.add_figures(positions=tally.counts["positions"], gradient_us=tally.counts["gradient_us"])
            if self.plan.verbose and tally.rewards:
                self._print_episodes(tally.rewards)
        return int(outcome)

    def _print_episodes(self, rewards: list[float]) -> None:
        first, name = self.counters["episodes"] - len(rewards) + 1, f"{self.name} " * (self.plan.config.population > 1)
        update = self.counters["updates"]
        print_lines(
            [f"{name}episode {at} update {update} reward {reward:+.3f}" for at, reward in enumerate(rewards, first)]
        )

    def count(self, tally: Tally) -> int:
        return self._send("count", tally)

    def send_episodes(self, message: bytes, tally: Tally) -> int:
        tally.counts["bytes"] += len(message)
        message_id, seat = new_message_id(), self.link.seat
        wait = Wait(f"a trainer to take episodes from {seat.shown_address}", seat.wait_seconds, seat.speaks, 6)
        while (outcome := self._send("send_episodes", tally, message_id=message_id, message=message)) == ops.FULL:
            if wait.is_over():
                raise Error(f"{wait.failure()} Start one with `tdleaf trainer`.")
            time.sleep(self.link.orders.beat_seconds / 10)
        return outcome

    def _take_turn(self) -> tuple[Array, int]:
        """The chief frees the turns of learners that have died, so only its absence makes this wait long."""
        seat = self.link.seat
        wait = Wait(f"a turn to push to {seat.shown_address}", seat.wait_seconds, seat.speaks)

        def take(connection: Connection) -> Any:
            while True:
                try:
                    return connection.run(connection.networks[self.index].take_turn, seconds=_TURN_SECONDS)
                except TimedOut:
                    if not self.link.is_current(connection):
                        raise
                    if wait.is_over():
                        raise Error(f"{wait.failure()} Check that the chief is running.") from None

        flat, table, lease = self.link.call(take)
        self._see(table)
        return flat, int(lease)

    def push(self, model: ValueModel, batch: Batch, tally: Tally, growth: float = 1) -> int:
        """Pulls, computes the batch's gradient, and pushes it."""
        flat, lease = self._take_turn()
        started, pulled_at, config = time.thread_time(), self.counters["updates"], self.config
        with np.errstate(all="ignore"):  # the ps refuses and counts what is not finite
            gradient, loss = model.gradient(flat, batch)
        samples, spent = len(batch.targets), round(1e6 * (time.thread_time() - started))
        loss_ppm = round(1e6 * samples * min(loss, 1e3)) if math.isfinite(loss) else 0
        tally.counts.update(samples=samples, loss_ppm=loss_ppm, gradient_us=spent, bytes=2 * gradient.nbytes)
        scale = math.sqrt(growth * self.link.orders.group)  # a larger batch has less noise, and bears a longer step
        rate = schedule.learning_rate(config, self.progress, pulled_at, self.link.plan.new_share) * min(scale, 3)
        rates = np.array(
            [rate, schedule.weight_decay(config, pulled_at), schedule.averaging_step(config, pulled_at)], np.float32
        )
        if (outcome := self._send("push", tally, lease, gradient=gradient, rates=rates)) == ops.ACCEPTED:
            applied = self.counters["pending"] == 0
            self.link.add_figures(pushes=1, staleness=self.counters["updates"] - applied - pulled_at)
        return outcome


def new_message_id() -> int:
    return secrets.randbits(62) + 1
