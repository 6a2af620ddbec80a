"""A GPU worker runs the loop of `agents/loop.py` on a card. It also learns from the run's rollout workers."""

import logging

import numpy as np

from tdleaf.agents.episode import Episode
from tdleaf.agents.loop import Trained, learn_one_round
from tdleaf.agents.networks import parameters_of
from tdleaf.cluster.client.cluster_client import ClusterClient
from tdleaf.cluster.client.queued_network import QueuedNetwork
from tdleaf.cluster.protocol import ProcessConfig
from tdleaf.gpu.self_check import check_against_the_cpu
from tdleaf.gpu.sizing import self_play_and_learner
from tdleaf.gpu.source import kernel_source
from tdleaf.nn.architectures.nnue import NnueShape

_log = logging.getLogger(__name__)
_QUEUED_POSITIONS = 1 << 14  # taken at a time, so that the card does not run out of work meanwhile


def run_gpu_worker(process: ProcessConfig, card_index: int) -> None:
    """Never returns: the `ClusterClient` ends the process."""
    from tdleaf.gpu import cuda  # only now, after the fork

    cluster = ClusterClient(process, "gpu")
    generator, network = np.random.default_rng(cluster.join()), QueuedNetwork(cluster, 0)
    config = network.stage().config
    parameters = parameters_of(config)
    assert isinstance(parameters.shape, NnueShape)

    def queued_games() -> list[Episode]:
        return network.play(network.weights, config, _QUEUED_POSITIONS)

    with cuda.opened(card_index, kernel_source(parameters.shape, config.max_plies)) as card:
        check_against_the_cpu(card, Trained(parameters.fitted_to(network.weights.tensors), parameters), config)
        self_play, learner = self_play_and_learner(card, config, generator, cluster.start_positions(), queued_games)
        _log.info("Card %d, an %s, agrees with the CPU, and begins to play.", card_index, card.info.name)
        while True:
            learn_one_round(self_play, learner, network)
