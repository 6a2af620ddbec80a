"""A GPU worker is a worker whose games and gradients are made on a card. It also learns from rollout workers."""

import logging

import numpy as np

from tdleaf.agents.learner import Trained
from tdleaf.agents.networks import parameters_of
from tdleaf.cluster.client.game_queue import GameQueue
from tdleaf.cluster.client.global_network import GlobalNetwork
from tdleaf.cluster.client.session import monitored_session
from tdleaf.cluster.protocol import ProcessConfig
from tdleaf.gpu.self_check import check_against_the_cpu
from tdleaf.gpu.sizing import self_play_and_learner
from tdleaf.gpu.source import kernel_source
from tdleaf.nn.architectures.nnue import NnueShape

_log = logging.getLogger(__name__)

_QUEUED_POSITIONS = 1 << 14  # taken at a time, so that the card does not run out of work meanwhile


def run_gpu_worker(process: ProcessConfig, card_index: int) -> None:
    from tdleaf.gpu import cuda  # only now, after the fork

    with monitored_session(process, "gpu") as session:
        generator, network = np.random.default_rng(session.new_seed()), GlobalNetwork(session, 0)
        config, queue = network.stage().config, GameQueue(network)
        parameters = parameters_of(config)
        assert isinstance(parameters.shape, NnueShape)

        with cuda.opened(card_index, kernel_source(parameters.shape, config.max_plies)) as card:
            check_against_the_cpu(card, Trained(parameters.fitted_to(network.weights.tensors), parameters), config)
            self_play, learner = self_play_and_learner(card, config, generator, session.start_positions())
            _log.info("Card %d, an %s, agrees with the CPU, and begins to play.", card_index, card.info.name)

            def feed_queued_games() -> int:
                return queue.feed(learner, _QUEUED_POSITIONS)

            while not session.should_stop():
                stage = network.stage()
                learner.follow(stage)

                tally = self_play.play(network.weights, stage.config, learner.wanted_positions, feed_queued_games)
                learner.allow(tally.positions)
                network.add_counts(**tally._asdict())

                if learner.is_due:
                    network.push(learner.gradient(network.pull()))
                network.refresh(learner.buffer_fill)
