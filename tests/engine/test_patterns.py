import chess
import pytest
from support import random_boards

from tdleaf.engine import patterns as p
from tdleaf.envs.chess.game import Chess


def counts(board):
    """White's, then Black's."""
    return Chess().compiled_features([board])[0, :: 1 if board.turn else -1, 32:]


def test_colours_and_wings_are_treated_alike():
    for board in random_boards(80):
        board.castling_rights, board.ep_square = 0, None
        assert (counts(board) == counts(board.mirror())[::-1]).all()
        assert (counts(board) == counts(board.transform(chess.flip_horizontal))).all()


def test_counts_agree_with_a_look_at_each_square():
    for board in random_boards(80):
        own, pawns, enemy_pawns = counts(board)[0], board.pieces(chess.PAWN, True), board.pieces(chess.PAWN, False)
        for offset, kind in enumerate((chess.KNIGHT, chess.BISHOP, chess.ROOK, chess.QUEEN)):
            reached = [to for square in board.pieces(kind, True) for to in board.attacks(square)]
            free = [
                to
                for to in reached
                if to not in pawns and to != board.king(True) and not board.attackers(False, to) & enemy_pawns
            ]
            assert (own[p.MOBILITY + offset], own[p.ENEMY_HALF + offset]) == (len(free), sum(to >= 32 for to in free))
        passed = [
            at // 8
            for at in pawns
            if not any(
                abs(at % 8 - other % 8) <= (other in enemy_pawns) and other // 8 > at // 8
                for other in pawns | enemy_pawns
            )
        ]
        assert own[p.PASSED : p.PASSED + 6].tolist() == [passed.count(rank) for rank in range(1, 7)]
        assert own[p.ISOLATED] == sum(all(abs(at % 8 - other % 8) != 1 for other in pawns) for at in pawns)
        loose = [at for at in pawns if board.is_attacked_by(False, at) and not board.is_attacked_by(True, at)]
        assert own[p.HANGING_PAWNS] == len(loose)


@pytest.mark.parametrize(
    ("fen", "expected"),
    [
        ("8/8/8/P3k3/8/8/8/7K w", {p.PASSER_UNSTOPPABLE: 1, p.PASSER_SAFE: 2}),
        ("8/8/8/P3k3/8/8/8/7K b", {p.PASSER_UNSTOPPABLE: 0}),
        (
            "4k3/1p6/8/3N4/2P5/2P5/8/RR2K3 w",
            {p.DOUBLED: 1, p.OUTPOST: 1, p.ROOK_OPEN_FILE: 1, p.ROOK_HALF_OPEN_FILE: 2},
        ),
        ("3qk3/8/8/8/8/6P1/5P2/6K1 w", {p.SHIELD: 2, p.KING_OPEN_FILES: 1, p.SAFE_CHECK + 3: 1, p.SUPPORTED: 1}),
        ("8/8/8/8/8/1k6/7r/K7 w", {p.BARE_KING_EDGE: 6, p.BARE_KING_NEARNESS: 5, p.NO_PAWNS: 1}),
    ],
)
def test_whites_counts(fen, expected):
    assert {pattern: counts(chess.Board(fen))[0, pattern] for pattern in expected} == expected
