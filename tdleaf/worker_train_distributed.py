"""A worker copies the global network, plays itself, and pushes what it learns. `agents/loop.py` has the loop.

It serves each network of a population in turn.
"""

import functools
import itertools
import time

import numpy as np

from tdleaf.agents.descent import CpuDescent
from tdleaf.agents.game_kinds import kind_of
from tdleaf.agents.learner import ReplayLearner
from tdleaf.agents.loop import learn_one_round
from tdleaf.cluster.client.cluster_client import ClusterClient
from tdleaf.cluster.client.network_client import NetworkClient
from tdleaf.cluster.protocol import ProcessConfig
from tdleaf.cluster.ps.environment import release_memory
from tdleaf.nn.weights import Weights

_RELEASE_SECONDS = 60
_CROWDED_CORES = 0.5  # with less for each worker, memory is scarcer than time


def run_worker(process: ProcessConfig) -> None:
    """Never returns: the `ClusterClient` ends the process."""
    cluster = ClusterClient(process, "worker")
    config, seeds = cluster.config, cluster.join().spawn(cluster.config.population)
    start_positions = cluster.start_positions()
    networks = [NetworkClient(cluster, index) for index in range(len(seeds))]

    def peers_of(network: NetworkClient) -> list[Weights]:
        return [peer.weights for peer in networks if peer is not network and config.opponents == "peers"]

    rounds = []
    for network, generator in zip(networks, map(np.random.default_rng, seeds), strict=True):
        self_play = kind_of(config.game).self_play(generator, functools.partial(peers_of, network), start_positions)
        rounds.append(functools.partial(learn_one_round, self_play, ReplayLearner(CpuDescent(generator)), network))

    released_at = time.monotonic()
    for one_round in itertools.cycle(rounds):
        one_round()
        if process.cores < _CROWDED_CORES or time.monotonic() - released_at > _RELEASE_SECONDS:
            released_at = time.monotonic()
            release_memory()
