import chess
import numba
import pytest
from support import random_boards, random_weights

from tdleaf.engine.exchange import PIECE_VALUES, exchange_gains
from tdleaf.engine.facade import Engine
from tdleaf.engine.memory import new_table
from tdleaf.engine.search_params import PLAY
from tdleaf.envs.chess.codec import encode_move, pack


@numba.njit
def gains_at_root(state, move, threshold):
    return exchange_gains(state.frames[0].position, move, threshold)


def worth(board, square):
    kind = board.piece_type_at(square)
    return 0 if kind is None else 10_000 if kind == chess.KING else int(PIECE_VALUES[kind - 1])


def exchanged(board, start, square):
    """By playing the captures out, the cheapest piece first. Pins are not seen."""
    gain, after, colour = worth(board, square), board.copy(stack=False), board.color_at(start)
    after.set_piece_at(square, after.remove_piece_at(start))
    replies = sorted(after.attackers(not colour, square), key=after.piece_type_at)
    return gain - max(exchanged(after, replies[0], square), 0) if replies else gain


@pytest.fixture(scope="module")
def is_worth():
    engine = Engine(random_weights(1), new_table(0), PLAY)

    def is_worth(board, move, value):
        engine.set_position(pack(board))
        return [gains_at_root(engine._state, encode_move(board, move), value + more) for more in (0, 1)] == [1, 0]

    return is_worth


@pytest.mark.parametrize(
    ("fen", "move", "value"),
    [
        ("4k3/8/2p5/3p4/8/8/8/3QK3 w", "Qxd5", 100 - 950),
        ("3rk3/8/8/3p4/8/8/3R4/3RK3 w", "Rxd5", 100),  # the second rook looks through the first
        ("8/8/4k3/3p4/8/8/3R4/3RK3 w", "Rxd5", 100),  # a king cannot take what is guarded
        ("4k3/8/2p5/8/8/2N5/8/4K3 w", "Nd5", -320),
    ],
)
def test_worked_examples(is_worth, fen, move, value):
    board = chess.Board(fen)
    assert is_worth(board, board.parse_san(move), value)


def test_it_agrees_with_playing_the_captures_out(is_worth):
    for board in random_boards(150):
        for move in board.legal_moves:
            if not (move.promotion or board.is_castling(move) or board.is_en_passant(move)):
                assert is_worth(board, move, exchanged(board, move.from_square, move.to_square)), (board.fen(), move)
