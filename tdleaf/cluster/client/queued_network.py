"""A network on the ps together with its queue of episodes, from which trainers and GPU workers learn."""

import collections
import dataclasses

from tdleaf.agents.episode import Episode, decode_episodes
from tdleaf.agents.loop import Update
from tdleaf.cluster.client.cluster_client import ClusterClient
from tdleaf.cluster.client.network_client import NetworkClient
from tdleaf.config.settings import Config
from tdleaf.nn.weights import Weights
from tdleaf.runs.counters import Counters

_MAX_AGE_UPDATES, _MAX_AGE_SHARE = 2000, 1 / 8  # an episode is dropped if it is older than both


class QueuedNetwork(NetworkClient):
    """For a trainer, this is both the `Games` and the `GlobalNetwork` of the loop."""

    def __init__(self, cluster: ClusterClient, index: int) -> None:
        super().__init__(cluster, index)
        self.had_work = False
        self._plays = cluster.role != "trainer"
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
        if not len(messages):  # this learner keeps up with the games, so local steps would only cost strength
            self._push_size.reset()
        return len(messages) > 0

    def exchange(self, update: Update) -> None:
        if self.had_work or update.vector is not None or self._plays:
            super().exchange(update)

    def _weights_are_old(self) -> bool:
        return self._plays and super()._weights_are_old()

    def _count(self, update: Update) -> Counters:
        """Positions count toward the run only here, so a limit cannot end the run before they are learned from."""
        dropped, self._dropped = self._dropped, 0
        return dataclasses.replace(super()._count(update), episodes_received=len(update.episodes), dropped_old=dropped)
