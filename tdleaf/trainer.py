"""A trainer runs the loop of `agents/loop.py` on other processes' games, which it takes from the ps's queue.

It takes episodes only when it has trained enough on the earlier ones, and so holds the replay ratio. A slow trainer
lets the queue fill, which stops the workers.
"""

import collections
import dataclasses
import time

import numpy as np

from tdleaf.agents.episode import Episode, decode_episodes
from tdleaf.agents.learner import ReplayLearner
from tdleaf.agents.loop import Update, learn_one_round
from tdleaf.cluster.client.cluster_client import ClusterClient
from tdleaf.cluster.client.network_client import NetworkClient
from tdleaf.cluster.protocol import ProcessConfig
from tdleaf.config.settings import Config
from tdleaf.errors import Error
from tdleaf.nn.weights import Weights
from tdleaf.runs.counters import Counters
from tdleaf.system.waiting import Wait

_MAX_AGE_UPDATES, _MAX_AGE_SHARE = 2000, 1 / 8  # an episode is dropped if it is older than both
_POLL_SECONDS = 0.1


class QueuedNetwork(NetworkClient):
    """A network with its queue of episodes. It is both the `Games` and the `GlobalNetwork` of the loop."""

    def __init__(self, cluster: ClusterClient, index: int) -> None:
        super().__init__(cluster, index)
        self.had_work = False
        self._taken: collections.deque[tuple[Episode, int, int]] = collections.deque()  # with update and generation
        self._dropped = 0

    def play(self, weights: Weights, config: Config, positions: int) -> list[Episode]:
        fresh: list[Episode] = []
        self.had_work = positions == 0
        while positions > 0 and (self._taken or self._take()):
            self.had_work = True
            episode, update, generation = self._taken.popleft()
            max_age = max(_MAX_AGE_UPDATES, _MAX_AGE_SHARE * update)
            if generation == self.counters.generation and self.counters.updates - update <= max_age:
                fresh.append(episode)
                positions -= len(episode)
            else:
                self._dropped += 1
        return fresh

    def _take(self) -> bool:
        (messages,) = self.cluster.call(lambda connection: self.run(connection, "take_episodes"))
        for episodes, update, generation in map(decode_episodes, messages):
            self._taken.extend((episode, update, generation) for episode in episodes)
        return len(messages) > 0

    def exchange(self, update: Update) -> None:
        if self.had_work or update.vector is not None:
            super().exchange(update)

    def _weights_are_old(self) -> bool:
        return False  # a trainer does not play

    def _count(self, update: Update) -> Counters:
        """Positions count toward the run only here, so a limit cannot end the run before they are learned from."""
        dropped, self._dropped = self._dropped, 0
        return dataclasses.replace(super()._count(update), episodes_received=len(update.episodes), dropped_old=dropped)


def run_trainer(process: ProcessConfig) -> None:
    """Never returns: the `ClusterClient` ends the process, unless no episodes come to another host's trainer."""
    cluster = ClusterClient(process, "trainer")
    learners = [ReplayLearner(np.random.default_rng(seed)) for seed in cluster.join().spawn(cluster.config.population)]
    networks = [QueuedNetwork(cluster, index) for index in range(len(learners))]
    wait = None
    while True:
        for network, learner in zip(networks, learners, strict=True):
            learn_one_round(network, learner, network)
        if any(network.had_work for network in networks):
            wait = None
            continue
        what = f"episodes at {process.shown_address}"
        wait = wait or Wait(what, process.wait_seconds, speaks=process.speaks, quiet_seconds=8)
        if not process.is_local and not cluster.orders.closing and wait.is_over():
            raise Error(f"{wait.failure()} Start a worker with `tdleaf worker`.")
        time.sleep(_POLL_SECONDS)
