import dataclasses

import chess
import pytest
from support import random_boards

from tdleaf.agents.networks import material_weights
from tdleaf.envs.chess.game import Chess
from tdleaf.matches.games import play_game
from tdleaf.matches.players import bundled
from tdleaf.search.levels import LevelSearcher
from tdleaf.search.score_scale import ScoreScale, pawn_centipawns
from tdleaf.search.searcher import Limit


def test_a_pawn_is_measured_on_the_networks_own_scale():
    plain = material_weights("chess")
    doubled = dataclasses.replace(plain, tensors=plain.tensors | {"linear": 2 * plain.tensors["linear"]})
    assert [pawn_centipawns(each) for each in (plain, doubled)] == [100, 200]
    shown = [ScoreScale(pawn, chess.Board()).normalised(3 * pawn) for pawn in (100, 200)]
    assert shown[0] == shown[1]


def test_plus_100_is_an_even_chance_to_win():
    for board in random_boards(10):
        scale = ScoreScale(200, board)
        score = next(score for score in range(2000) if scale.normalised(score) >= 100)
        assert scale.chances(score)[0] == pytest.approx(500, abs=10)
        assert scale.chances(-score) == scale.chances(score)[::-1]
        assert all(min(scale.chances(each)) >= 0 and sum(scale.chances(each)) == 1000 for each in range(-3000, 3000, 7))


def levels_game(white, black, seed):
    searchers = [LevelSearcher(bundled("default").searcher(1), level, seed + level) for level in (white, black)]
    return play_game(Chess(), chess.Board(), searchers, [Limit(nodes=20_000)] * 2)


@pytest.mark.parametrize(("lower", "higher"), [(0, 5), (5, 10), (10, 16)])
def test_a_higher_level_wins_and_games_differ(lower, higher):
    games = [levels_game(lower, higher, 100 * seed) for seed in range(5)]
    assert sum(game.result for game in games) <= -3
    assert len({tuple(game.moves[:8]) for game in games}) == 5


def test_the_lowest_level_still_has_a_point_to_its_moves():
    board = chess.Board("rnb1kbnr/pppp1ppp/8/4p3/4P2q/5N2/PPPP1PPP/RNBQKB1R w KQkq - 0 3")
    searcher = LevelSearcher(bundled("default").searcher(1), 0, seed=0)
    assert sum(board.san(searcher.search(board, Limit(depth=9)).move) == "Nxh4" for _ in range(20)) >= 15
