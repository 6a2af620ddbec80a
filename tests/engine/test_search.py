import functools

import chess
import pytest
from support import random_boards, random_weights

from tdleaf.agents.networks import material_weights
from tdleaf.engine import constants as c
from tdleaf.engine.facade import Engine
from tdleaf.engine.memory import new_table
from tdleaf.engine.search_params import PLAY, TRAINING, SearchParams
from tdleaf.envs.chess.codec import pack, unpack
from tdleaf.envs.chess.game import Chess
from tdleaf.matches.bench import bench
from tdleaf.nn.architecture import value_of
from tdleaf.search.analysis import Analysis
from tdleaf.search.chess_search import ChessSearcher
from tdleaf.search.plain_search import PlainSearcher
from tdleaf.search.searcher import Limit

WEIGHTS = random_weights()


@functools.cache
def scorer():
    return Engine(WEIGHTS, new_table(1), PLAY)


def static_score(packed):
    scorer().set_position(packed)
    return scorer().evaluate()


@pytest.mark.parametrize("nodes", [50, 3000])
def test_the_score_is_the_networks_value_of_the_leaf(nodes):
    """One table serves whole games, as in training."""
    engine, checked = Engine(WEIGHTS, new_table(1), TRAINING), 0
    engine.set_limits(soft_nodes=nodes)
    for board in random_boards(16):
        engine.set_position(pack(board))
        for ply in engine.play(engine, 80):
            if ply["leaf_static"]:
                assert ply["score"] == static_score(ply["leaf"]) * (1 if ply["leaf_side"] == ply["side"] else -1)
                checked += 1
            else:
                assert ply["score"] == 0 or (abs(ply["score"]) > c.MATE_BOUND and unpack(ply["leaf"]).is_checkmate())
    assert checked > 200


@pytest.mark.parametrize("depth", [2, 3, 4])
def test_a_shallow_search_sees_that_an_attacked_queen_can_move(depth):
    """Else every threat looks like a win, and self-play learns from noise."""
    board = chess.Board("rnb1kbnr/ppp1pppp/8/8/q7/8/PPP1PPPP/RNBQKBNR w KQkq - 0 1")
    assert ChessSearcher(material_weights("chess")).search(board, Limit(depth=depth)).centipawns == 0


def quiet_score(board, alpha=-c.INFINITE, beta=c.INFINITE):
    if board.is_checkmate():
        return -c.MATE
    best = -c.MATE if board.is_check() else static_score(pack(board))
    for move in board.legal_moves:
        if best < beta and (board.is_check() or board.is_capture(move)):
            best = max(best, -quiet_score(Chess().play(board, move), -beta, -max(alpha, best)))
    return best


@pytest.mark.parametrize(
    "fen",
    [
        "4k3/1pp2pp1/2n5/8/8/5N2/1PP2PP1/4K3 w - - 0 1",
        "6k1/5ppp/8/3b4/8/1P6/P4PPP/4B1K1 b - - 0 1",
        "8/5pk1/4n1p1/8/3P4/2B3P1/5PK1/8 w - - 0 1",
    ],
)
def test_without_pruning_it_is_plain_alpha_beta(fen):
    oracle = PlainSearcher(Chess(), lambda boards: [value_of(quiet_score(board)) for board in boards])
    searcher = ChessSearcher(WEIGHTS, params=SearchParams(selective=0, exact_leaf=1))
    expected = oracle.search(chess.Board(fen), Limit(depth=3))
    assert searcher.search(chess.Board(fen), Limit(depth=3)).value == pytest.approx(expected.value)


@pytest.mark.parametrize(
    ("fen", "mate"),
    [
        ("k7/8/1K6/8/8/8/8/7R w - - 99 80", 1),  # on the last move that the fifty-move rule allows
        ("k7/8/2K5/8/8/8/8/7R w - - 0 1", 2),
        ("k7/2K5/8/8/8/8/8/7R b - - 0 1", -1),
        ("5r1k/6pp/7N/3Q4/8/8/8/6K1 w - - 0 1", 2),
    ],
)
def test_mates(fen, mate):
    result, board = ChessSearcher(WEIGHTS).search(chess.Board(fen), Limit(depth=12)), chess.Board(fen)
    for move in result.pv:
        board.push_uci(move.uci())
    assert (result.mate, board.is_checkmate()) == (mate, True)


@pytest.mark.parametrize(
    "fen",
    [
        "7k/6p1/8/8/8/1q6/rr6/4Q2K w - - 99 90",  # the fifty-move rule
        "7k/8/8/8/8/8/8/KB6 w - - 0 1",
    ],
)
def test_draws_score_zero(fen):
    assert ChessSearcher(WEIGHTS).search(chess.Board(fen), Limit(depth=8)).centipawns == 0


def test_a_lost_side_takes_a_repetition():
    board = chess.Board("6k1/8/8/8/8/q7/8/6K1 b - - 0 1")
    for move in ["Qb3", "Kh1", "Qa3", "Kg1", "Qb3", "Kh1", "Qa3"]:
        board.push_san(move)
    result = ChessSearcher(WEIGHTS).search(board, Limit(depth=6))
    assert (board.san(result.move), result.centipawns) == ("Kg1", 0)


def test_several_lines_on_several_threads_are_legal_and_sorted():
    for board in random_boards(6):
        lines = ChessSearcher(WEIGHTS, threads=2).analyse(board, Limit(depth=6), Analysis(lines=3))
        assert len({result.move for result in lines}) == min(3, board.legal_moves.count())
        assert [result.centipawns for result in lines] == sorted((each.centipawns for each in lines), reverse=True)
        assert all(board.variation_san(result.pv) for result in lines)


def test_the_first_iteration_finishes_however_soon_it_is_stopped():
    board, analysis = chess.Board("4k3/8/2p5/3p4/8/8/8/3QK3 w - - 0 1"), Analysis()
    analysis.stop()
    (result,) = ChessSearcher(WEIGHTS).analyse(board, Limit(nodes=1), analysis)
    assert result.depth >= 1
    assert board.san(result.move) != "Qxd5"


def test_a_line_that_is_cut_off_while_it_fails_high_is_marked():
    last_lines = []
    for board in random_boards(30):
        for nodes in (700, 1500, 4000):
            seen = []
            ChessSearcher(WEIGHTS, new_table(1)).analyse(board, Limit(nodes=nodes), Analysis(on_iteration=seen.extend))
            assert not any(each.is_lower_bound for each in seen[:-1])
            last_lines.append(seen[-1])
    assert 0 < sum(each.is_lower_bound for each in last_lines) < len(last_lines) / 2


def test_margins_follow_the_networks_pawn():
    halved = PLAY.for_pawn(100)
    assert (halved.razor_margin, halved.reduction_base) == (PLAY.razor_margin // 2, PLAY.reduction_base)


def test_the_signature():
    """A change to the search changes this count, and brings a match result with it."""
    assert bench(WEIGHTS, depth=7)[0] == 261_648


def test_the_signature_of_training():
    """Training has margins of its own. A change to them changes this count, and brings a `compare` with it."""
    searcher = ChessSearcher(WEIGHTS, params=TRAINING)
    assert sum(searcher.search(board, Limit(depth=7)).nodes for board in random_boards(20)) == 142_776
