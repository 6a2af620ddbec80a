"""A trainer runs the loop of `agents/loop.py` on other processes' games, which it takes from the ps's queue.

It takes episodes only when it has trained enough on the earlier ones, and so holds the replay ratio. A slow trainer
lets the queue fill, which stops the workers.
"""

import time

import numpy as np

from tdleaf.agents.descent import CpuDescent
from tdleaf.agents.learner import ReplayLearner
from tdleaf.agents.loop import learn_one_round
from tdleaf.cluster.client.cluster_client import ClusterClient
from tdleaf.cluster.client.queued_network import QueuedNetwork
from tdleaf.cluster.protocol import ProcessConfig
from tdleaf.errors import Error
from tdleaf.system.waiting import Wait

_POLL_SECONDS = 0.1


def run_trainer(process: ProcessConfig) -> None:
    """Never returns: the `ClusterClient` ends the process, unless no episodes come to another host's trainer."""
    cluster = ClusterClient(process, "trainer")
    seeds = cluster.join().spawn(cluster.config.population)
    learners = [ReplayLearner(CpuDescent(np.random.default_rng(seed))) for seed in seeds]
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
