import chess
import numpy as np
import pytest
from support import random_weights, self_play_of

from tdleaf.agents import rules, schedule
from tdleaf.agents.game_kinds import kind_of
from tdleaf.agents.networks import initial_parameters, parameters_of
from tdleaf.config.settings import Config
from tdleaf.envs.chess.codec import unpack
from tdleaf.matches.players import bundled
from tdleaf.nn.weights import Weights

CONFIG = Config(nodes=200, varied_starts=0)


def played(config=CONFIG, positions=1, weights=None, rival=None):
    return self_play_of(config.game).play(weights or random_weights(), config, positions, rival)


def fresh_run(**settings):
    config = schedule.scheduled(schedule.for_new_run(Config(**settings)), 0)
    return config, parameters_of(config).weights(initial_parameters(config, 0))


def test_a_network_that_knows_nothing_searches_within_bounds():
    """Where all scores are equal, nothing cuts a search of captures short."""
    self_play = self_play_of("chess", Weights.linear_only("chess", np.zeros(768), 32))
    busy = chess.Board("q1q1k1q1/1q1q1q1q/q7/8/8/Q7/1Q1Q1Q1Q/Q1Q1K1Q1 w - - 0 1")
    self_play.play_from(busy, CONFIG.changed({"max_plies": 2}))
    assert self_play._engines[0]["nodes"] < 100_000


def test_some_shuffled_starts_may_castle():
    roots = played(CONFIG.changed({"varied_starts": 1, "max_plies": 2}), 200).episodes.roots
    assert any(board.chess960 and board.castling_rights for board in map(unpack, roots))


def test_against_a_rival_only_one_sides_moves_are_learned_from():
    games = played(rival=random_weights(seed=1))
    assert len(set(games.episodes.root_players)) == 1
    assert len(games.episodes) == games.positions == (len(games.plies) + 1) // 2


def test_a_game_has_at_most_max_plies():
    assert played(CONFIG.changed({"max_plies": 7})).positions == 7


def test_most_games_stop_once_decided_or_long_and_some_are_played_out():
    weights = bundled("reference").weights
    self_play = self_play_of("chess")
    episodes = [episode for _ in range(400) for episode in self_play.play(weights, CONFIG, 1).episodes]
    stopped = [each for each in episodes if len(each) < 120 and 0 < abs(each.final) < 0.99]
    assert all(np.abs(each.values[-4:]).min() > np.tanh(299 / 400) for each in stopped)
    assert len(stopped) > 100
    assert sum(len(each) == 120 for each in episodes) > 10
    assert 5 < sum(len(each) > 120 for each in episodes) < 400 / 8


def test_a_batch_has_whole_games_up_to_the_positions_that_were_asked_for():
    lengths = played(positions=500).lengths
    assert sum(lengths[:-1]) < 500 <= sum(lengths)


def test_without_adjudication_a_game_ends_only_by_the_rules_or_at_the_limit():
    games = played(CONFIG.changed({"adjudicate": False, "nodes": 50}), 3000, bundled("reference").weights)
    assert all(episode.final in (-1, 0, 1) or len(episode) == 200 for episode in games.episodes)


@pytest.mark.parametrize("game", ["chess", "connect4"])
def test_epsilon_explores_and_no_return_reaches_across_a_random_move(game):
    config, weights = fresh_run(game=game, epsilon=0.25)
    games = played(config, 1000, weights)
    episodes, is_random = games.episodes, games.plies["is_random"] != 0
    assert 0.15 < is_random.mean() < 0.28  # a random move may be the best one, and then counts as that
    returns = rules.lambda_returns(episodes.values, episodes, 1)
    assert returns[is_random] == pytest.approx(episodes.values[is_random])
    before_random = np.flatnonzero(is_random[1:] & ~np.isin(np.arange(len(is_random) - 1), episodes.last_rows))
    assert returns[before_random] == pytest.approx(episodes.values[before_random + 1], abs=1e-6)
    assert not played(config.changed({"epsilon": 0}), 300, weights).plies["is_random"].any()


@pytest.mark.parametrize(
    "settings",
    [{"epsilon": 0.1, "varied_starts": 0.5}, {"rule": "tree_strap"}, {"game": "connect4", "epsilon": 0.1}],
    ids=str,
)
def test_a_game_follows_from_its_seed_and_its_number_whatever_was_played_before(settings):
    config, weights = fresh_run(**settings)
    games, transcripts = (
        self_play_of(config.game, seed=5).play(weights, config, 600),
        kind_of(config.game).transcripts(config),
    )
    again = self_play_of(config.game, seed=5)
    for index in reversed(range(len(games))):
        again.next_game = index
        assert transcripts.are_the_same(games[index], again.play(weights, config, 1))
    assert not transcripts.are_the_same(games[0], self_play_of(config.game, seed=6).play(weights, config, 1))
