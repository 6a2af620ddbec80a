"""Checks of positions and games that another machine has sent. No other kernel may see them before these do."""

from tdleaf.engine import constants as c
from tdleaf.engine.bitboards import LAST_RANKS, back_rank, bit
from tdleaf.engine.games import describe_line, waiting_side_is_in_check
from tdleaf.engine.intrinsics import popcount
from tdleaf.engine.jit import entry_point, inline
from tdleaf.engine.movegen import is_legal, is_pseudo_legal
from tdleaf.engine.moves import en_passant_victim, new_piece
from tdleaf.engine.position import packed_piece, unpack
from tdleaf.engine.stack import advance_root, descend, game_status, set_root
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
def _is_legal_code(p: Position, move: int) -> bool:
    return 0 < move < _MOVE_CODES and is_pseudo_legal(p, move) and is_legal(p, move)


@inline
def _follow_line(s: State, ply: Ply) -> bool:
    """Fills in the record's root and leaf. False if its line is empty or has an illegal move."""
    length = 0
    while length < RECORDED_PV and ply.pv[length] != c.NO_MOVE:
        if not _is_legal_code(s.frames[length].position, ply.pv[length]):
            return False
        descend(s, length, ply.pv[length])
        length += 1
    describe_line(s, ply, length)
    return length > 0


@entry_point
def follow_games(s: State, starts: WordRows, lengths: Words, plies: Plies, statuses: Words) -> bool:
    """Makes each record's line and move, and notes how each game stands at its end. False if a move is illegal."""
    row = 0
    for game in range(len(starts)):
        set_root(s, starts[game])
        for _ in range(lengths[game]):
            ply = plies[row]
            if not (_follow_line(s, ply) and _is_legal_code(s.frames[0].position, ply.move)):
                return False
            advance_root(s, ply.move)
            row += 1
        statuses[game] = game_status(s)
    return True
