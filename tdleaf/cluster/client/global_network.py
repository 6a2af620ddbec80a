"""The global network: one network on the ps, as a learner pulls it and pushes gradients to it."""

import contextlib
import math
import secrets
import threading
import time
from typing import Any

import numpy as np

from tdleaf.agents import schedule
from tdleaf.agents.experience import Games
from tdleaf.agents.learner import Gradient, Tally, Trained
from tdleaf.agents.networks import parameters_of
from tdleaf.cluster.client.push_size import PushSize
from tdleaf.cluster.client.session import RunEnded, Session
from tdleaf.cluster.protocol import Header, Outcome
from tdleaf.cluster.ps.connection import Connection, TimedOut, rows
from tdleaf.errors import Error
from tdleaf.runs.counters import Counters
from tdleaf.system.console import print_if_heard
from tdleaf.system.waiting import Wait

_MAX_PLAYING_LAG_SAMPLES = 1 << 18
_REST_AFTER_PULL = 3  # times as long as the pull took, so that pulls leave most of a slow link free
_RENEWAL_SECONDS = 0.75
_MAX_LOSS = 1e3


class GlobalNetwork:
    """`weights` are the ones to play with, and `counters` are as this process last saw them.

    Every method that reaches the ps may block through an outage.
    """

    def __init__(self, session: Session, index: int, plays: bool = True) -> None:
        self.session = session
        self.counters = Counters()
        self.push_size = PushSize()
        self._index = index
        self._plays = plays
        self._name = session.config.network_names()[index]
        self._parameters = parameters_of(session.config)
        self._unsent = Counters()
        self._unsent_finals: list[float] = []
        self._lease: tuple[int, float] | None = None  # its slot on the ps, and when it was taken
        self._pull_weights()
        threading.Thread(target=self._renew_leases, daemon=True).start()

    def stage(self) -> schedule.Stage:
        """The settings are the run's, then this network's own, and then what tuning and the schedules choose."""
        orders, seen = self.session.orders, self.counters
        own = self.session.config.member(self._index)
        config = schedule.scheduled(own, seen.experience, orders.tuned.get(self._name))
        is_experiment = config.gradient_delay or config.gradients_per_update or not config.replay
        may_add_steps = self.session.process.may_add_steps and not is_experiment
        self._stage = seen.stage(
            config,
            share=orders.shares.get(self.session.role, 1),
            gradients_per_update=orders.group,
            steps_per_push=config.local_steps or (self.push_size.steps if may_add_steps else 1),
            set_aside=orders.set_aside,
        )
        return self._stage

    def pull(self) -> Trained:
        """Waits for a lease. The chief frees those of dead learners, so only its absence makes this wait long."""
        process = self.session.process

        def take(connection: Connection) -> Trained:
            what = f"a lease to push to {process.shown_address}"
            wait = Wait(what, process.wait_seconds, speaks=process.speaks, step_seconds=connection.timeout_seconds)
            while True:
                try:
                    flat, slot = self._run(connection, "take_turn")
                    self._lease = slot, time.monotonic()
                    return Trained(flat, self._parameters)
                except TimedOut:
                    if not self.session.is_current(connection):
                        raise
                    if wait.is_over():
                        raise Error(f"{wait.failure()} Check that the chief is running.") from None

        with self.push_size.waiting():
            return self.session.call(take)

    def push(self, gradient: Gradient) -> None:
        """The ps applies the gradient, unless it is too stale or not finite. The push also carries the counts."""
        stage, totals, pulled_at_update = self._stage, self.session.totals, self.counters.updates
        self.add_counts(
            samples=gradient.samples, gradient_us=round(1e6 * gradient.seconds), bytes=2 * gradient.vector.nbytes
        )
        if math.isfinite(gradient.summed_loss):
            self.add_counts(loss_ppm=round(1e6 * min(gradient.summed_loss, _MAX_LOSS * gradient.samples)))
        if math.isfinite(gradient.norm):
            self.add_counts(gradient_norm_ppm=round(1e6 * min(gradient.norm, _MAX_LOSS)), measured_gradients=1)
        rates = stage.learning_rate, stage.weight_decay, stage.ema_step(gradient.steps)
        with self.push_size.waiting():
            outcome = self.send("push", gradient.is_sum_of_steps, vector=gradient.vector, rates=rates)
        self._lease = None
        self.push_size.end_round()
        if outcome == Outcome.ACCEPTED:
            was_applied = self.counters.pending == 0
            totals.pushes += 1
            totals.staleness += self.counters.updates - was_applied - pulled_at_update + stage.config.gradient_delay

    def count(self, games: Games) -> None:
        self.add_counts(**Tally.of(games)._asdict())
        if self.session.plan.verbose:
            cut_short = games.plies["value"][np.cumsum(games.lengths) - 1]
            self._unsent_finals += np.where(np.isnan(games.results), cut_short, games.results).tolist()

    def add_counts(self, **amounts: int) -> None:
        """The next message to the ps adds these to its counters."""
        self._unsent = Counters.total([self._unsent, Counters(**amounts)])

    def refresh(self, buffer_fill: float) -> None:
        """Sends the counts that no push has carried, and renews `weights` if they have become old."""
        self.session.buffer_fill = buffer_fill
        with self.push_size.waiting():
            if self._unsent != Counters() or self.session.role == "gpu":  # a card's first games take long to end
                self.send("count")
            if self._plays and self._weights_are_old():
                self._pull_weights()

    def call(self, step: str, **feeds: Any) -> Any:
        """Runs one of the steps of `LearningOps`."""
        return self.session.call(lambda connection: self._run(connection, step, **feeds))

    def _run(self, connection: Connection, step: str, **feeds: Any) -> Any:
        """Each step returns the counters last."""
        ops = connection.networks[self._index]
        *values, table = connection.run(getattr(ops, step), {getattr(ops, name): feeds[name] for name in feeds})
        self.counters = rows(table)[self._index]
        return values

    def send(self, step: str, is_sum_of_steps: bool = False, **payload: Any) -> Outcome:
        """A message keeps its id when it is sent again after an outage, so the ps applies it only once."""
        counts, self._unsent = Counters.total([self._unsent, self.session.time_since_last_asked()]), Counters()
        finals, self._unsent_finals = self._unsent_finals, []
        header = Header(
            id=secrets.randbits(62) + 1,
            update=self.counters.updates,
            generation=self.counters.generation,
            lease=self._lease[0] if self._lease else 0,
            is_sum_of_steps=is_sum_of_steps,
        )
        outcome = Outcome(self.call(step, header=np.array([*header, *counts.row()], np.int64), **payload)[0])
        if outcome == Outcome.CLOSED:  # leave the cores to the last rating
            time.sleep(1)
        else:
            self.session.totals.positions += counts.positions
            self._print_episodes(finals)
        return outcome

    def _print_episodes(self, finals: list[float]) -> None:
        prefix = f"{self._name} " if self.session.config.population > 1 else ""
        first, update = self.counters.episodes - len(finals) + 1, self.counters.updates
        if lines := [f"{prefix}episode {at} update {update} reward {own:+.3f}" for at, own in enumerate(finals, first)]:
            print_if_heard(lines)

    def _renew_leases(self) -> None:
        """A lease lasts for as long as its learner works, however many steps its push has."""

        def renew(connection: Connection) -> None:
            if (lease := self._lease) and time.monotonic() - lease[1] > _RENEWAL_SECONDS:
                ops = connection.networks[self._index]
                connection.run(ops.renew_lease, {ops.lease: lease[0]})

        with contextlib.suppress(RunEnded):
            while True:
                time.sleep(_RENEWAL_SECONDS)
                self.session.call(renew)

    def _pull_weights(self) -> None:
        def pull(connection: Connection) -> None:
            started = time.monotonic()
            (flat,) = self._run(connection, "pull_average")
            rest_seconds = 0 if self.session.process.is_local else _REST_AFTER_PULL * (time.monotonic() - started)
            self._next_pull = time.monotonic() + rest_seconds
            self.weights = self._parameters.weights(flat)
            self.pulled_at = self.counters

        self.session.call(pull)

    def _weights_are_old(self) -> bool:
        """Stale games do little harm, so the weights may lag by a thirty-second of the run."""
        now, then = self.counters, self.pulled_at
        lag = min(now.experience / 32 * now.samples / max(now.positions, 1), _MAX_PLAYING_LAG_SAMPLES)
        has_moved = now.updates > then.updates and now.samples - then.samples >= lag
        return (has_moved or now.generation != then.generation) and time.monotonic() >= self._next_pull
