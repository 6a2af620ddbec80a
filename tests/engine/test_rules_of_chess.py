import chess
import pytest
from support import random_game, random_weights

from tdleaf.engine import constants as c
from tdleaf.engine.facade import Engine, new_table
from tdleaf.envs.chess.codec import decode_move, encode_move, pack, unpack
from tdleaf.envs.chess.game import ending

# Published counts, for positions full of castling, pins, promotions and en passant.
PERFT = [
    (chess.STARTING_FEN, 5, 4_865_609),
    ("r3k2r/p1ppqpb1/bn2pnp1/3PN3/1p2P3/2N2Q1p/PPPBBPPP/R3K2R w KQkq - 0 1", 4, 4_085_603),
    ("8/2p5/3p4/KP5r/1R3p1k/8/4P1P1/8 w - - 0 1", 5, 674_624),
    ("r3k2r/Pppp1ppp/1b3nbN/nP6/BBP1P3/q4N2/Pp1P2PP/R2Q1RK1 w kq - 0 1", 4, 422_333),
    ("rnbq1k1r/pp1Pbppp/2p5/8/2B5/8/PPP1NnPP/RNBQK2R w KQ - 1 8", 4, 2_103_487),
    ("R6R/3Q4/1Q4Q1/4Q3/2Q4Q/Q4Q2/pp1Q4/kBNN1KB1 w - - 0 1", 1, 218),
]
STATUS = {
    None: c.ONGOING,
    "checkmate": c.CHECKMATE,
    "stalemate": c.STALEMATE,
    "repetition": c.REPETITION,
    "fifty moves": c.FIFTY_MOVE_RULE,
    "insufficient material": c.INSUFFICIENT_MATERIAL,
}


@pytest.fixture(scope="module")
def engine():
    return Engine(random_weights(), new_table(1))


@pytest.mark.parametrize(("fen", "depth", "leaves"), PERFT)
def test_perft(engine, fen, depth, leaves):
    engine.set_position(pack(chess.Board(fen)))
    assert engine.perft(depth) == leaves


def test_random_games_agree_with_python_chess(engine):
    endings = set()
    for seed, fen in enumerate([row[0] for row in PERFT[:5]] * 6 + ["7k/8/8/p7/P7/8/8/K7 w - - 0 1"] * 4):
        engine.set_position(pack(before := chess.Board(fen)))
        for board in random_game(seed, 400, fen):
            if board.move_stack:
                engine.push(encode_move(before, board.peek()))
                before.push(board.peek())
            assert sorted(str(decode_move(move)) for move in engine.legal_moves()) == sorted(
                map(str, board.legal_moves)
            )
            assert engine.status() == STATUS[ending(board)], board.fen()
            if ending(board):
                endings.add(ending(board))
                break
    assert endings >= {"checkmate", "repetition", "fifty moves", "insufficient material"}


def test_packing_keeps_a_position():
    for board in random_game(1, fen=PERFT[1][0]):
        assert unpack(pack(board)).fen().split()[:5] == board.fen().split()[:5]
