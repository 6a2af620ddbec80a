"""Joins a `Learner` to its network on the ps: when to push, and how large a batch."""

import time
from collections.abc import Callable

from tdleaf.agents.episode import Episode
from tdleaf.agents.learner import Learner
from tdleaf.agents.schedule import buffer_capacity
from tdleaf.cluster.client.network_client import NetworkClient, Tally
from tdleaf.cluster.ps import learning_ops as ops
from tdleaf.value_model import ValueModel

_MAX_BATCH_GROWTH = 16


class GradientPusher:
    """Learns one network from episodes. Its batches grow while the ps or the link cannot keep up."""

    def __init__(self, remote: NetworkClient, learner: Learner, model: ValueModel) -> None:
        self._remote, self._learner, self._model = remote, learner, model
        self._growth, self._copies, self._last_accepted = 1.0, remote.counters["copies"], True

    @property
    def _batch_size(self) -> int:
        return round((self._remote.config.batch_size or 1) * self._growth)

    @property
    def is_due(self) -> bool:
        return self._learner.owed >= self._batch_size

    def add(self, episode: Episode) -> None:
        self._learner.add(episode, self._remote.config)

    def lesson(self, tally: Tally, idle_share: float) -> Callable[[], int]:
        """Draws a batch now, and returns the errand that pushes its gradient."""
        started, link, config = time.thread_time(), self._remote.link, self._remote.config
        batch, growth = self._learner.draw(self._batch_size), self._growth
        tally.counts["gradient_us"] += round(1e6 * (time.thread_time() - started))
        positions = self._remote.counters["positions"]
        self._learner.share_buffer(buffer_capacity(config, positions, link.orders.learners, self._batch_size))
        if link.seat.may_grow_batches:
            step = 1.25 if idle_share > 0.08 else 0.98 if idle_share < 0.02 else 1
            self._growth = min(max(self._growth * step, 1), _MAX_BATCH_GROWTH)
        return lambda: self._remote.push(self._model, batch, tally, growth)

    def settle(self, outcome: int) -> None:
        """A stale gradient's samples are drawn again, but not twice running. A copied network starts afresh."""
        if outcome == ops.STALE and self._last_accepted:
            self._learner.owed += self._batch_size
        self._last_accepted = outcome == ops.ACCEPTED
        if self._copies != (copies := self._remote.counters["copies"]):
            self._copies, self._learner.owed = copies, 0
            self._learner.buffer.clear()
