import dataclasses

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import random_weights, self_play_of

from tdleaf.agents import rules
from tdleaf.agents.experience import Episodes, Moves
from tdleaf.agents.networks import material_weights
from tdleaf.config.settings import Config
from tdleaf.engine.constants import EXACT, LOWER, UPPER
from tdleaf.envs.chess.codec import unpack
from tdleaf.envs.game import sign

CONFIG = Config(nodes=200, td_lambda=0.7, varied_starts=0)


def played(config=CONFIG, seed=0):
    """The episodes of one game."""
    return self_play_of("chess", seed=seed).play(random_weights(), config, 1).episodes


def episodes_of(values, last_rows, finals, **columns):
    empty = {field.name: np.zeros(len(values)) for field in dataclasses.fields(Moves)}
    own = {"values": np.array(values), "last_rows": np.array(last_rows), "finals": np.array(finals), "tree": None}
    return Episodes(**empty | columns | own)


def by_traces(values, final, td_lambda):
    """Each value's total step, by an eligibility trace over one-hot gradients."""
    trace, steps = np.zeros(len(values)), np.zeros(len(values))
    for t, (value, following) in enumerate(zip(values, [*values[1:], final], strict=True)):
        trace *= td_lambda
        trace[t] += 1
        steps += (following - value) * trace
    return steps


def test_the_worked_example():
    episodes = episodes_of([0, 0.2, -0.1], [2], [1])
    assert rules.lambda_returns(episodes.values, episodes, 0.7) - episodes.values == pytest.approx([0.529, 0.47, 1.1])


GAME = st.tuples(st.lists(st.floats(-1, 1), min_size=1, max_size=20), st.sampled_from([-1, 0, 1]))


@given(st.lists(GAME, min_size=1, max_size=3), st.floats(0, 1))
def test_returns_equal_eligibility_traces_within_each_episode(games, td_lambda):
    values, finals = zip(*games, strict=True)
    episodes = episodes_of(np.concatenate(values), np.cumsum(list(map(len, values))) - 1, finals)
    steps = rules.lambda_returns(episodes.values, episodes, td_lambda) - episodes.values
    assert steps == pytest.approx(np.concatenate([by_traces(*game, td_lambda) for game in games]), abs=1e-9)


def test_td_leaf_trains_leaves_on_their_returns():
    episode = played()
    samples, kept = rules.td_leaf(episode, CONFIG.changed({"root_targets": False})), episode.leaf_is_static
    returns = episode.values + by_traces(episode.values, *episode.finals, 0.7)
    movers = np.array([1 if unpack(leaf).turn else -1 for leaf in samples.positions])
    assert (samples.positions == episode.leaves[kept]).all()
    assert samples.targets == pytest.approx(movers * returns[kept], abs=1e-5)
    assert len(rules.td_leaf(episode, CONFIG)) == kept.sum() + episode.root_is_quiet.sum()


def test_a_quiet_root_learns_its_search_mixed_with_its_return():
    episode = episodes_of(
        [0, 0.2, -0.1],
        last_rows=[2],
        finals=[1],
        roots=np.array([[10], [11], [12]]),
        leaves=np.array([[20], [21], [22]]),
        root_players=np.array([0, 1, 0]),
        leaf_players=np.array([1, 1, 0]),
        leaf_is_static=np.array([True, True, False]),
        root_is_quiet=np.array([False, True, True]),
    )
    samples = rules.td_leaf(episode, CONFIG)
    assert samples.positions.ravel().tolist() == [20, 21, 11, 12]
    assert samples.targets == pytest.approx([-0.529, -0.67, -(0.3 * 0.2 + 0.7 * 0.67), 0.3 * -0.1 + 0.7 * 1])


def test_td_trains_roots_on_the_returns_of_their_static_values():
    episode = played()
    samples, static = rules.td(episode, CONFIG), episode.static_values
    assert (samples.positions == episode.roots).all()
    assert sign(episode.root_players) * samples.targets == pytest.approx(
        static + by_traces(static, *episode.finals, 0.7), abs=1e-5
    )


def test_root_strap_trains_quiet_roots_on_their_searches():
    episode = played()
    samples, quiet = rules.root_strap(episode, CONFIG), episode.root_is_quiet
    assert not any(unpack(root).is_check() for root in samples.positions)
    assert samples.targets == pytest.approx((sign(episode.root_players) * episode.values)[quiet])


def test_tree_strap_trains_inner_nodes_on_true_bounds():
    """At full depth in tic-tac-toe, what a search says of a node can be held against the solved game."""
    from tdleaf.envs.game import feature_lists, load_game
    from tdleaf.ratings.health import solve

    game, self_play, config = (
        load_game("tictactoe"),
        self_play_of("tictactoe", material_weights("tictactoe")),
        Config(game="tictactoe", rule="tree_strap", depth=9),
    )
    truth = {feature_lists(game, [at]).tobytes(): sign(game.player(at)) * value for at, value in solve(game).items()}
    samples = rules.tree_strap(self_play.play_from(game.start(), config)[0].episodes, config)
    gaps = np.array([truth[position.tobytes()] for position in samples.positions]) - samples.targets
    assert set(samples.bounds) == {EXACT, LOWER, UPPER}
    assert (gaps[samples.bounds != UPPER] >= 0).all()
    assert (gaps[samples.bounds != LOWER] <= 0).all()


def test_chess_keeps_inner_nodes_only_for_tree_strap():
    episode = played(CONFIG.changed({"rule": "tree_strap"}))
    assert len(episode.tree) > len(episode)
    assert len(played().tree) == 0


def test_tree_strap_samples_a_long_game_from_end_to_end():
    config = CONFIG.changed({"rule": "tree_strap", "nodes": 20_000, "max_plies": 120})
    episode = played(config, seed=1)
    men = [np.bitwise_count(rows[:, 0].view(np.uint64)) for rows in (episode.tree.positions, episode.roots)]
    assert men[0].min() <= men[1].min() + 2 < men[1].max() - 8
