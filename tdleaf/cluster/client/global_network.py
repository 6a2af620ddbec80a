"""The global network, as a learner sees it. The learners of a host pull and push as one, through a `HostCopy`."""

import contextlib
import math
import threading
import time
from collections.abc import Callable

import numpy as np

from tdleaf.agents.experience import Games
from tdleaf.agents.learner import Gradient, Tally, Trained
from tdleaf.agents.networks import parameters_of
from tdleaf.agents.schedule import LAG_SHARE, Stage
from tdleaf.cluster.client.session import RunEnded, Session
from tdleaf.cluster.client.shards import Shards, new_header
from tdleaf.cluster.protocol import Header, Outcome, Rates
from tdleaf.runs.counters import Counters
from tdleaf.system.console import print_if_heard

_MAX_PLAYING_LAG_SAMPLES = 1 << 17  # of each learner
_MAX_WAITING_GRADIENTS = 64  # likewise
_MAX_AGE = 4  # times as long as a pull takes; a younger copy is not worth the wait for a fresh one
_LEARNERS_TO_SPARE_ONE = 16  # a smaller host sends in the background, so that no learner waits for a slow link
_PATIENCE, _POLLS = 3, 32  # a host waits for the others so many times as long as its own round took
_MAX_PATIENCE_SECONDS = 3
_MAX_LOSS = 1e3


class GlobalNetwork:
    """`weights` are the ones to play with. Every method may block through an outage."""

    def __init__(self, session: Session, index: int, plays: bool = True) -> None:
        self.session = session
        self.shards = Shards(session, index)
        self._host = session.process.copies[index]
        self._plays = plays
        self._parameters = parameters_of(session.config)
        self._unsent = Counters()
        self._counters_of_weights: Counters | None = None
        self._takes_turns = session.config.learners_take_turns
        self._has_rounds = session.config.gradients_per_update != 1 and not self._takes_turns
        if self._wait_for_line(unless=lambda: self._host.counters_of_average != Counters()):
            self._fetch_parameters()
            self._host.store_average(*self.shards.pull_average())
            self._host.free_line()
        self._adopt_weights()

    def stage(self, replay_share: float = 1) -> Stage:
        orders, counters = self.session.orders, self._host.counters
        config, share = self.shards.config_at(counters, replay_share), orders.shares.get(self.session.role, 1)
        self._stage = counters.stage(config, share=share, set_aside=orders.set_aside)
        return self._stage

    def is_busy(self) -> bool:
        """Whether this learner can do nothing for the network now, because a round is under way."""
        return self._has_rounds and not (self._host.round_is_open or self._host.needs_sender)

    def join_round(self, waits: bool) -> bool:
        """Whether this learner may pull and push now. Only other hosts can have changed the host's parameters."""
        if self._has_company and not self._takes_turns and self._host.age > _MAX_AGE and self._host.take_line():
            self._fetch_parameters()
            self._host.free_line()
        while self._has_rounds and not self._host.join_round():
            if not waits:
                return False
            self._send()  # in case the learner that should have done so has died
            self._pause()
        return True

    def pull(self) -> Trained:
        """The reply to the host's last push has brought the parameters."""
        if self._takes_turns:
            self._wait_for_line()
            self._fetch_parameters()
        flat, self._version = self._host.parameters()
        return Trained(flat, self._parameters)

    def push(self, gradient: Gradient) -> None:
        """The ps applies the gradient, unless it is too stale or not finite."""
        self.add_counts(samples=gradient.samples, gradient_us=round(1e6 * gradient.seconds))
        if math.isfinite(gradient.summed_loss):
            self.add_counts(loss_ppm=round(1e6 * min(gradient.summed_loss, _MAX_LOSS * gradient.samples)))
        if math.isfinite(gradient.norm):
            self.add_counts(gradient_norm_ppm=round(1e6 * min(gradient.norm, _MAX_LOSS)), measured_gradients=1)
        self._host.add_gradient(gradient.vector, self._version, gradient.count)
        self._send(has_line=self._takes_turns)

    def count(self, games: Games) -> None:
        self.add_counts(**Tally.of(games)._asdict())
        if self.session.plan.verbose:
            self._print_episodes(games)

    def add_counts(self, **amounts: int) -> None:
        """The host's next message to the ps adds these to its counters."""
        for name, amount in amounts.items():
            setattr(self._unsent, name, getattr(self._unsent, name) + amount)
        self.session.totals.positions += 0 if self._host.is_closed else amounts.get("positions", 0)

    def refresh(self, buffer_fill: float) -> None:
        """Sends what no push has carried, and renews `weights` if the host has newer ones."""
        self.session.buffer_fill = buffer_fill
        if self._unsent != Counters() or self._host.waiting_gradients or self.session.role == "gpu":
            self._send()  # a card's first games take long to end, so it reports its time meanwhile
        if self._host.is_closed:  # leave the cores to the last rating
            time.sleep(1)
        self._adopt_weights()

    def _adopt_weights(self) -> None:
        if self._plays and (counters := self._host.counters_of_average) != self._counters_of_weights:
            self._counters_of_weights, self.weights = counters, self._parameters.weights(self._host.average())

    def _print_episodes(self, games: Games) -> None:
        """Only the ps knows an episode's number, so these games are counted at once."""
        counts, self._unsent = self._unsent, Counters()
        outcome, now = self.shards.count(new_header(), counts)
        cut_short = games.plies["value"][np.cumsum(games.lengths) - 1]
        rewards = enumerate(np.where(np.isnan(games.results), cut_short, games.results), now.episodes - len(games) + 1)
        prefix = f"{self.shards.name} " if self.session.config.population > 1 else ""
        if outcome != Outcome.CLOSED:
            print_if_heard([f"{prefix}episode {at} update {now.updates} reward {own:+.3f}" for at, own in rewards])

    # The host's line to the ps.

    @property
    def _has_company(self) -> bool:
        return self.session.orders.learning_hosts > 1

    def _pause(self) -> None:
        """The session reports an outage, and gives up on a long one."""
        if self.session.should_stop():
            raise RunEnded
        time.sleep(min(max(self._host.busy_seconds / 10, 0.001), 0.2))

    def _wait_for_line(self, unless: Callable[[], bool] = lambda: False) -> bool:
        """Returns whether this learner has the line."""
        while not self._host.take_line():
            if unless():
                return False
            self._pause()
        return True

    def _send(self, has_line: bool = False) -> None:
        """If another learner has the line, this one plays on, unless the host is too far ahead of the ps."""
        process = self.session.process
        self._host.add_counts(Counters.total([self._unsent, self.session.time_since_last_asked()]))
        self._unsent = Counters()
        most = min(max(LAG_SHARE * self._stage.optimiser_steps, 1), _MAX_WAITING_GRADIENTS * process.learners)
        if has_line or self._wait_for_line(unless=lambda: self._has_rounds or self._host.waiting_gradients < most):
            if (process.is_local and not self._has_company) or process.learners >= _LEARNERS_TO_SPARE_ONE:
                self._exchange(self._stage)
            else:
                threading.Thread(target=self._exchange, args=(self._stage,), daemon=True).start()

    def _fetch_parameters(self) -> None:
        began = time.monotonic()
        self._host.store_parameters(*self.shards.pull(), time.monotonic() - began)

    def _exchange(self, stage: Stage) -> None:
        """Sends the host's message, stores the reply, and frees the line."""
        with contextlib.suppress(RunEnded):
            message, vector = self._host.message()
            counts = Counters.from_row(message["counts"].tolist())
            if message["gradients"]:
                outcome, counters = self._push_sum(message, counts, vector, stage)
            else:
                outcome, counters = self.shards.count(Header(message["id"]), counts)
            self._host.store_receipt(message["id"], counters, outcome == Outcome.CLOSED)
            if self._average_is_old(stage):
                self._host.store_average(*self.shards.pull_average())
            self._host.free_line()

    def _push_sum(
        self, message: np.void, counts: Counters, vector: np.ndarray, stage: Stage
    ) -> tuple[Outcome, Counters]:
        began, gradients = time.monotonic(), int(message["gradients"])
        versions = zip(np.rint(message["summed_updates"] / gradients), message["generations"], strict=True)
        hosts = max(self.session.orders.learning_hosts, 1)
        headers = [Header(message["id"], gradients, int(update), generation, hosts) for update, generation in versions]
        with np.errstate(all="ignore"):
            rates = Rates(stage.learning_rate, stage.weight_decay, stage.ema_step, np.dot(vector, vector))
        counts.bytes += 2 * 2 * vector.size
        outcome, shards, by_shard = self.shards.push(headers, counts, vector, rates)
        if outcome == Outcome.ACCEPTED:
            updates_before = by_shard[0].updates - (by_shard[0].pending == 0)
            self.session.totals.pushes += 1
            self.session.totals.staleness += updates_before - headers[0].update + stage.config.gradient_delay
        if all(map(len, shards)):
            self._host.store_parameters(shards, by_shard, time.monotonic() - began)
        else:
            if outcome == Outcome.ACCEPTED:
                self._wait_for_other_hosts(headers)
            self._fetch_parameters()
        return outcome, self._host.counters

    def _wait_for_other_hosts(self, headers: list[Header]) -> None:
        """If one of them is late, this host's next push takes its place in the round."""
        patience = min(_PATIENCE * self._host.round_seconds, _MAX_PATIENCE_SECONDS)
        deadline = time.monotonic() + patience
        while time.monotonic() < deadline:
            if all(now.updates != sent.update for now, sent in zip(self.shards.counters(), headers, strict=True)):
                return
            time.sleep(patience / _POLLS)

    def _average_is_old(self, stage: Stage) -> bool:
        """Stale games do little harm, so the weights that play are refreshed seldom."""
        now, then = self._host.counters, self._host.counters_of_average
        samples_so_far = now.experience * now.samples / max(now.positions, 1)
        lag = min(LAG_SHARE * samples_so_far, _MAX_PLAYING_LAG_SAMPLES / stage.share)
        return (now.updates > then.updates and now.samples - then.samples >= lag) or now.generation != then.generation
