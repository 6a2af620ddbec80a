"""A worker copies the global network from the parameter servers, plays itself, and pushes gradients.

A run has any number of workers, on any number of hosts. `chief.py` saves what they learn, and `tester.py` rates it.
"""

import random

from tdleaf.agents.descent import CpuDescent
from tdleaf.agents.game_kinds import kind_of
from tdleaf.agents.learner import Learner
from tdleaf.cluster.client.global_network import GlobalNetwork
from tdleaf.cluster.client.session import monitored_session
from tdleaf.cluster.protocol import ProcessConfig
from tdleaf.nn.weights import Weights


def run_worker(process: ProcessConfig) -> None:
    with monitored_session(process, "worker") as session:  # a tf.compat.v1.train.MonitoredTrainingSession
        config, start_positions = session.config, session.start_positions()

        # A run has one network, unless it trains a population. The worker then serves each network in turn.
        networks = [GlobalNetwork(session, index) for index in range(config.population)]
        self_plays = [kind_of(config.game).self_play(session.new_seed(), start_positions) for _ in networks]
        learners = [Learner(CpuDescent(config, session.new_seed())) for _ in networks]

        while not session.should_stop():
            for network, self_play, learner in zip(networks, self_plays, learners, strict=True):
                stage = network.stage()
                learner.follow(stage)
                rival = _rival_of(network, networks) if config.opponents == "peers" else None

                # While the host waits for an update, the worker plays on. A stale game does no harm.
                games = self_play.play(network.weights, stage.config, learner.wanted_positions, rival, network.is_busy)
                learner.add(games)
                network.count(games)

                if learner.is_due and network.join_round(waits=learner.is_far_behind):
                    network.push(learner.gradient(network.pull()))
                network.refresh(learner.buffer_fill)


def _rival_of(network: GlobalNetwork, population: list[GlobalNetwork]) -> Weights:
    return random.choice([peer.weights for peer in population if peer is not network])
