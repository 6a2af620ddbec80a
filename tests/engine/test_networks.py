import chess
import numpy as np
import pytest
from support import ARCHITECTURES, random_boards, random_game, random_weights

from tdleaf.engine import stack
from tdleaf.engine.facade import Engine
from tdleaf.engine.memory import new_table
from tdleaf.engine.networks import dispatch
from tdleaf.engine.search_params import PLAY
from tdleaf.envs.chess.codec import encode_move, pack, pack_all
from tdleaf.envs.chess.game import Chess
from tdleaf.nn.architecture import CENTIPAWNS_PER_LOGIT
from tdleaf.search.chess_search import ChessSearcher
from tdleaf.search.searcher import Limit

BUSY = "r3k2r/Pppp1ppp/1b3nbN/nP6/BBP1P3/q4N2/Pp1P2PP/R3K2R w KQkq - 0 1"


@pytest.mark.parametrize("architecture", ARCHITECTURES)
@pytest.mark.parametrize("hidden", [5, 96])
def test_incremental_updates_equal_a_refresh(hidden, architecture):
    """`describe_search` makes a line's moves without evaluating, so the leaf catches up over all of them."""
    walker, fresh = (Engine(random_weights(hidden, architecture=architecture), new_table(1), PLAY) for _ in range(2))
    for seed in range(60):
        walker.set_position(pack(before := chess.Board(BUSY.replace("nP6/BBP1", "nP6/B1P1"))))
        moves = []
        for board in random_game(seed, 2 + seed, before.fen()):
            if board.move_stack:
                moves.append(encode_move(before, board.peek()))
                before.push(board.peek())
        walker.resume_from(1, 0, moves)
        walker.describe_search()
        fresh.set_position(pack(before))
        assert dispatch.evaluate(walker._state, len(moves)) == fresh.evaluate()


@pytest.mark.parametrize("architecture", ARCHITECTURES)
@pytest.mark.parametrize(("hidden", "buckets"), [(1, 1), (48, 4), (256, 8)])
def test_compiled_values_agree_with_numpy(hidden, buckets, architecture):
    weights, boards = random_weights(hidden, buckets, 0, architecture), random_boards(60)
    engine, compiled = Engine(weights, new_table(1), PLAY), []
    for board in boards:
        engine.set_position(pack(board))
        compiled.append(engine.evaluate())
    exact = weights.logits(weights.chess_inputs(pack_all(boards))) * CENTIPAWNS_PER_LOGIT
    assert exact.std() > 100
    assert np.sqrt(np.mean((compiled - exact) ** 2)) < 3


def test_threads_share_one_copy_of_the_network():
    searcher = ChessSearcher(random_weights(architecture="nnue"), threads=3)
    assert len({int(each._state["rows_address"]) for each in (searcher.engine, *searcher._helpers)}) == 1


def test_compiled_features_are_those_of_the_game():
    boards = random_boards(40)
    compiled = random_weights().chess_inputs(pack_all(boards))
    for rows, board in zip(compiled, boards, strict=True):
        for row, player in zip(rows, (0, 1) if board.turn else (1, 0), strict=True):
            assert sorted(row[:32][row[:32] >= 0]) == sorted(Chess().features(board, player))


def test_attack_states_say_who_bears_on_each_piece():
    boards = random_boards(40)
    inputs = random_weights(architecture="attack-states").chess_inputs(pack_all(boards))
    for rows, board in zip(inputs, boards, strict=True):
        features = Chess().features(board, int(not board.turn))
        expected = [
            (feature, board.is_attacked_by(board.turn, square), board.is_attacked_by(not board.turn, square))
            for feature, square in zip(features, board.piece_map(), strict=True)
        ]
        states = rows[0, 32:64][rows[0, 32:64] >= 0]
        assert sorted((state % 768, state // 768 & 1, state // 768 >> 1) for state in states) == sorted(expected)


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_a_position_and_its_mirror_have_one_value(architecture):
    searcher = ChessSearcher(random_weights(architecture=architecture))
    for board in random_boards(20):
        scores = set()
        for each in (board, board.mirror()):
            searcher.engine.set_position(pack(each))
            scores.add(searcher.engine.evaluate())
        assert len(scores) == 1


def test_each_kernel_has_one_signature():
    ChessSearcher(random_weights()).search(chess.Board(), Limit(depth=3))
    assert [len(kernel.signatures) for kernel in (stack.perft, stack.advance_root, dispatch.evaluate)] == [1, 1, 1]
