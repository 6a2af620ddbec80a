import dataclasses

import chess
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import random_weights, self_play_of

from tdleaf.agents import rules
from tdleaf.agents.episode import Episode, decode_episodes, encode_episodes
from tdleaf.agents.networks import material_weights
from tdleaf.config.settings import Config
from tdleaf.engine.constants import EXACT, LOWER, UPPER
from tdleaf.envs.chess.codec import pack, unpack
from tdleaf.envs.game import sign
from tdleaf.matches.players import bundled
from tdleaf.nn.weights import Weights

CONFIG = Config(nodes=200, td_lambda=0.7, varied_starts=0)


def played(config=CONFIG, seed=0, rival=None):
    networks = [random_weights(), *([rival] if rival else [])]
    return self_play_of("chess", *networks, seed=seed).play(networks[0], config, 1)[0]


def by_traces(values, final, td_lambda):
    """Each value's total step, by an eligibility trace over one-hot gradients."""
    trace, steps = np.zeros(len(values)), np.zeros(len(values))
    for t, (value, following) in enumerate(zip(values, [*values[1:], final], strict=True)):
        trace *= td_lambda
        trace[t] += 1
        steps += (following - value) * trace
    return steps


def test_the_worked_example():
    values = np.array([0, 0.2, -0.1])
    assert rules.lambda_returns(values, 1, 0.7) - values == pytest.approx([0.529, 0.47, 1.1])


@given(st.lists(st.floats(-1, 1), min_size=1, max_size=40), st.sampled_from([-1, 0, 1]), st.floats(0, 1))
def test_returns_equal_eligibility_traces(values, final, td_lambda):
    returns = rules.lambda_returns(np.array(values), final, td_lambda)
    assert returns - values == pytest.approx(by_traces(values, final, td_lambda), abs=1e-9)


def test_td_leaf_trains_leaves_on_their_returns():
    episode = played()
    samples, kept = rules.td_leaf(episode, CONFIG.changed({"root_targets": False})), episode.leaf_is_static
    returns = episode.values + by_traces(episode.values, episode.final, 0.7)
    movers = np.array([1 if unpack(leaf).turn else -1 for leaf in samples.positions])
    assert (samples.positions == episode.leaves[kept]).all()
    assert samples.targets == pytest.approx(movers * returns[kept], abs=1e-5)
    assert len(rules.td_leaf(episode, CONFIG)) == kept.sum() + episode.root_is_quiet.sum()


def test_a_quiet_root_learns_its_search_mixed_with_its_return():
    episode = Episode(
        roots=np.array([[10], [11], [12]]),
        leaves=np.array([[20], [21], [22]]),
        root_players=np.array([0, 1, 0]),
        leaf_players=np.array([1, 1, 0]),
        values=np.array([0, 0.2, -0.1]),
        static_values=np.zeros(3),
        leaf_is_static=np.array([True, True, False]),
        root_is_quiet=np.array([False, True, True]),
        final=1,
        tree=None,
    )
    samples = rules.td_leaf(episode, CONFIG)
    assert samples.positions.ravel().tolist() == [20, 21, 11, 12]
    assert samples.targets == pytest.approx([-0.529, -0.67, -(0.3 * 0.2 + 0.7 * 0.67), 0.3 * -0.1 + 0.7 * 1])


def test_td_trains_roots_on_the_returns_of_their_static_values():
    episode = played()
    samples, static = rules.td(episode, CONFIG), episode.static_values
    assert (samples.positions == episode.roots).all()
    assert sign(episode.root_players) * samples.targets == pytest.approx(
        static + by_traces(static, episode.final, 0.7), abs=1e-5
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
    samples = rules.tree_strap(self_play.play_from(game.start(), config)[0], config)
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


def test_a_network_that_knows_nothing_searches_within_bounds():
    """Where all scores are equal, nothing cuts a search of captures short."""
    self_play = self_play_of("chess", Weights.linear_only("chess", np.zeros(768), 32))
    busy = chess.Board("q1q1k1q1/1q1q1q1q/q7/8/8/Q7/1Q1Q1Q1Q/Q1Q1K1Q1 w - - 0 1")
    self_play.play_plies(pack(busy), CONFIG.changed({"max_plies": 2}))
    assert self_play._engines[0]["nodes"] < 100_000


def test_some_shuffled_starts_may_castle():
    self_play = self_play_of("chess", random_weights())
    starts = [unpack(self_play.random_start(CONFIG.changed({"varied_starts": 1}))) for _ in range(100)]
    assert any(board.chess960 and board.castling_rights for board in starts)


def test_against_a_rival_only_one_sides_moves_are_kept():
    assert len(set(played(rival=random_weights(seed=1)).root_players)) == 1


def test_an_episode_has_at_most_max_plies():
    assert len(played(CONFIG.changed({"max_plies": 7}))) == 7


def test_most_games_stop_once_decided_or_long_and_some_are_played_out():
    weights = bundled("reference").weights
    self_play = self_play_of("chess", weights)
    episodes = [self_play.play(weights, CONFIG, 1)[0] for _ in range(400)]
    stopped = [each for each in episodes if len(each) < 120 and 0 < abs(each.final) < 0.99]
    assert all(np.abs(each.values[-4:]).min() > np.tanh(299 / 400) for each in stopped)
    assert len(stopped) > 100
    assert sum(len(each) == 120 for each in episodes) > 10
    assert 5 < sum(len(each) > 120 for each in episodes) < 400 / 8


def test_episodes_cross_the_wire_whole():
    episodes = [played(CONFIG.changed({"rule": rule}), seed) for seed, rule in enumerate(["td", "tree_strap", "td"])]
    decoded, *stamp = decode_episodes(encode_episodes(episodes, 12, 34))
    assert stamp == [12, 34]
    np.testing.assert_equal(
        [dataclasses.astuple(each) for each in decoded],
        [dataclasses.astuple(dataclasses.replace(each, plies=None)) for each in episodes],
    )


def test_a_batch_has_whole_games_up_to_the_positions_that_were_asked_for():
    weights = random_weights()
    lengths = [len(episode) for episode in self_play_of("chess", weights).play(weights, CONFIG, 500)]
    assert sum(lengths[:-1]) < 500 <= sum(lengths)


def test_without_adjudication_a_game_ends_only_by_the_rules_or_at_the_limit():
    weights, config = bundled("reference").weights, CONFIG.changed({"adjudicate": False, "nodes": 50})
    episodes = self_play_of("chess", weights).play(weights, config, 3000)
    assert all(episode.final in (-1, 0, 1) or len(episode) == 200 for episode in episodes)
