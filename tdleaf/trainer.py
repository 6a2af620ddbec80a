"""A trainer is a worker that does not play. It learns from other processes' games, which it takes from the ps's queue.

It takes games only when it has trained enough on the earlier ones, and so holds the replay ratio. As the queue fills,
the trainer lowers that ratio. A full queue stops the workers.
"""

import time

from tdleaf.agents.descent import CpuDescent
from tdleaf.agents.learner import Learner
from tdleaf.cluster.client.game_queue import GameQueue
from tdleaf.cluster.client.global_network import GlobalNetwork
from tdleaf.cluster.client.session import monitored_session
from tdleaf.cluster.protocol import ProcessConfig
from tdleaf.errors import Error
from tdleaf.system.waiting import Wait

_POLL_SECONDS = 0.1


def run_trainer(process: ProcessConfig) -> None:
    with monitored_session(process, "trainer") as session:
        networks = [GlobalNetwork(session, index, plays=False) for index in range(session.config.population)]
        queues = [GameQueue(network) for network in networks]
        learners = [Learner(CpuDescent(session.config, session.new_seed())) for _ in networks]
        wait = None

        while not session.should_stop():
            had_work = False
            for network, queue, learner in zip(networks, queues, learners, strict=True):
                learner.follow(network.stage(queue.replay_share))
                reads_ahead = network.is_busy() and not learner.is_far_behind
                positions = queue.feed(learner, max(learner.wanted_positions, reads_ahead))
                had_work |= positions > 0 or learner.is_due
                if learner.is_due and network.join_round(waits=not positions):
                    network.push(learner.gradient(network.pull()))
                network.refresh(learner.buffer_fill)

            what = f"episodes at {process.shown_address}"
            wait = (
                None if had_work else wait or Wait(what, process.wait_seconds, speaks=process.speaks, quiet_seconds=8)
            )
            if wait:
                if not process.is_local and not session.orders.closing and wait.is_over():
                    raise Error(f"{wait.failure()} Start a worker with `tdleaf worker`.")
                time.sleep(_POLL_SECONDS)
