import chess
import pytest
from support import random_boards, random_weights

from tdleaf.engine.networks import patterns as p
from tdleaf.envs.chess.codec import pack_all
from tdleaf.report.anatomy import NAMES

WEIGHTS = random_weights(1)
PIECES = (chess.KNIGHT, chess.BISHOP, chess.ROOK, chess.QUEEN)


def counts(board):
    """White's, then Black's."""
    movers_first = WEIGHTS.chess_inputs(pack_all([board]))[0, :, 32:]
    return movers_first if board.turn == chess.WHITE else movers_first[::-1]


def test_colours_and_wings_are_treated_alike():
    for board in random_boards(80):
        board.castling_rights, board.ep_square = 0, None
        assert (counts(board) == counts(board.mirror())[::-1]).all()
        assert (counts(board) == counts(board.transform(chess.flip_horizontal))).all()


class Oracle:
    """White's counts, a square at a time, as docs/patterns.md defines them."""

    def __init__(self, board):
        self.board, self.counts = board, [0] * len(NAMES)
        self.pawns, self.enemy_pawns = (set(board.pieces(chess.PAWN, colour)) for colour in chess.COLORS)
        self.king, self.enemy_king = board.king(True), board.king(False)
        self.count_pieces(), self.count_passers(), self.count_pawns(), self.count_king()

    def attacked(self, square, colour, kinds=chess.PIECE_TYPES):
        return any(self.board.piece_type_at(at) in kinds for at in self.board.attackers(colour, square))

    def room(self, square, colour):
        own = self.board.pieces(chess.PAWN, colour) | self.board.pieces(chess.KING, colour)
        return [to for to in self.board.attacks(square) if to not in own and not self.attacked(to, not colour, [1])]

    def zone_moves(self, colour, kinds):
        ring = set(self.board.attacks(self.board.king(not colour)))
        zone = ring | {at + (-8 if colour else 8) for at in ring}
        return sum(
            to in zone for kind in kinds for at in self.board.pieces(kind, colour) for to in self.room(at, colour)
        )

    def count_pieces(self):
        board, counts = self.board, self.counts
        for offset, kind in enumerate(PIECES):
            lesser = [[1], [1], [1, 2, 3], [1, 2, 3, 4]][offset]
            counts[p.KING_ZONE + offset] = self.zone_moves(True, [kind])
            for square in board.pieces(kind, True):
                moves = self.room(square, True)
                counts[p.MOBILITY + offset] += len(moves)
                counts[p.CRAMPED + offset] += max(3 - len(moves), 0)
                counts[p.ENEMY_HALF + offset] += sum(to >= 32 for to in moves)
                counts[p.ATTACKED_BY_LESSER + offset] += self.attacked(square, False, lesser)
                counts[p.HANGING_PIECES] += self.attacked(square, False) and not self.attacked(square, True)
        centre = [at for at in range(24, 40) if 2 <= at % 8 <= 5]
        counts[p.CENTRE] = sum(self.attacked(at, True, range(1, 6)) for at in centre)
        for square in board.pieces(chess.KNIGHT, True) | board.pieces(chess.BISHOP, True):
            can_be_chased = any(abs(at % 8 - square % 8) == 1 and at // 8 > square // 8 for at in self.enemy_pawns)
            is_forward = square >= 32 or square in centre
            counts[p.OUTPOST] += is_forward and not can_be_chased and self.attacked(square, True, [1])
            counts[p.BEHIND_PAWN] += square + 8 in self.pawns | self.enemy_pawns
        for square in board.pieces(chess.ROOK, True):
            counts[p.ROOK_OPEN_FILE] += all(at % 8 != square % 8 for at in self.pawns | self.enemy_pawns)
            counts[p.ROOK_HALF_OPEN_FILE] += all(at % 8 != square % 8 for at in self.pawns)
        heavy = board.pieces(chess.ROOK, True) | board.pieces(chess.QUEEN, True)
        counts[p.ROOK_BATTERY] = sum(self.attacked(at, True, [chess.ROOK]) for at in heavy)
        shades = {sum(divmod(at, 8)) % 2 for at in board.pieces(chess.BISHOP, True)}
        counts[p.BISHOP_PAIR] = len(shades) == 2
        counts[p.BISHOP_PAWNS] = sum(sum(divmod(at, 8)) % 2 in shades for at in self.pawns)

    def is_abreast(self, square):
        return any(abs(at - square) == 1 and at // 8 == square // 8 for at in self.pawns)

    def count_passers(self):
        counts = self.counts
        for square in self.pawns:
            ahead = [at for at in self.pawns | self.enemy_pawns if at // 8 > square // 8]
            if any(abs(at % 8 - square % 8) <= (at in self.enemy_pawns) for at in ahead):
                continue
            urgency, stop = max(square // 8 - 2, 0), square + 8
            is_free = self.board.piece_at(stop) is None
            counts[p.PASSED + square // 8 - 1] += 1
            counts[p.PASSER_UNBLOCKED] += urgency * is_free
            counts[p.PASSER_SAFE] += urgency * (is_free and not self.attacked(stop, False))
            counts[p.PASSER_OWN_KING] += urgency * (3 - min(chess.square_distance(self.king, stop), 5))
            counts[p.PASSER_ENEMY_KING] += urgency * (3 - min(chess.square_distance(self.enemy_king, stop), 5))
            counts[p.PASSER_SUPPORTED] += urgency * (self.attacked(square, True, [1]) or self.is_abreast(square))

    def count_pawns(self):
        board, counts, threatened = self.board, self.counts, set()
        counts[p.NO_PAWNS] = not self.pawns
        for square in self.pawns:
            stop, neighbours = square + 8, [at for at in self.pawns if abs(at % 8 - square % 8) == 1]
            is_backward = self.attacked(stop, False, [1]) and all(at // 8 > square // 8 for at in neighbours)
            is_supported, is_open = (
                self.attacked(square, True, [1]),
                all(at % 8 != square % 8 for at in self.enemy_pawns),
            )
            counts[p.DOUBLED] += any(at % 8 == square % 8 and at < square for at in self.pawns)
            counts[p.ISOLATED] += not neighbours
            counts[p.BACKWARD] += is_backward
            counts[p.SUPPORTED] += is_supported
            counts[p.ABREAST] += self.is_abreast(square)
            counts[p.CONNECTED_ADVANCED] += square >= 32 and (is_supported or self.is_abreast(square))
            counts[p.WEAK_ON_OPEN_FILE] += is_open and (is_backward or not neighbours)
            counts[p.HANGING_PAWNS] += self.attacked(square, False) and not self.attacked(square, True)
            if board.piece_at(stop) is None and not self.attacked(stop, False, [1]):
                counts[p.PAWN_PUSHES] += 1
                if self.attacked(stop, True):
                    threatened |= {at for at in range(64) if at // 8 == stop // 8 + 1 and abs(at % 8 - stop % 8) == 1}
        counts[p.PUSH_THREATS] = sum(board.color_at(at) is False and at not in self.enemy_pawns for at in threatened)

    def from_king(self, kind):
        board = self.board.copy()
        board.set_piece_at(self.king, chess.Piece(kind, True))
        return board.attacks(self.king)

    def count_king(self):
        board, counts, (rank, file) = self.board, self.counts, divmod(self.king, 8)
        for offset, kind in enumerate(PIECES):
            checks = [at for at in self.from_king(kind) if self.attacked(at, False, [kind])]
            safe = [at for at in checks if not self.attacked(at, True) and board.color_at(at) is not False]
            counts[p.SAFE_CHECK + offset] = bool(safe)
        if not board.pieces(chess.QUEEN, False):
            return
        files = [each for each in range(8) if abs(each - file) <= 1]
        counts[p.SHIELD] = sum(at % 8 in files and -1 <= at // 8 - rank <= 2 for at in self.pawns)
        counts[p.KING_OPEN_FILES] = sum(all(at % 8 != each or at // 8 < rank for at in self.pawns) for each in files)
        counts[p.KING_EXPOSURE] = sum(board.color_at(at) is not True for at in self.from_king(chess.QUEEN))
        weak = [at for at in board.attacks(self.king) if not self.attacked(at, True, range(1, 6))]
        counts[p.KING_WEAK_SQUARES] = sum(self.attacked(at, False, range(1, 6)) for at in weak)
        counts[p.KING_PRESSURE] = min(self.zone_moves(False, PIECES), 14) ** 2 // 8
        counts[p.PAWN_STORM] = sum(at % 8 in files and 1 <= at // 8 - rank <= 3 for at in self.enemy_pawns)


def test_counts_agree_with_a_look_at_each_square():
    seen, by_example = set(), {p.PASSER_UNSTOPPABLE, p.BARE_KING_EDGE, p.BARE_KING_NEARNESS}
    for board in random_boards(400):
        found, expected = counts(board)[0], Oracle(board).counts
        for pattern in set(range(len(NAMES))) - by_example:
            assert found[pattern] == expected[pattern], (NAMES[pattern], board.fen())
        seen |= set(found.nonzero()[0])
    assert len(seen | by_example) == len(NAMES) == 64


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
