"""A worker: copies the global network, plays itself, and pushes gradients, or in replay mode episodes.

It serves each network of a population in turn. While it plays one round of games, the last round's errand runs.
"""

import collections
import sys
import time
from collections.abc import Callable

import numpy as np

from tdleaf.agents.episode import Episode, encode_episodes
from tdleaf.agents.learner import Learner, parameters_of
from tdleaf.agents.schedule import with_search
from tdleaf.agents.self_play import new_self_play
from tdleaf.cluster.client.cluster_client import ClusterClient
from tdleaf.cluster.client.courier import Courier
from tdleaf.cluster.client.gradient_pusher import GradientPusher
from tdleaf.cluster.client.network_client import NetworkClient, Tally
from tdleaf.cluster.protocol import ProcessConfig
from tdleaf.cluster.ps.environment import release_memory
from tdleaf.cluster.ps.learning_ops import CLOSED
from tdleaf.nn.weights import Array, Weights
from tdleaf.runs.start_positions import decode_starts
from tdleaf.value_model import ValueModel

_MESSAGE_POSITIONS = 1024
_MAX_UNCOUNTED_POSITIONS = 1 << 14
_MAX_UNCOUNTED_SECONDS = 3  # slow games are counted before they have earned a batch
_RELEASE_SECONDS = 60
_SNAPSHOTS, _SNAPSHOT_SPACING = 8, 1.2


class _Player:
    """One network, as this worker plays it."""

    def __init__(
        self, remote: NetworkClient, starts: Array | None, generator: np.random.Generator, model: ValueModel
    ) -> None:
        self._remote, self._generator = remote, generator
        self._arena = new_self_play(remote.link.config.game, starts)
        self._snapshots: collections.deque[tuple[int, Weights]] = collections.deque(maxlen=_SNAPSHOTS)
        self._adopt(remote.pull_average())
        learner = Learner(self._arena, generator, remote.config)
        self._pupil = GradientPusher(remote, learner, model) if remote.config.mode == "gradients" else None

    def _adopt(self, weights: Weights) -> None:
        remote = self._remote
        self.weights, self._pulled_at, self._progress = weights, remote.counters, remote.progress
        self._config = with_search(remote.config, remote.counters["positions"])
        if self._config.opponents == "self":
            self._arena.set_weights(weights)
        elif not self._snapshots or remote.counters["updates"] > _SNAPSHOT_SPACING * self._snapshots[-1][0]:
            self._snapshots.append((remote.counters["updates"], weights))

    def play_round(self, peers: list[Weights], courier: Courier) -> None:
        """Plays until there is enough to send, and hands that to the courier."""
        if self._config.opponents != "self":
            rivals = peers if self._config.opponents == "peers" else [weights for _, weights in self._snapshots]
            self._arena.set_weights(self.weights, rivals[self._generator.integers(len(rivals))])
        tally, episodes, pupil = Tally(), [], self._pupil
        most, deadline = (
            _MAX_UNCOUNTED_POSITIONS if pupil else _MESSAGE_POSITIONS,
            time.monotonic() + _MAX_UNCOUNTED_SECONDS,
        )
        while not (pupil and pupil.is_due) and tally.counts["positions"] < most and time.monotonic() < deadline:
            started = time.thread_time()
            episodes.append(self._arena.play(self._config, self._generator, self._progress))
            tally.counts["search_us"] += round(1e6 * (time.thread_time() - started))
            tally.add_episode(episodes[-1])
            if pupil:
                pupil.add(episodes[-1])
        played_at = self._pulled_at
        courier.finish()
        send = self._delivery(tally, episodes, played_at, courier.idle_share)
        courier.start(lambda: self._errand(send))

    def _delivery(self, tally: Tally, episodes: list[Episode], stamp: dict[str, int], idle: float) -> Callable[[], int]:
        if not self._pupil:
            message = encode_episodes(episodes, stamp["updates"], stamp["generation"])
            return lambda: self._remote.send_episodes(message, tally)
        return self._pupil.lesson(tally, idle) if self._pupil.is_due else lambda: self._remote.count(tally)

    def _errand(self, send: Callable[[], int]) -> Callable[[], None]:
        outcome = send()
        fresh = self._remote.pull_average() if self._remote.is_far_past(self._pulled_at) else None

        def then() -> None:
            if self._pupil:
                self._pupil.settle(outcome)
            if fresh:
                self._adopt(fresh)
            if outcome == CLOSED:
                time.sleep(1)

        return then


def run_worker(seat: ProcessConfig) -> None:
    """Ends only through its link."""
    sys.setswitchinterval(0.0005)  # else games in plain Python keep the courier's thread waiting
    link = ClusterClient(seat, "worker")
    seeds, model = link.join(), ValueModel(parameters_of(link.config))
    starts = decode_starts(link.call(lambda connection: connection.run(connection.member.starts, seconds=300)))
    players = [
        _Player(NetworkClient(link, index), starts, np.random.default_rng(seed), model)
        for index, seed in enumerate(seeds.spawn(link.config.population))
    ]
    courier, next_release = Courier(), 0.0
    while True:
        for player in players:
            player.play_round([peer.weights for peer in players if peer is not player], courier)
        if seat.crowded or time.monotonic() > next_release:
            next_release = time.monotonic() + _RELEASE_SECONDS
            release_memory()
