"""With the bundled network."""

import chess
import pytest

from tdleaf.matches.players import bundled
from tdleaf.search.searcher import Limit


@pytest.fixture(scope="module")
def searcher():
    return bundled("default").searcher()


@pytest.mark.parametrize(
    "fen",
    [
        "8/8/8/4k3/8/8/8/KNN5 w",
        "7k/8/8/7P/8/8/4B3/6K1 w",  # the wrong bishop
        "8/8/3rk3/8/8/3BK3/3R4/8 w",
        "8/8/3rk3/8/8/4K3/2RN4/8 w",
        "8/8/3bk3/8/8/4K3/2R5/8 w",
        "8/8/3nk3/8/8/4K3/2R5/8 w",
        "k7/8/8/P7/8/8/8/1K6 w",
        "8/8/4k3/8/4P3/4K3/8/8 b",
        "8/8/4k3/8/4p3/8/4K3/1B6 b",
    ],
)
def test_a_dead_draw_scores_within_a_pawn_of_zero(searcher, fen):
    for board in (chess.Board(fen), chess.Board(fen).mirror()):
        searcher.new_game(0)
        assert abs(searcher.search(board, Limit(nodes=200_000)).centipawns) < min(searcher.pawn, 100)


@pytest.mark.parametrize(
    "fen",
    [
        "8/8/8/4k3/8/8/8/KQ6 w",
        "8/8/8/4k3/8/8/8/KR6 w",
        "kr6/8/8/8/3K4/8/8/8 b",
        "8/8/8/4k3/8/8/8/KBB5 w",
        "8/8/8/4k3/8/8/8/KBN5 w",
        "knb5/8/8/8/8/8/8/7K b",
        "4k3/8/4K3/4P3/8/8/8/8 w",
        "8/8/3k4/8/8/3K4/3P3P/8 w",
        "6k1/5pp1/8/8/8/8/P4PP1/6K1 w",
    ],
)
def test_the_basic_wins_are_won(searcher, fen):
    board = chess.Board(fen)
    searcher.new_game(0)
    while not board.is_game_over() and board.halfmove_clock < 100:
        board.push(searcher.search(board, Limit(nodes=100_000)).move)
    assert board.is_checkmate()
    assert board.turn != chess.Board(fen).turn
