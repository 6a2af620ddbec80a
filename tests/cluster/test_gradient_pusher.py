"""What a learner does differently in a fleet, against a real ps."""

from types import SimpleNamespace

import numpy as np
import pytest
from ps_cluster import Cluster

from tdleaf.agents.episode import Samples, encode_samples
from tdleaf.agents.networks import initial_parameters, parameters_of
from tdleaf.agents.schedule import for_new_run
from tdleaf.agents.self_play import new_self_play
from tdleaf.cluster.client.gradient_pusher import GradientPusher
from tdleaf.cluster.client.network_client import NetworkClient, Tally
from tdleaf.cluster.protocol import Orders, Outcome, Totals
from tdleaf.cluster.ps.variables import POOL_SLOTS
from tdleaf.config.settings import Config
from tdleaf.runs.counters import Counters

CONFIG = for_new_run(Config(hidden=8, nodes=20, batch_size=64))
TRAINED = initial_parameters(CONFIG, 0)
WEIGHTS = parameters_of(CONFIG).weights(TRAINED)


def network_on(address, learners, positions):
    """Its average is all zeros, and so differs from the trained network."""
    cluster = Cluster(address, size=TRAINED.size, **vars(CONFIG))
    steps = cluster.chief.chief
    stored = {steps.slots[0]["parameters"]: TRAINED, steps.counters: [Counters(positions=positions).row()]}
    cluster.chief.run(steps.restore, cluster.feeds | stored)
    cluster.chief.run(steps.tick, cluster.control)
    tie = SimpleNamespace(
        config=CONFIG,
        plan=cluster.plan,
        orders=Orders(learners=learners),
        totals=Totals(),
        process=SimpleNamespace(shown_address=address, wait_seconds=60, speaks=False, is_local=True),
        call=lambda steps: steps(cluster.worker),
        cpu_since_last_asked=lambda: 0,
    )
    network = NetworkClient(tie, 0)
    network.pull_average()
    return network


def episodes(network, count):
    self_play, generator = new_self_play("chess", None), np.random.default_rng(0)
    self_play.set_weights(WEIGHTS)
    return [self_play.play(network.scheduled_config(), generator, 0) for _ in range(count)]


def push_once(network):
    pusher, tally = GradientPusher(network, np.random.default_rng(0)), Tally()
    for episode in episodes(network, 20):
        pusher.add(episode)
    assert pusher.push(pusher.draw(), tally) == Outcome.ACCEPTED
    return pusher, tally.counts.loss_ppm / tally.counts.samples / 1e6


@pytest.mark.parametrize(("learners", "is_traded"), [(4, False), (5, True)])
def test_a_fleets_batch_has_samples_from_the_trade_just_before_it(address, learners, is_traded):
    network = network_on(address, learners, positions=0)
    position = episodes(network, 1)[0].leaves[:1]
    far_off = Samples.from_values(position, np.zeros(1), np.full(1, 20))  # real targets give a loss from 0 to about 1
    network.trade(np.arange(POOL_SLOTS), [encode_samples(far_off)] * POOL_SLOTS)
    _, loss = push_once(network)
    assert (abs(loss) > 4) == is_traded


@pytest.mark.parametrize(("learners", "positions"), [(2, 0), (70, 10**8)])
def test_few_workers_and_an_old_fleet_play_with_the_average(address, learners, positions):
    pusher, _ = push_once(network_on(address, learners, positions))
    assert pusher.weights_to_play() is None


def test_a_young_fleet_plays_with_the_trained_network(address):
    pusher, _ = push_once(network_on(address, learners=70, positions=10**5))
    np.testing.assert_equal(pusher.weights_to_play().tensors, WEIGHTS.tensors)
    assert pusher.weights_to_play() is None
