import numpy as np
import pytest

from tdleaf.agents.episode import Episode, Samples
from tdleaf.agents.learner import Learner
from tdleaf.agents.networks import initial_parameters, parameters_of
from tdleaf.agents.replay import ReplayBuffer
from tdleaf.agents.schedule import for_new_run, scheduled
from tdleaf.config.settings import Config


def numbered(first, count):
    return Samples(*[np.arange(first, first + count)] * 3)


def test_a_network_starts_from_piece_values_or_from_nothing():
    configs = [for_new_run(Config(hidden=8, piece_values=given)) for given in (True, False)]
    known, unknown = (parameters_of(each).weights(initial_parameters(each, 0)).tensors["linear"] for each in configs)
    assert (200 * known[::128]).tolist() == pytest.approx([100, 300, 300, 500, 900, 0])
    assert not unknown.any()


def test_the_buffer_keeps_the_newest_and_draws_each_in_turn():
    buffer, generator = ReplayBuffer(5), np.random.default_rng(0)
    buffer.add(numbered(0, 4))
    buffer.add(numbered(4, 4))
    assert sorted(buffer.draw(generator, 10).targets) == [3, 3, 4, 4, 5, 5, 6, 6, 7, 7]
    buffer.resize(2)
    assert set(buffer.draw(generator, 200).targets) == {6, 7}


@pytest.mark.parametrize(
    ("run_share", "held", "owed"), [(0, 0, 30), (10**6, 0, 0), (10**6, 500, 15), (10**6, 1440, 30)]
)
def test_a_buffer_that_is_refilling_earns_fewer_draws(run_share, held, owed):
    flat, truths = np.zeros(10, np.int8), np.ones(10, bool)
    columns = dict.fromkeys(("roots", "leaves", "root_players", "leaf_players", "values", "static_values"), flat)
    episode = Episode(**columns, leaf_is_static=truths, root_is_quiet=truths, final=0, tree=None)
    learner = Learner(np.random.default_rng(0))
    learner.size_buffer(1440, run_share)
    learner.add(numbered(0, held))
    learner.learn_from(episode, scheduled(Config(samples_per_position=3), 0))
    assert learner.owed == pytest.approx(owed)
