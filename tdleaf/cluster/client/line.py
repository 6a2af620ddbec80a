"""A host's line to the ps. One learner at a time holds the line, and pulls or pushes for all of the host's learners."""

import contextlib
import threading
import time
from collections.abc import Callable

import numpy as np

from tdleaf.agents.schedule import LAG_SHARE, Stage
from tdleaf.cluster.client.session import RunEnded
from tdleaf.cluster.client.shards import Shards
from tdleaf.cluster.host_copy import HostCopy
from tdleaf.cluster.protocol import Header, Outcome, Rates
from tdleaf.runs.counters import Counters

_MAX_PLAYING_LAG_SAMPLES = 1 << 17  # of each learner
_MAX_AGE = 4  # times as long as a pull takes; a younger copy is not worth the wait for a fresh one
_LEARNERS_TO_SPARE_ONE = 16  # a smaller host sends in the background, so that no learner waits for a slow link
_PATIENCE, _POLLS = 3, 32  # a host waits for the others so many times as long as its own round took
_MAX_PATIENCE_SECONDS = 3


class Line:
    """Moves one network between its `shards` on the ps and the `host`'s copy."""

    def __init__(self, shards: Shards, host: HostCopy) -> None:
        self._shards = shards
        self._session = shards.session
        self._host = host

    def fill_host(self) -> None:
        """The first learner of a host fetches the network, and the others wait for that."""
        if self.take(unless=lambda: self._host.counters_of_average != Counters()):
            self._fetch_parameters()
            self._host.store_average(*self._shards.pull_average())
            self._host.free_line()

    @property
    def _has_company(self) -> bool:
        """Without other hosts, the reply to this host's last push has brought the newest parameters."""
        return self._session.orders.learning_hosts > 1

    def pause(self) -> None:
        """The session reports an outage, and gives up on a long one."""
        if self._session.should_stop():
            raise RunEnded
        time.sleep(min(max(self._host.busy_seconds / 10, 0.001), 0.2))

    def take(self, unless: Callable[[], bool] = lambda: False) -> bool:
        """Waits for the line. Returns whether this learner has it."""
        while not self._host.take_line():
            if unless():
                return False
            self.pause()
        return True

    def take_turn(self) -> None:
        """Takes the line, with the newest parameters. The learner holds it until its next `send`."""
        self.take()
        if self._has_company:
            self._fetch_parameters()

    def renew_old_parameters(self) -> None:
        if self._has_company and self._host.age > _MAX_AGE and self._host.take_line():
            self._fetch_parameters()
            self._host.free_line()

    def send(self, stage: Stage) -> None:
        """For the learner that has the line."""
        process = self._session.process
        if (process.is_local and not self._has_company) or process.learners >= _LEARNERS_TO_SPARE_ONE:
            self._exchange(stage)
        else:
            threading.Thread(target=self._exchange, args=(stage,), daemon=True).start()

    def _fetch_parameters(self) -> None:
        began = time.monotonic()
        self._host.store_parameters(*self._shards.pull(), time.monotonic() - began)

    def _exchange(self, stage: Stage) -> None:
        """Sends the host's message, stores the reply, and frees the line."""
        with contextlib.suppress(RunEnded):
            message, vector = self._host.message()
            counts = Counters.from_row(message["counts"].tolist())
            if message["gradients"]:
                outcome, counters = self._push(message, counts, vector, stage), self._host.counters
            else:
                outcome, counters = self._shards.count(Header(message["id"]), counts)
            self._host.store_receipt(message["id"], counters, outcome == Outcome.CLOSED)
            if self._average_is_old(stage):
                self._host.store_average(*self._shards.pull_average())
            self._host.free_line()

    def _push(self, message: np.void, counts: Counters, vector: np.ndarray, stage: Stage) -> Outcome:
        """Leaves the host with the new parameters."""
        began, gradients = time.monotonic(), int(message["gradients"])
        versions = zip(np.rint(message["summed_updates"] / gradients), message["generations"], strict=True)
        hosts = max(self._session.orders.learning_hosts, 1)
        headers = [Header(message["id"], gradients, int(update), generation, hosts) for update, generation in versions]
        with np.errstate(all="ignore"):
            rates = Rates(stage.learning_rate, stage.weight_decay, stage.ema_step, np.dot(vector, vector))
        counts.bytes += 2 * 2 * vector.size
        outcome, shards, by_shard = self._shards.push(headers, counts, vector, rates)
        if outcome == Outcome.ACCEPTED:
            updates_before = by_shard[0].updates - (by_shard[0].pending == 0)
            self._session.totals.pushes += 1
            self._session.totals.staleness += updates_before - headers[0].update + stage.config.gradient_delay
        if all(map(len, shards)):
            self._host.store_parameters(shards, by_shard, time.monotonic() - began)
        else:
            if outcome == Outcome.ACCEPTED:
                self._wait_for_other_hosts(headers)
            self._fetch_parameters()
        return outcome

    def _wait_for_other_hosts(self, headers: list[Header]) -> None:
        """If one of them is late, this host's next push takes its place in the round."""
        patience = min(_PATIENCE * self._host.round_seconds, _MAX_PATIENCE_SECONDS)
        deadline = time.monotonic() + patience
        while time.monotonic() < deadline:
            if all(now.updates != sent.update for now, sent in zip(self._shards.counters(), headers, strict=True)):
                return
            time.sleep(patience / _POLLS)

    def _average_is_old(self, stage: Stage) -> bool:
        """Stale games do little harm, so the weights that play are refreshed seldom."""
        now, then = self._host.counters, self._host.counters_of_average
        samples_so_far = now.experience * now.samples / max(now.positions, 1)
        lag = min(LAG_SHARE * samples_so_far, _MAX_PLAYING_LAG_SAMPLES / stage.share)
        return (now.updates > then.updates and now.samples - then.samples >= lag) or now.generation != then.generation
