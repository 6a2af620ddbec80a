"""A network's queue of transcripts on the ps, from which trainers and GPU workers learn."""

import collections
import dataclasses

import numpy as np

from tdleaf.agents.experience import Games
from tdleaf.agents.game_kinds import kind_of
from tdleaf.agents.learner import Learner
from tdleaf.cluster.client.global_network import GlobalNetwork
from tdleaf.cluster.protocol import Queued, decode

_MAX_AGE_UPDATES, _MAX_AGE_SHARE = 2000, 1 / 8  # a game is dropped if it is older than both
_FILLS, _REPLAY_SHARES = (1 / 4, 5 / 8), (1, 1 / 3)


class GameQueue:
    """`replay_share` is the part of the usual replay ratio at which the learners should keep up with the queue.

    A new game teaches more than a second look at an old one, so trainers hurry before they make a worker wait.
    """

    def __init__(self, network: GlobalNetwork) -> None:
        self.replay_share = 1.0
        self._network = network
        self._config = network.session.config
        self._transcripts = kind_of(self._config.game).transcripts(self._config)
        self._taken: collections.deque[tuple[Games, Queued]] = collections.deque()

    def feed(self, learner: Learner, wanted_positions: int) -> int:
        """Gives the learner about so many positions, or as many as there are. Returns their number.

        Positions count toward the run only here, so a limit cannot end the run before they are learned from.
        """
        network, positions = self._network, 0
        while positions < wanted_positions and (self._taken or self._take()):
            games, queued = self._taken.popleft()
            if self._is_usable(queued):
                learner.add(games, queued.source)
                network.count(games)
                network.add_counts(episodes_received=len(games))
                positions += games.positions
            else:
                network.add_counts(dropped_old=len(games))
        return positions

    def _is_usable(self, queued: Queued) -> bool:
        now = self._counters
        is_fresh = now.updates - queued.update <= max(_MAX_AGE_UPDATES, _MAX_AGE_SHARE * queued.update)
        is_trusted = queued.source not in self._network.session.orders.set_aside
        return is_fresh and is_trusted and queued.generation == now.generation

    def _take(self) -> bool:
        messages, fill, self._counters = self._network.shards.call_first("take_episodes")
        if self._config.samples_per_position is None:  # a ratio that the user has set always holds
            self.replay_share = float(np.interp(fill, _FILLS, _REPLAY_SHARES))
        for queued in (decode(message, Queued) for message in messages):
            games = self._transcripts.read(queued.transcript)
            parts = [games] if self._config.replay else [games[index] for index in range(len(games))]
            self._taken.extend((part, dataclasses.replace(queued, transcript=b"")) for part in parts)
        return len(messages) > 0
