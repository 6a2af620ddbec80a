import random

import chess
import pytest
from support import random_game, random_weights

from tdleaf.engine import constants as c
from tdleaf.engine.facade import Engine
from tdleaf.engine.memory import new_table
from tdleaf.engine.search_params import PLAY
from tdleaf.envs.chess.codec import decode_move, encode_move, pack, parse_fen, unpack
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
    return Engine(random_weights(), new_table(1), PLAY)


@pytest.mark.parametrize(("fen", "depth", "count"), PERFT)
def test_perft(engine, fen, depth, count):
    engine.set_position(pack(chess.Board(fen)))
    assert engine.perft(depth) == count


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


def leaves(board, depth):
    if depth == 1:
        return board.legal_moves.count()
    total = 0
    for move in board.legal_moves:
        board.push(move)
        total += leaves(board, depth - 1)
        board.pop()
    return total


def double_chess960(seed):
    """Only kings, rooks and pawns are left on most, so that castling comes soon."""
    generator = random.Random(seed)
    white, black = (chess.Board.from_chess960_pos(generator.randrange(960)).board_fen().split("/") for _ in range(2))
    board = chess.Board("/".join(black[:4] + white[4:]) + " w KQkq - 0 1", chess960=True)
    for square in chess.SquareSet(board.occupied & ~board.kings & ~board.rooks):
        if generator.random() < 0.7:
            board.remove_piece_at(square)
    return board if board.is_valid() else double_chess960(seed + 1000)


def test_chess960_agrees_with_python_chess(engine):
    castlings = 0
    for seed in range(80):
        engine.set_position(pack(before := double_chess960(seed)))
        assert engine.perft(2 + (seed < 10)) == leaves(before, 2 + (seed < 10)), before.fen()
        for board in random_game(seed, 24, before.shredder_fen(), chess960=True):
            if board.move_stack:
                castlings += before.is_castling(board.peek())
                engine.push(encode_move(before, board.peek()))
                before.push(board.peek())
            assert {decode_move(move, True) for move in engine.legal_moves()} == set(board.legal_moves), board.fen()
            assert unpack(pack(board)).castling_rights == board.clean_castling_rights()
    assert castlings > 15


@pytest.mark.parametrize("rights", ["KQkq", "GBgb"])
def test_castling_rights_as_sides_or_as_files(rights):
    board = parse_fen(f"nrbkqbrn/pppppppp/8/8/8/8/PPPPPPPP/NRBKQBRN w {rights} - 0 1")
    assert (board.chess960, board.shredder_fen().split()[2]) == (True, "GBgb")


def test_packing_keeps_a_position():
    for board in random_game(1, fen=PERFT[1][0]):
        assert unpack(pack(board)).fen().split()[:5] == board.fen().split()[:5]
