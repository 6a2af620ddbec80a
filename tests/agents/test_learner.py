import numpy as np
import pytest
from support import random_boards

from tdleaf.agents import schedule
from tdleaf.agents.episode import Samples
from tdleaf.agents.learner import initial_parameters, parameters_of
from tdleaf.agents.replay import ReplayBuffer
from tdleaf.agents.rules import td_leaf
from tdleaf.agents.self_play import new_self_play
from tdleaf.config.settings import Config
from tdleaf.engine.constants import EXACT, LOWER, UPPER
from tdleaf.envs.chess.game import Chess
from tdleaf.envs.game import feature_lists, sign
from tdleaf.value_model import Batch, ValueModel

CONFIG = Config(hidden=24, buckets=4, nodes=100, td_lambda=0.7, root_targets=False, max_plies=12, varied_starts=0)
PARAMETERS = parameters_of(CONFIG)
FLAT = initial_parameters(CONFIG, 0) + np.random.default_rng(0).normal(0, 0.03, PARAMETERS.size).astype(np.float32)


def test_tensorflow_agrees_with_numpy():
    features = feature_lists(Chess(), random_boards(30))
    assert ValueModel(PARAMETERS).logits(FLAT, features) == pytest.approx(
        PARAMETERS.weights(FLAT).logits(features), abs=1e-4
    )


def test_the_gradient_equals_literal_eligibility_traces():
    """In any direction, by differences of the NumPy network. Cross-entropy makes the trace one of logits, halved."""
    arena = new_self_play("chess")
    arena.set_weights(PARAMETERS.weights(FLAT))
    episode = arena.play(CONFIG, np.random.default_rng(3))
    leaves, sides = arena.features(episode.leaves), sign(episode.leaf_players)
    assert episode.leaf_is_static.all()
    episode.values[:] = sides * PARAMETERS.weights(FLAT).values(leaves)  # without the engine's rounding
    samples = td_leaf(episode, CONFIG)
    gradient, _ = ValueModel(PARAMETERS).gradient(FLAT, Batch(leaves, samples.targets, samples.bounds))
    for seed in range(5):
        direction = np.random.default_rng(seed).normal(0, 1, PARAMETERS.size)
        above, below = (PARAMETERS.weights(FLAT + step * direction).logits(leaves) for step in (1e-6, -1e-6))
        trace = change = 0
        for t, slope in enumerate(sides * (above - below) / 2e-6):
            trace = 0.7 * trace + slope
            change += ([*episode.values[1:], episode.final][t] - episode.values[t]) * trace
        assert -2 * len(episode) * gradient @ direction == pytest.approx(change, rel=2e-3, abs=1e-4)


@pytest.mark.parametrize(("bound", "target", "moves"), [(LOWER, -1, 0), (LOWER, 1, 1), (UPPER, 1, 0), (EXACT, 1, 1)])
def test_a_bound_that_holds_gives_no_gradient(bound, target, moves):
    batch = Batch(feature_lists(Chess(), random_boards(1)), np.float32([target]), np.int8([bound]))
    assert ValueModel(PARAMETERS).gradient(FLAT, batch)[0].any() == moves


def test_a_network_starts_from_piece_values_or_from_nothing():
    linear = [
        PARAMETERS.weights(initial_parameters(CONFIG.changed({"piece_values": on}), 0)).tensors["linear"]
        for on in (True, False)
    ]
    assert (200 * linear[0][::128]).tolist() == pytest.approx([100, 300, 300, 500, 900, 0])
    assert not linear[1].any()


def test_the_buffer_keeps_the_newest():
    buffer, generator = ReplayBuffer(5), np.random.default_rng(0)
    for first in (0, 4):
        buffer.add(Samples(*[np.arange(first, first + 4)] * 3))
    assert set(buffer.sample(generator, 200).targets) == {3, 4, 5, 6, 7}
    buffer.resize(2)
    assert set(buffer.sample(generator, 200).targets) == {6, 7}


@pytest.mark.parametrize(
    ("positions", "learners", "capacity"),
    [(0, 2, 50_000), (8 * 10**6, 2, 500_000), (10**9, 2, 4 * 10**6), (0, 70, 12_288)],
)
def test_the_buffer_grows_with_the_run(positions, learners, capacity):
    assert schedule.buffer_capacity(schedule.sized_for(Config(), 20), positions, learners, 4096) == capacity


def test_a_resumed_run_starts_gently_and_every_run_ends_so():
    config = Config(learning_rate=1)
    fresh, resumed = (
        [schedule.learning_rate(config, at / 100, 1000, share) for at in range(101)] for share in (1, 0.25)
    )
    assert (fresh[0], resumed[0]) == (1, 0)
    assert max(resumed) < 0.5
    assert resumed[-1] < fresh[-1] < 0.03
