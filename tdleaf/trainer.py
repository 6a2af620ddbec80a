"""A trainer, in replay mode: takes workers' episodes from the ps, keeps them in a buffer, and pushes gradients.

It takes episodes only when it has trained on its due of the earlier ones. That holds the ratio of samples to
positions: a slow trainer lets the queue fill, which stops the workers, and slow workers leave it waiting.
"""

import time

import numpy as np

from tdleaf.agents.episode import decode_episodes
from tdleaf.agents.learner import Learner, parameters_of
from tdleaf.agents.self_play import new_self_play
from tdleaf.cluster.client.cluster_client import ClusterClient
from tdleaf.cluster.client.gradient_pusher import GradientPusher
from tdleaf.cluster.client.network_client import NetworkClient, Tally
from tdleaf.cluster.protocol import ProcessConfig
from tdleaf.errors import Error
from tdleaf.system.waiting import Wait
from tdleaf.value_model import ValueModel

MAX_EPISODE_AGE = 2000  # in updates
_POLL_SECONDS = 0.1


class _Course:
    """One network, as this trainer serves it."""

    def __init__(self, remote: NetworkClient, generator: np.random.Generator, model: ValueModel) -> None:
        self._remote = remote
        self._pupil = GradientPusher(
            remote, Learner(new_self_play(remote.config.game), generator, remote.config), model
        )

    def step(self) -> bool:
        """False if there was nothing to do."""
        tally, remote = Tally(), self._remote
        if not self._pupil.is_due:
            for episodes, update, generation in map(decode_episodes, remote.take_episodes()):
                now = remote.counters
                fresh = generation == now["generation"] and now["updates"] - update <= MAX_EPISODE_AGE
                tally.counts["episodes_received" if fresh else "dropped_old"] += len(episodes)
                for episode in episodes if fresh else ():
                    self._pupil.add(episode)
        if self._pupil.is_due:
            self._pupil.settle(self._pupil.lesson(tally, idle_share=0)())
        elif tally.counts:
            remote.count(tally)
        return bool(tally.counts)


def run_trainer(seat: ProcessConfig) -> None:
    """Ends only through its link, or when no episodes come."""
    link = ClusterClient(seat, "trainer")
    seeds, model = link.join(), ValueModel(parameters_of(link.config))
    courses = [
        _Course(NetworkClient(link, index), np.random.default_rng(seed), model)
        for index, seed in enumerate(seeds.spawn(link.config.population))
    ]
    wait = None
    while True:
        if sum(course.step() for course in courses) or link.orders.closing:
            wait = None
            time.sleep(_POLL_SECONDS * link.orders.closing)
            continue
        wait = wait or Wait(f"episodes at {seat.shown_address}", seat.wait_seconds, seat.speaks, quiet_seconds=8)
        if wait.is_over():
            raise Error(f"{wait.failure()} Start a worker with `tdleaf worker`.")
        time.sleep(_POLL_SECONDS)
