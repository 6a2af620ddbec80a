"""Joins a `Learner` to its network on the ps: when to push, how large a batch, and at what rate."""

import functools
import math
import time

import numpy as np

from tdleaf.agents import schedule
from tdleaf.agents.episode import Episode, Samples
from tdleaf.agents.learner import Learner
from tdleaf.cluster.client import sample_mixer
from tdleaf.cluster.client.network_client import NetworkClient, Tally, Turn
from tdleaf.cluster.protocol import Outcome
from tdleaf.envs.defaults import defaults_of
from tdleaf.nn.weights import Weights
from tdleaf.value_model import Batch, ValueModel

_MAX_BATCH_GROWTH = 16
_MAX_LOSS = 1e3
_value_model = functools.lru_cache(maxsize=1)(ValueModel)  # one for all of a population, and anew after widening


class GradientPusher:
    """Learns one network from episodes. Only `push` may run in another thread, and then beside `add` alone."""

    def __init__(self, network: NetworkClient, generator: np.random.Generator) -> None:
        self._network = network
        self._learner = Learner(generator)
        self._trade_generator = generator.spawn(1)[0]  # for the other thread
        self._for_trade: list[Samples] = []
        self._in_trade: Samples | None = None  # from `draw`, through `push`, to `settle`
        self._turn_to_play: Turn | None = None
        self._growth = 1.0
        self._copies = network.counters.copies
        self._last_outcome = Outcome.ACCEPTED
        self._follow_schedule()

    def _follow_schedule(self) -> None:
        self._config = self._network.scheduled_config()
        experience, learners = self._network.counters.experience, self._network.cluster.orders.learners
        share = schedule.buffer_share(self._config, experience, learners, self._batch_size)
        self._learner.size_buffer(share, experience // learners)

    @property
    def _batch_size(self) -> int:
        assert self._config.batch_size
        return round(self._config.batch_size * self._growth)

    @property
    def _is_in_fleet(self) -> bool:
        return self._network.cluster.orders.learners >= sample_mixer.MIN_LEARNERS

    @property
    def _trades_samples(self) -> bool:
        """Not before there is a batch of its own. Other games' samples can be too large for it."""
        has_batch = len(self._learner.buffer) >= self._batch_size
        return self._is_in_fleet and has_batch and defaults_of(self._config.game).is_compiled

    def add(self, episode: Episode) -> None:
        samples = self._learner.learn_from(episode, self._config)
        if self._trades_samples and len(samples):
            self._for_trade.append(samples)
        else:
            self._learner.add(samples)

    @property
    def is_due(self) -> bool:
        return self._learner.has_earned(self._batch_size)

    def draw(self) -> Samples:
        self._in_trade = Samples.joined(self._for_trade) if self._for_trade else None
        self._for_trade = []
        return self._learner.draw(self._batch_size)

    def push(self, samples: Samples, tally: Tally) -> Outcome:
        """Pulls the trained parameters, computes the samples' gradient, and pushes it."""
        network, config = self._network, self._config
        if self._in_trade is not None:
            self._in_trade = sample_mixer.traded(network, self._in_trade, self._trade_generator, tally)
            newest = self._in_trade[: len(samples) // 2]  # through the buffer, they would wait for another round
            samples = newest + samples[len(newest) :]
        turn = network.take_turn()
        started = time.thread_time()
        batch = Batch(turn.parameters.inputs(samples.positions), samples.targets, samples.bounds)
        with np.errstate(all="ignore"):  # the ps refuses and counts what is not finite
            gradient, loss = _value_model(turn.parameters).gradient(turn.flat, batch)
        tally.counts.gradient_us += round(1e6 * (time.thread_time() - started))
        tally.counts.samples += len(samples)
        tally.counts.loss_ppm += round(1e6 * len(samples) * min(loss, _MAX_LOSS)) if math.isfinite(loss) else 0
        tally.counts.bytes += 2 * gradient.nbytes

        seen, orders = network.counters, network.cluster.orders
        growth = self._growth * orders.group
        rate = schedule.learning_rate(config, seen.experience, seen.inherited_updates + seen.updates, growth)
        averaging = schedule.averaging_step(config, seen.experience, growth)
        outcome = network.push(turn, gradient, np.array([rate, config.weight_decay, averaging], np.float32), tally)
        is_young = self._is_in_fleet and schedule.is_young(averaging, orders.learners / orders.group)
        self._turn_to_play = turn if is_young and outcome == Outcome.ACCEPTED else None
        return outcome

    def weights_to_play(self) -> Weights | None:
        """After a push, the trained network if that should play in place of the average."""
        turn, self._turn_to_play = self._turn_to_play, None
        return turn.parameters.weights(turn.flat) if turn else None

    def settle(self, outcome: Outcome, idle_share: float = 0) -> None:
        """Takes in how the last exchange went, for `idle_share` of which this process was kept waiting.

        A stale gradient's samples are drawn again, but not twice running. A copied network starts afresh. Batches grow
        while the ps or the link cannot keep up.
        """
        if self._in_trade is not None:
            self._learner.add(self._in_trade)
            self._in_trade = None
        if outcome == Outcome.STALE and self._last_outcome == Outcome.ACCEPTED:
            self._learner.owed += self._batch_size
        self._last_outcome = outcome
        if self._copies != self._network.counters.copies:
            self._copies = self._network.counters.copies
            self._learner.start_afresh()
        if self._network.cluster.process.may_grow_batches:
            if idle_share > 0.08:
                self._growth = min(self._growth * 1.25, _MAX_BATCH_GROWTH)
            elif idle_share < 0.02:
                self._growth = max(self._growth * 0.98, 1)
        self._follow_schedule()
