"""Checks of positions and games that another machine has sent. No other kernel may see them before these do."""

from tdleaf.engine import constants as c
from tdleaf.engine.bitboards import LAST_RANKS, back_rank, bit
from tdleaf.engine.games import describe_search, waiting_side_is_in_check
from tdleaf.engine.intrinsics import popcount
from tdleaf.engine.jit import entry_point, inline
from tdleaf.engine.movegen import is_legal, is_pseudo_legal, list_legal_moves
from tdleaf.engine.moves import en_passant_victim, new_piece
from tdleaf.engine.networks.dispatch import evaluate
from tdleaf.engine.position import packed_piece, unpack
from tdleaf.engine.stack import advance_root, descend, game_status, is_draw
from tdleaf.engine.state import RECORDED_PV, Plies, Ply, Position, State, WordRows, Words

_MOVE_CODES = (c.CASTLING + 1) << c.FLAG_SHIFT


@inline
def _can_be_unpacked(words: Words) -> bool:
    if popcount(words[0]) > c.MAX_PIECES or words[3] >> (c.CASTLING_SHIFT + 16) != 0:
        return False
    white_kings = black_kings = 0
    for index in range(popcount(words[0])):
        piece = packed_piece(words, index)
        if piece >= c.EMPTY:
            return False
        white_kings += piece == new_piece(c.KING, c.WHITE)
        black_kings += piece == new_piece(c.KING, c.BLACK)
    return white_kings == 1 and black_kings == 1


@inline
def _is_possible_army(p: Position, colour: int) -> bool:
    """It has at most 16 pieces, and castling rights only for rooks on the rank of their king."""
    own, rights = p.colours[colour], p.castling & back_rank(colour)
    king_is_home = p.kinds[c.KING] & own & back_rank(colour) != 0
    may_castle = king_is_home and rights & ~(p.kinds[c.ROOK] & own) == 0
    return popcount(own) <= c.MAX_PIECES // 2 and (rights == 0 or may_castle)


@inline
def _is_possible_en_passant(p: Position) -> bool:
    if p.en_passant == c.NO_SQUARE:
        return True
    has_victim = p.kinds[c.PAWN] & p.colours[p.side ^ 1] & bit(en_passant_victim(p.en_passant)) != 0
    return has_victim and p.en_passant >> 3 == (5 if p.side == c.WHITE else 2) and p.board[p.en_passant] == c.EMPTY


@entry_point
def are_legal_positions(s: State, packed: WordRows) -> bool:
    p = s.frames[0].position
    for row in range(len(packed)):
        if not _can_be_unpacked(packed[row]):
            return False
        unpack(packed[row], p)
        if not (_is_possible_army(p, c.WHITE) and _is_possible_army(p, c.BLACK) and _is_possible_en_passant(p)):
            return False
        if p.kinds[c.PAWN] & LAST_RANKS or waiting_side_is_in_check(s):
            return False
    return True


@inline
def _follow_line(s: State, ply: Ply) -> bool:
    """Makes the record's line the principal variation. False if the line is empty or has an illegal move."""
    s.pv_length = 0
    while s.pv_length < RECORDED_PV and ply.pv[s.pv_length] != c.NO_MOVE:
        move, p = ply.pv[s.pv_length], s.frames[s.pv_length].position
        if not (0 < move < _MOVE_CODES and is_pseudo_legal(p, move) and is_legal(p, move)):
            return False
        descend(s, s.pv_length, move)
        s.pv[s.pv_length] = move
        s.pv_length += 1
    return s.pv_length > 0


@inline
def _leaf_score(s: State) -> int:
    """For the side to move at the leaf."""
    leaf = s.frames[s.pv_length]
    if not s.pv_static:
        if list_legal_moves(leaf) == 0:
            return s.pv_length - c.MATE if leaf.position.checkers else 0
        if is_draw(s, s.pv_length):
            return 0
    return evaluate(s, s.pv_length)


@entry_point
def replay_game(s: State, plies: Plies) -> bool:
    """Plays the records' lines from the root, and fills in all else from `pv` and `leaf_static`. False if illegal."""
    for index in range(len(plies)):
        if game_status(s) != c.ONGOING or not _follow_line(s, plies[index]):
            return False
        s.pv_static = plies[index].leaf_static
        s.score = -_leaf_score(s) if s.pv_length & 1 else _leaf_score(s)
        describe_search(s, plies[index])
        advance_root(s, s.pv[0])
    return True
