import dataclasses

import numpy as np
import pytest
from support import random_boards, self_play_of

from tdleaf.agents.experience import Samples
from tdleaf.agents.learner import Learner, Trained
from tdleaf.agents.networks import initial_parameters, material_weights, parameters_of
from tdleaf.agents.replay import ReplayBuffer
from tdleaf.agents.schedule import Stage, for_new_run, scheduled
from tdleaf.config.settings import Config
from tdleaf.envs.chess.codec import pack_all


def numbered(first, count):
    return Samples(*[np.arange(first, first + count)] * 3)


def stage_of(local_steps=1, positions=0, **settings):
    config = scheduled(for_new_run(Config(**{"hidden": 8, "nodes": 20, "batch_size": 256} | settings)), 0)
    return Stage(config=config.changed({"local_steps": local_steps}), positions=positions, optimiser_steps=99)


def learner_for(stage):
    from tdleaf.agents.descent import CpuDescent

    learner = Learner(CpuDescent(stage.config, 0))
    learner.follow(stage)
    return learner


def rounds(stage, count, learner=None):
    """A worker's loop without a ps. Returns each round's games and gradient."""
    learner = learner or learner_for(stage)
    trained = Trained(initial_parameters(stage.config, 0), parameters_of(stage.config))
    weights, self_play, results = trained.parameters.weights(trained.flat), self_play_of("chess"), []
    for _ in range(count):
        learner.add(games := self_play.play(weights, stage.config, learner.wanted_positions))
        assert learner.is_due
        results.append((games, learner.gradient(trained)))
    return results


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


def test_the_buffer_gives_up_all_samples_of_one_source_and_no_others():
    buffer, generator = ReplayBuffer(8), np.random.default_rng(0)
    for first, source in enumerate(["Ada", "", "Eve", "Ada", "Eve"]):
        buffer.add(numbered(10 * first, 2), source)
    buffer.draw(generator, 1)
    buffer.remove(["Eve", "nobody"])
    assert sorted(buffer.draw(generator, 4).targets) == [10, 11, 30, 31]


@pytest.mark.parametrize("steps", [1, 4])
def test_the_replay_ratio_holds(tensorflow, steps):
    games, gradients = zip(*rounds(stage_of(steps, batch_size=1024), 10), strict=True)
    assert {each.samples for each in gradients} == {1024 * steps}
    assert 0 <= 3 * sum(each.positions for each in games) - 10 * 1024 * steps < 3 * 200  # at most a game is left over


@pytest.mark.parametrize(("batches", "count", "is_far_behind"), [(4, 1, False), (7, 3, False), (17, 8, True)])
def test_a_learner_that_has_missed_rounds_catches_up(tensorflow, batches, count, is_far_behind):
    learner = learner_for(stage := stage_of(batch_size=3000))
    rounds(stage, 1, learner)
    learner.allow(1000 * batches)
    assert learner.is_far_behind == is_far_behind
    gradient = learner.gradient(Trained(initial_parameters(stage.config, 0), parameters_of(stage.config)))
    assert (gradient.count, gradient.samples) == (count, 3000 * count)
    assert np.linalg.norm(gradient.vector) == pytest.approx(count * gradient.norm, rel=1e-4)


def test_a_gradient_points_uphill_and_a_sum_of_steps_downhill(tensorflow):
    one, four = (stage_of(steps, batch_size=4096 // steps, optimizer="sgd", weight_decay=0) for steps in (1, 4))
    gradient, steps = (rounds(each, 1)[0][1] for each in (one, four))
    expected = -4 * four.learning_rate * gradient.vector
    assert np.linalg.norm(steps.vector - expected) < 0.5 * np.linalg.norm(expected)


def test_without_replay_each_game_is_one_step_on_its_own_leaves(tensorflow):
    for games, gradient in rounds(stage_of(replay=False, root_targets=False), 5):
        assert (len(games), gradient.samples) == (1, games.episodes.leaf_is_static.sum())


@pytest.mark.parametrize(
    ("positions", "held", "fill", "ratio"),
    [(0, 0, 1, 3), (10**6, 0, 0, 0.75), (10**6, 500, 0.5, 1.5), (10**6, 1440, 1, 3)],
)
def test_a_buffer_that_is_refilling_allows_fewer_samples_but_never_none(tensorflow, positions, held, fill, ratio):
    learner = learner_for(stage := stage_of(positions=positions, buffer_size=1440, batch_size=300))
    learner._buffer.add(numbered(0, held))
    learner.follow(stage)
    assert (learner.buffer_fill, learner.wanted_positions) == pytest.approx((fill, 300 / ratio), rel=0.01)


@pytest.mark.parametrize("change", [{"copies": 1}, {"set_aside": [""]}], ids=str)
def test_the_buffer_is_emptied_when_its_network_is_overwritten_or_its_source_is_set_aside(tensorflow, change):
    learner = learner_for(stage := stage_of(positions=1000))
    rounds(stage, 2, learner)
    assert learner.buffer_fill > 0
    learner.follow(dataclasses.replace(stage, **change))
    assert learner.buffer_fill == 0
