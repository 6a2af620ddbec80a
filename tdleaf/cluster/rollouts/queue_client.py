"""One network on the ps, as the reception reaches it. It reads the weights, and fills the trainers' queue."""

import dataclasses
import time
import zlib

import numpy as np

from tdleaf.cluster.client.global_network import GlobalNetwork
from tdleaf.cluster.protocol import Outcome, Queued, encode
from tdleaf.cluster.rollouts.calls import Edition
from tdleaf.cluster.rollouts.desk import Published
from tdleaf.nn.weights_file import decode_weights, encode_weights

_CHECK_SECONDS = 0.1
_MAX_LAG_SHARE = 1 / 32  # of the positions so far
_MAX_LAG_UPDATES = 500


class QueueClient(GlobalNetwork):
    _published: Published | None = None
    _checked_at = 0.0

    def latest(self) -> Published:
        if time.monotonic() - self._checked_at > _CHECK_SECONDS:
            self._checked_at = time.monotonic()
            self.call("read_counters")
            if self._weights_are_old():
                self._pull_weights()
        if not self._published or self._published.counters is not self.pulled_at:
            self._published = self._publish(self._published.edition.number + 1 if self._published else 0)
        return self._published

    def _weights_are_old(self) -> bool:
        now, then = self.counters, self.pulled_at
        lag = now.since(then)
        has_moved = lag.updates > _MAX_LAG_UPDATES or (lag.updates and lag.positions >= _MAX_LAG_SHARE * now.experience)
        return bool(has_moved) or now.generation != then.generation

    def _publish(self, number: int) -> Published:
        """Half precision halves the traffic. Games are then played again with those same rounded weights."""
        halves = {name: tensor.astype(np.float16) for name, tensor in self.weights.tensors.items()}
        data = encode_weights(dataclasses.replace(self.weights, tensors=halves))
        edition = Edition(number, zlib.compress(data, level=1), self.stage().config)
        return Published(edition, decode_weights(data, "The network on the ps"), self.pulled_at)

    def enqueue(self, queued: Queued, games: int, cpu_us: int) -> Outcome:
        self.add_counts(episodes_queued=games, cpu_us=cpu_us, bytes=len(queued.transcript))
        return self.send("send_episodes", message=encode(queued))
