"""A trainer runs the loop of `agents/loop.py` on other processes' games, which it takes from the ps's queue.

It takes episodes only when it has trained enough on the earlier ones, and so holds the replay ratio. A slow trainer
lets the queue fill, which stops the workers.
"""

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

MAX_EPISODE_AGE = 2000  # in updates
_POLL_SECONDS = 0.1


class QueuedNetwork(NetworkClient):
    """A network with its queue of episodes. It is both the `Games` and the `GlobalNetwork` of the loop."""

    had_work = False
    _dropped = 0

    def play(self, weights: Weights, config: Config, positions: int) -> list[Episode]:
        fresh: list[Episode] = []
        self.had_work = positions == 0
        while sum(map(len, fresh)) < positions:
            (messages,) = self.cluster.call(lambda connection: self.run(connection, "take_episodes"))
            if not len(messages):
                break
            self.had_work = True
            for episodes, update, generation in map(decode_episodes, messages):
                if generation == self.counters.generation and self.counters.updates - update <= MAX_EPISODE_AGE:
                    fresh += episodes
                else:
                    self._dropped += len(episodes)
        return fresh

    def exchange(self, update: Update) -> None:
        if self.had_work or update.vector is not None:
            super().exchange(update)

    def _weights_are_old(self) -> bool:
        return False  # a trainer does not play

    def _count(self, update: Update) -> Counters:
        """The workers have counted the positions already."""
        dropped, self._dropped = self._dropped, 0
        return Counters(episodes_received=len(update.episodes), dropped_old=dropped)


def run_trainer(process: ProcessConfig) -> None:
    """Never returns: the `ClusterClient` ends the process, unless no episodes come."""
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
        if not cluster.orders.closing and wait.is_over():
            raise Error(f"{wait.failure()} Start a worker with `tdleaf worker`.")
        time.sleep(_POLL_SECONDS)
