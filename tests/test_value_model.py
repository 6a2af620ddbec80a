import numpy as np
import pytest
from support import ARCHITECTURES, random_boards, self_play_of

from tdleaf.agents.networks import initial_parameters, parameters_of
from tdleaf.agents.rules import td_leaf
from tdleaf.config.settings import Config
from tdleaf.engine.constants import EXACT, LOWER, UPPER
from tdleaf.envs.chess.codec import pack_all
from tdleaf.envs.game import sign

CONFIG = Config(hidden=72, buckets=4, nodes=100, td_lambda=0.7, root_targets=False, max_plies=12, varied_starts=0)


@pytest.fixture(params=ARCHITECTURES)
def model(request, tensorflow):
    from tdleaf.value_model import ValueModel

    config = CONFIG.changed({"architecture": request.param, "king_buckets": 3 if request.param == "nnue" else None})
    model = ValueModel(parameters_of(config))
    noise = np.random.default_rng(0).normal(0, 0.03, model.parameters.size)
    model.flat = initial_parameters(config, 0) + noise.astype(np.float32)
    return model


def gradient_of(model, *batch):
    return model.gradient(model.flat, *batch)[0]


def test_tensorflow_agrees_with_numpy(model):
    positions = pack_all(random_boards(30))
    targets, bounds = np.linspace(-1, 1, len(positions), dtype=np.float32), np.full(len(positions), EXACT, np.int8)
    logits = model.parameters.weights(model.flat).logits(model.parameters.inputs(positions))
    expected = np.mean(np.logaddexp(0, logits) - logits * (targets + 1) / 2)
    assert model.gradient(model.flat, positions, targets, bounds)[1] == pytest.approx(expected, abs=1e-5)


def test_the_gradient_equals_literal_eligibility_traces(model):
    """In any direction, by differences of the NumPy network. Cross-entropy makes the trace one of logits, halved."""
    weights = model.parameters.weights(model.flat)
    episode = self_play_of("chess", seed=3).play(weights, CONFIG, 1).episodes
    leaves, sides = model.parameters.inputs(episode.leaves), sign(episode.leaf_players)
    assert episode.leaf_is_static.all()
    episode.values[:] = sides * model.parameters.weights(model.flat).values(leaves)  # without the engine's rounding
    samples = td_leaf(episode, CONFIG)
    gradient = gradient_of(model, episode.leaves, samples.targets, samples.bounds)
    for seed in range(5):
        direction = np.random.default_rng(seed).normal(0, 1, model.parameters.size)
        above, below = (
            model.parameters.weights(model.flat + step * direction).logits(leaves) for step in (1e-8, -1e-8)
        )
        trace = change = 0
        for t, slope in enumerate(sides * (above - below) / 2e-8):
            trace = 0.7 * trace + slope
            change += ([*episode.values[1:], *episode.finals][t] - episode.values[t]) * trace
        assert -2 * len(episode) * gradient @ direction == pytest.approx(change, rel=2e-3, abs=1e-4)


@pytest.mark.parametrize(("bound", "target", "moves"), [(LOWER, -1, 0), (LOWER, 1, 1), (UPPER, 1, 0), (EXACT, 1, 1)])
def test_a_bound_that_holds_gives_no_gradient(model, bound, target, moves):
    assert gradient_of(model, pack_all(random_boards(1)), np.float32([target]), np.int8([bound])).any() == moves


def test_the_squared_error_has_the_slope_of_tanh(model):
    from tdleaf.value_model import ValueModel

    batch = pack_all(random_boards(1)), np.float32([0.9]), np.int8([EXACT])
    (value,) = model.parameters.weights(model.flat).values(model.parameters.inputs(batch[0]))
    squared, loss = ValueModel(model.parameters, "squared").gradient(model.flat, *batch)
    assert loss == pytest.approx((value - 0.9) ** 2 / 2, abs=1e-5)
    assert squared == pytest.approx(gradient_of(model, *batch) * (1 - value**2), abs=1e-5)
