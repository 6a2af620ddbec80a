"""One network on the ps, as a worker or trainer reaches it: the `GlobalNetwork` of the training loop."""

import math
import secrets
import time
from collections.abc import Sequence
from typing import Any

import numpy as np

from tdleaf.agents import schedule
from tdleaf.agents.episode import Episode
from tdleaf.agents.loop import Trained, Update
from tdleaf.agents.networks import parameters_of
from tdleaf.agents.rules import td_errors
from tdleaf.cluster.client.cluster_client import ClusterClient
from tdleaf.cluster.client.push_size import PushSize
from tdleaf.cluster.protocol import Outcome
from tdleaf.cluster.ps.session import Connection, TimedOut, rows
from tdleaf.errors import Error
from tdleaf.runs.counters import Counters
from tdleaf.system.console import print_if_heard
from tdleaf.system.waiting import Wait

_MAX_PLAYING_LAG_SAMPLES = 1 << 18
_REST_AFTER_PULL = 3  # times as long as the pull took, so that pulls leave most of a slow link free
_MAX_LOSS = 1e3


def count_games(episodes: Sequence[Episode]) -> Counters:
    td_error = sum(float(np.abs(td_errors(episode.values, episode.final)).sum()) for episode in episodes)
    return Counters(episodes=len(episodes), positions=sum(map(len, episodes)), td_error_ppm=round(1e6 * td_error))


class NetworkClient:
    """`counters` are as this process last saw them. Every method may block through an outage."""

    def __init__(self, cluster: ClusterClient, index: int) -> None:
        self.cluster = cluster
        self.counters = Counters()
        self._index = index
        self._name = cluster.config.network_names()[index]
        self._parameters = parameters_of(cluster.config)
        self._push_size = PushSize()
        self._lease = 0
        self._pull_weights()

    def stage(self) -> schedule.Stage:
        """The settings are the run's, then this network's own, and then what tuning and the schedules choose."""
        orders, seen = self.cluster.orders, self.counters
        own = self.cluster.config.member(self._index)
        config = schedule.scheduled(own, seen.experience, orders.tuned.get(self._name))
        assert config.batch_size
        is_experiment = config.gradient_delay or config.gradients_per_update or not config.replay
        may_add_steps = self.cluster.process.may_add_steps and not is_experiment
        return schedule.Stage(
            config=config,
            positions=seen.experience,
            optimiser_steps=seen.inherited_updates + max(seen.updates, seen.samples // config.batch_size),
            share=orders.shares.get(self.cluster.role, 1),
            gradients_per_update=orders.group,
            steps_per_push=config.local_steps or (self._push_size.steps if may_add_steps else 1),
            copies=seen.copies,
        )

    def pull(self) -> Trained:
        """Waits for a lease. The chief frees those of dead learners, so only its absence makes this wait long."""
        process = self.cluster.process

        def take(connection: Connection) -> Trained:
            what = f"a lease to push to {process.shown_address}"
            wait = Wait(what, process.wait_seconds, speaks=process.speaks, step_seconds=connection.timeout_seconds)
            while True:
                try:
                    flat, self._lease = self.run(connection, "take_turn")
                    return Trained(flat, self._parameters)
                except TimedOut:
                    if not self.cluster.is_current(connection):
                        raise
                    if wait.is_over():
                        raise Error(f"{wait.failure()} Check that the chief is running.") from None

        with self._push_size.waiting():
            return self.cluster.call(take)

    def exchange(self, update: Update) -> None:
        with self._push_size.waiting():
            outcome = self._deliver(update)
            if self._weights_are_old():
                self._pull_weights()
        if update.vector is not None:
            self._push_size.end_round()
        self.cluster.buffer_fill = update.buffer_fill
        if outcome == Outcome.CLOSED:  # leave the cores to the last rating
            time.sleep(1)

    def run(self, connection: Connection, step: str, **feeds: Any) -> Any:
        """Runs one of the steps of `LearningOps`. Each returns the counters last."""
        ops = connection.networks[self._index]
        *values, table = connection.run(getattr(ops, step), {getattr(ops, name): feeds[name] for name in feeds})
        self.counters = rows(table)[self._index]
        return values

    def _pull_weights(self) -> None:
        def pull(connection: Connection) -> None:
            started = time.monotonic()
            (flat,) = self.run(connection, "pull_average")
            rest_seconds = 0 if self.cluster.process.is_local else _REST_AFTER_PULL * (time.monotonic() - started)
            self._next_pull = time.monotonic() + rest_seconds
            self.weights = self._parameters.weights(flat)
            self.pulled_at = self.counters

        self.cluster.call(pull)

    def _weights_are_old(self) -> bool:
        """Stale games do little harm, so the weights may lag by a thirty-second of the run."""
        now, then = self.counters, self.pulled_at
        lag = min(now.experience / 32 * now.samples / max(now.positions, 1), _MAX_PLAYING_LAG_SAMPLES)
        has_moved = now.updates > then.updates and now.samples - then.samples >= lag
        return (has_moved or now.generation != then.generation) and time.monotonic() >= self._next_pull

    def _count(self, update: Update) -> Counters:
        return Counters.total([count_games(update.episodes), Counters(**vars(update.tally))])

    def _deliver(self, update: Update) -> Outcome:
        counts, totals = self._count(update), self.cluster.totals
        if update.vector is None:
            return self._send("count", counts, update.episodes)
        counts.samples = update.samples
        counts.gradient_us = round(1e6 * update.seconds)
        counts.bytes = 2 * update.vector.nbytes
        if math.isfinite(update.summed_loss):
            counts.loss_ppm = round(1e6 * min(update.summed_loss, _MAX_LOSS * update.samples))
        pulled_at_update, payload = self.counters.updates, {"vector": update.vector, "rates": update.rates}
        outcome = self._send("push", counts, update.episodes, is_sum_of_steps=update.is_sum_of_steps, **payload)
        if outcome == Outcome.ACCEPTED:
            was_applied = self.counters.pending == 0
            totals.pushes += 1
            totals.staleness += (
                self.counters.updates - was_applied - pulled_at_update + self.cluster.config.gradient_delay
            )
        return outcome

    def _send(
        self, step: str, counts: Counters, episodes: Sequence[Episode], is_sum_of_steps: bool = False, **payload: Any
    ) -> Outcome:
        """A message keeps its id when it is sent again after an outage, so the ps applies it only once."""
        counts = Counters.total([counts, self.cluster.time_since_last_asked()])
        message_id, seen = secrets.randbits(62) + 1, self.counters
        header = [message_id, seen.updates, seen.generation, self._lease, is_sum_of_steps, *counts.row()]

        def send(connection: Connection) -> Outcome:
            return Outcome(self.run(connection, step, header=np.array(header, np.int64), **payload)[0])

        outcome = self.cluster.call(send)
        if outcome != Outcome.CLOSED:
            self.cluster.totals.positions += counts.positions
            if self.cluster.plan.verbose and episodes:
                self._print_episodes(episodes)
        return outcome

    def _print_episodes(self, episodes: Sequence[Episode]) -> None:
        prefix = f"{self._name} " if self.cluster.config.population > 1 else ""
        first, update = self.counters.episodes - len(episodes) + 1, self.counters.updates
        print_if_heard(
            [f"{prefix}episode {at} update {update} reward {own.final:+.3f}" for at, own in enumerate(episodes, first)]
        )
