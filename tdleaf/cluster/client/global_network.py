"""The global network, as a learner sees it. The learners of a host pull and push as one, through a `HostCopy`."""

import math
import time

import numpy as np

from tdleaf.agents.experience import Games
from tdleaf.agents.learner import Gradient, Tally, Trained
from tdleaf.agents.networks import parameters_of
from tdleaf.agents.schedule import Stage
from tdleaf.cluster.client.line import Line
from tdleaf.cluster.client.session import Session
from tdleaf.cluster.client.shards import Shards, new_header
from tdleaf.cluster.protocol import Outcome
from tdleaf.runs.counters import Counters
from tdleaf.system.console import print_if_heard

_MAX_LOSS = 1e3


class GlobalNetwork:
    """`weights` are the ones to play with. Every method may block through an outage."""

    def __init__(self, session: Session, index: int, plays: bool = True) -> None:
        self.session = session
        self.shards = Shards(session, index)
        self._host = session.process.copies[index]
        self._line = Line(self.shards, self._host)
        self._plays = plays
        self._parameters = parameters_of(session.config)
        self._update_mode = session.config.update_mode
        self._unsent = Counters()
        self._counters_of_weights: Counters | None = None
        self._line.fill_host()
        self._adopt_weights()

    def stage(self, replay_share: float = 1) -> Stage:
        orders, counters = self.session.orders, self._host.counters
        config, share = self.shards.config_at(counters), orders.shares.get(self.session.role, 1)
        self._stage = counters.stage(config, share=share, replay_share=replay_share, set_aside=orders.set_aside)
        return self._stage

    def is_busy(self) -> bool:
        """Whether this learner can do nothing for the network now, because a round is under way."""
        return self._update_mode == "rounds" and not (self._host.round_is_open or self._host.needs_sender)

    def join_round(self, waits: bool) -> bool:
        """Whether this learner may pull and push now."""
        if self._update_mode != "turns":
            self._line.renew_old_parameters()
        while self._update_mode == "rounds" and not self._host.join_round():
            if not waits:
                return False
            self._send()  # in case the learner that should have done so has died
            self._line.pause()
        return True

    def pull(self) -> Trained:
        """The reply to the host's last push has brought the parameters."""
        if self._update_mode == "turns":
            self._line.take_turn()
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
        self._send(has_line=self._update_mode == "turns")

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

    def _may_play_on(self) -> bool:
        """While another learner has the line. Without rounds, each learner may have one gradient waiting."""
        return self._update_mode == "rounds" or self._host.waiting_gradients < self.session.process.learners

    def _send(self, has_line: bool = False) -> None:
        self._host.add_counts(Counters.total([self._unsent, self.session.time_since_last_asked()]))
        self._unsent = Counters()
        if has_line or self._line.take(unless=self._may_play_on):
            self._line.send(self._stage)
