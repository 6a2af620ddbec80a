import dataclasses

import numpy as np
import pytest
from support import random_boards, self_play_of

from tdleaf.agents.episode import Episode, Samples
from tdleaf.agents.loop import Trained, learn_one_round
from tdleaf.agents.networks import initial_parameters, material_weights, parameters_of
from tdleaf.agents.optimiser import LocalOptimiser
from tdleaf.agents.replay import ReplayBuffer
from tdleaf.agents.schedule import Stage, for_new_run, scheduled
from tdleaf.config.settings import Config
from tdleaf.envs.chess.codec import pack_all


def numbered(first, count):
    return Samples(*[np.arange(first, first + count)] * 3)


def stage_of(steps_per_push=1, positions=0, **settings):
    config = scheduled(for_new_run(Config(**{"hidden": 8, "nodes": 20, "batch_size": 256} | settings)), 0)
    return Stage(config=config, positions=positions, optimiser_steps=99, steps_per_push=steps_per_push)


@pytest.fixture
def learner(tensorflow):
    from tdleaf.agents.descent import CpuDescent
    from tdleaf.agents.learner import ReplayLearner

    return ReplayLearner(CpuDescent(np.random.default_rng(0)))


class LocalNetwork:
    """A global network with no ps, which notes what it is told."""

    def __init__(self, stage):
        self.stage = lambda: stage
        self.trained = Trained(initial_parameters(stage.config, 0), parameters_of(stage.config))
        self.weights = self.trained.parameters.weights(self.trained.flat)
        self.pulls, self.updates = 0, []
        self.exchange = self.updates.append

    def pull(self):
        self.pulls += 1
        return self.trained


def rounds(learner, stage, count):
    network = LocalNetwork(stage)
    games = self_play_of("chess", network.weights)
    for _ in range(count):
        learn_one_round(games, learner, network)
    return network


@pytest.mark.parametrize("architecture", ["two-view-screlu", "nnue"])
@pytest.mark.parametrize("factoriser", [True, False])
def test_a_network_starts_from_piece_values_or_from_nothing(architecture, factoriser):
    def logits(piece_values):
        config = for_new_run(Config(architecture=architecture, factoriser=factoriser, piece_values=piece_values))
        weights = parameters_of(config).weights(initial_parameters(config, 0))
        return weights.logits(weights.chess_inputs(packed))

    packed, counting = pack_all(random_boards(60)), material_weights("chess")
    material = counting.logits(counting.chess_inputs(packed))
    usual = abs(material) < 6
    assert np.std((logits(True) - material)[usual]) < 0.1 * np.std(material[usual])
    assert np.std(logits(False)) < 0.1 * np.std(material)


def test_the_buffer_keeps_the_newest_and_draws_each_in_turn():
    buffer, generator = ReplayBuffer(5), np.random.default_rng(0)
    buffer.add(numbered(0, 4))
    buffer.add(numbered(4, 4))
    assert sorted(buffer.draw(generator, 10).targets) == [3, 3, 4, 4, 5, 5, 6, 6, 7, 7]
    buffer.resize(2)
    assert set(buffer.draw(generator, 200).targets) == {6, 7}


@pytest.mark.parametrize("steps", [1, 4])
def test_each_round_pulls_once_and_the_replay_ratio_holds(learner, steps):
    network = rounds(learner, stage_of(steps, batch_size=1024), 10)
    assert network.pulls == 10
    assert {(update.samples, update.is_sum_of_steps) for update in network.updates} == {(1024 * steps, steps > 1)}
    positions = sum(len(episode) for update in network.updates for episode in update.episodes)
    assert 0 <= 3 * positions - 10 * 1024 * steps < 3 * 200  # at most a game is left over


def test_a_gradient_points_uphill_and_a_sum_of_steps_downhill(tensorflow):
    from tdleaf.agents.descent import CpuDescent
    from tdleaf.agents.learner import ReplayLearner

    same_games = (
        stage_of(batch_size=4096, optimizer="sgd", weight_decay=0),
        stage_of(4, batch_size=1024, optimizer="sgd", weight_decay=0),
    )
    gradient, steps = (
        rounds(ReplayLearner(CpuDescent(np.random.default_rng(0))), each, 1).updates[0] for each in same_games
    )
    expected = -4 * steps.rates[0] * gradient.vector
    assert np.linalg.norm(steps.vector - expected) < 0.5 * np.linalg.norm(expected)


def test_without_replay_each_game_is_one_step_on_its_own_leaves(learner):
    for update in rounds(learner, stage_of(replay=False, root_targets=False), 5).updates:
        (episode,) = update.episodes
        assert update.samples == episode.leaf_is_static.sum()


@pytest.mark.parametrize(("positions", "held", "fill"), [(0, 0, 1), (10**6, 0, 0), (10**6, 500, 0.5), (10**6, 1440, 1)])
def test_a_buffer_that_is_refilling_allows_fewer_samples(learner, positions, held, fill):
    def episode(length):
        flat, truths = np.zeros(length, np.int8), np.ones(length, bool)
        columns = dict.fromkeys(("roots", "leaves", "root_players", "leaf_players", "values", "static_values"), flat)
        return Episode(**columns, leaf_is_static=truths, root_is_quiet=truths, final=0, tree=None)

    learner.follow(stage_of(positions=positions, buffer_size=1440, root_targets=False))
    learner._buffer.add(numbered(0, held))
    assert learner.buffer_fill == pytest.approx(fill)
    learner.add([episode(10)])
    assert learner._allowed_samples == pytest.approx(30 * min(fill + 0.005, 1))  # ten samples fill a hundredth


def test_a_network_that_is_overwritten_starts_with_an_empty_buffer(learner):
    stage = stage_of(positions=1000)
    rounds(learner, stage, 2)
    assert learner.buffer_fill > 0
    learner.follow(dataclasses.replace(stage, copies=1))
    assert learner.buffer_fill == 0


def test_the_local_optimiser_is_adam_with_decoupled_decay():
    stage, optimiser = stage_of(learning_rate=0.1, weight_decay=0.5), LocalOptimiser()
    flat, expected, first, second = np.ones((4, 6), np.float32) * [[1], [1], [0], [0]]
    for step, gradient in enumerate(np.random.default_rng(0).normal(size=(3, 6)), 1):
        flat = optimiser.step(flat, gradient, 2, stage)
        first, second = 0.9 * first + 0.1 * gradient, second + (gradient**2 - second) / step
        expected = expected - 0.1 * first / (1 - 0.9**step) / np.sqrt(second)
        expected[:2] *= 0.95
    assert flat == pytest.approx(expected, abs=1e-5)
