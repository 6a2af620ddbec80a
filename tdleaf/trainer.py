"""A trainer, in replay mode: takes workers' episodes from the ps, keeps them in a buffer, and pushes gradients.

It takes episodes only when it has trained on its due of the earlier ones. That holds the ratio of samples to
positions: a slow trainer lets the queue fill, which stops the workers, and slow workers leave it waiting.
"""

import time

import numpy as np

from tdleaf.agents.episode import decode_episodes
from tdleaf.cluster.client.cluster_client import ClusterClient
from tdleaf.cluster.client.gradient_pusher import GradientPusher
from tdleaf.cluster.client.network_client import NetworkClient, Tally
from tdleaf.cluster.protocol import ProcessConfig
from tdleaf.errors import Error
from tdleaf.system.waiting import Wait

MAX_EPISODE_AGE = 2000  # in updates
_POLL_SECONDS = 0.1


def run_trainer(process: ProcessConfig) -> None:
    """Ends only through its `ClusterClient`, or when no episodes come."""
    cluster = ClusterClient(process, "trainer")
    seeds = cluster.join().spawn(cluster.config.population)
    networks = [NetworkClient(cluster, index) for index in range(len(seeds))]
    for network in networks:
        network.count(Tally())  # which fetches the counters that the schedules go by
    pushers = [
        GradientPusher(network, np.random.default_rng(seed)) for network, seed in zip(networks, seeds, strict=True)
    ]

    wait = None
    while True:
        had_work = [_train_once(network, pusher) for network, pusher in zip(networks, pushers, strict=True)]
        if any(had_work) or cluster.orders.closing:
            wait = None
        else:
            what = f"episodes at {process.shown_address}"
            wait = wait or Wait(what, process.wait_seconds, speaks=process.speaks, quiet_seconds=8)
            if wait.is_over():
                raise Error(f"{wait.failure()} Start a worker with `tdleaf worker`.")
        if not any(had_work) or cluster.orders.closing:
            time.sleep(_POLL_SECONDS)


def _take_episodes(network: NetworkClient, pusher: GradientPusher, tally: Tally) -> None:
    for episodes, update, generation in map(decode_episodes, network.take_episodes()):
        now = network.counters
        if generation == now.generation and now.updates - update <= MAX_EPISODE_AGE:
            tally.counts.episodes_received += len(episodes)
            for episode in episodes:
                pusher.add(episode)
        else:
            tally.counts.dropped_old += len(episodes)


def _train_once(network: NetworkClient, pusher: GradientPusher) -> bool:
    """False if there was nothing to do."""
    tally = Tally()
    if not pusher.is_due:
        _take_episodes(network, pusher, tally)
    if pusher.is_due:
        pusher.settle(pusher.push(pusher.draw(), tally))
    elif tally != Tally():
        pusher.settle(network.count(tally))
    return tally != Tally()
