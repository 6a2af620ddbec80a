"""Move generation. Moves are pseudo-legal, and `is_legal` is asked only of those about to be searched."""

from tdleaf.engine import constants as c
from tdleaf.engine.bitboards import (
    FILE_A,
    FILE_H,
    KING_ATTACKS,
    KNIGHT_ATTACKS,
    LAST_RANKS,
    PAWN_ATTACKS,
    QUEEN_RAYS,
    RANK_3,
    RANK_6,
    bishop_attacks,
    bit,
    rook_attacks,
    span,
    without_lowest,
)
from tdleaf.engine.intrinsics import lowest_square, shift_right
from tdleaf.engine.jit import inline, kernel
from tdleaf.engine.moves import flag, is_promotion, kind_of, new_move, origin, target
from tdleaf.engine.position import (
    castled_king,
    castled_rook,
    en_passant_is_safe,
    enemy_attackers,
    king_square,
    occupancy,
)
from tdleaf.engine.state import Frame, Position


@inline
def _add(frame: Frame, move: int) -> None:
    frame.moves[frame.count] = move
    frame.count += 1


@inline
def _forward(squares: int, side: int) -> int:
    return squares << 8 if side == c.WHITE else shift_right(squares, 8)


@inline
def moves_of_piece(kind: int, square: int, occupied: int) -> int:
    if kind == c.KNIGHT:
        return KNIGHT_ATTACKS[square & 63]
    if kind == c.KING:
        return KING_ATTACKS[square & 63]
    reach = bishop_attacks(square, occupied) if kind != c.ROOK else 0
    return reach | rook_attacks(square, occupied) if kind != c.BISHOP else reach


@inline
def _add_moves_of_kind(frame: Frame, kind: int, allowed: int) -> None:
    p = frame.position
    pieces, count = p.kinds[kind] & p.colours[p.side], frame.count
    while pieces:
        start = lowest_square(pieces)
        ends = moves_of_piece(kind, start, occupancy(p)) & allowed
        while ends:
            frame.moves[count] = new_move(start, lowest_square(ends), c.PLAIN)
            count += 1
            ends = without_lowest(ends)
        pieces = without_lowest(pieces)
    frame.count = count


@inline
def _add_piece_moves(frame: Frame, allowed: int) -> None:
    _add_moves_of_kind(frame, c.KNIGHT, allowed)
    _add_moves_of_kind(frame, c.BISHOP, allowed)
    _add_moves_of_kind(frame, c.ROOK, allowed)
    _add_moves_of_kind(frame, c.QUEEN, allowed)
    _add_moves_of_kind(frame, c.KING, allowed)


@inline
def _add_pawn_moves(frame: Frame, ends: int, step: int) -> None:
    while ends:
        end = lowest_square(ends)
        if bit(end) & LAST_RANKS:
            for kind in range(c.QUEEN, c.PAWN, -1):
                _add(frame, new_move(end - step, end, kind))
        else:
            _add(frame, new_move(end - step, end, c.PLAIN))
        ends = without_lowest(ends)


@kernel
def _can_castle(p: Position, rook: int) -> bool:
    """Whether castling with the piece on the square `rook` is legal."""
    if not p.castling & p.colours[p.side] & bit(rook) or p.checkers:
        return False
    king = king_square(p, p.side)
    others = occupancy(p) ^ bit(king) ^ bit(rook)
    path = span(king, castled_king(king, rook))
    if others & (path | span(rook, castled_rook(king, rook))):
        return False
    while path:
        if enemy_attackers(p, lowest_square(path), others):
            return False
        path = without_lowest(path)
    return True


@inline
def add_noisy_moves(frame: Frame) -> None:
    """Appends captures and promotions to the frame's list."""
    p = frame.position
    pawns, enemies = p.kinds[c.PAWN] & p.colours[p.side], p.colours[p.side ^ 1]
    step, ahead = 8 - 16 * p.side, _forward(pawns, p.side)
    _add_pawn_moves(frame, shift_right(ahead & ~FILE_A, 1) & enemies, step - 1)
    _add_pawn_moves(frame, (ahead & ~FILE_H) << 1 & enemies, step + 1)
    _add_pawn_moves(frame, ahead & LAST_RANKS & ~occupancy(p), step)
    takers = PAWN_ATTACKS[p.side ^ 1, p.en_passant] & pawns if p.en_passant != c.NO_SQUARE else 0
    while takers:
        _add(frame, new_move(lowest_square(takers), p.en_passant, c.EN_PASSANT))
        takers = without_lowest(takers)
    _add_piece_moves(frame, enemies)


@inline
def _double_steps(p: Position, single_steps: int) -> int:
    return _forward(single_steps & (RANK_3 if p.side == c.WHITE else RANK_6), p.side) & ~occupancy(p)


@inline
def add_pawn_pushes_and_castling(frame: Frame) -> None:
    """The quiet moves that are not a piece's plain ones."""
    p = frame.position
    step = 8 - 16 * p.side
    single_steps = _forward(p.kinds[c.PAWN] & p.colours[p.side], p.side) & ~occupancy(p) & ~LAST_RANKS
    _add_pawn_moves(frame, single_steps, step)
    _add_pawn_moves(frame, _double_steps(p, single_steps), 2 * step)
    rooks = p.castling & p.colours[p.side]
    while rooks:
        if _can_castle(p, lowest_square(rooks)):
            _add(frame, new_move(king_square(p, p.side), lowest_square(rooks), c.CASTLING))
        rooks = without_lowest(rooks)


@kernel
def is_pseudo_legal(p: Position, move: int) -> bool:
    """Whether the generators would give `move`, which may stem from another position."""
    start, end = origin(move), target(move)
    if flag(move) == c.CASTLING:
        return start == king_square(p, p.side) and _can_castle(p, end)
    if not bit(start) & p.colours[p.side] or bit(end) & p.colours[p.side]:
        return False
    kind = kind_of(p.board[start])
    if kind != c.PAWN:
        return flag(move) == c.PLAIN and moves_of_piece(kind, start, occupancy(p)) & bit(end) != 0
    if flag(move) == c.EN_PASSANT:
        return end == p.en_passant and PAWN_ATTACKS[p.side, start] & bit(end) != 0
    single_step = _forward(bit(start), p.side) & ~occupancy(p)
    reach = single_step | _double_steps(p, single_step) | PAWN_ATTACKS[p.side, start] & p.colours[p.side ^ 1]
    return reach & bit(end) != 0 and is_promotion(move) == (bit(end) & LAST_RANKS != 0)


@inline
def is_legal(p: Position, move: int) -> bool:
    """Whether a pseudo-legal move leaves its king safe."""
    start, end, king = origin(move), target(move), king_square(p, p.side)
    if flag(move) == c.EN_PASSANT:
        return en_passant_is_safe(p, start, end)
    if flag(move) == c.CASTLING:
        return True
    if start != king and not p.checkers and not QUEEN_RAYS[king] & bit(start):
        return True
    return enemy_attackers(p, end if start == king else king, occupancy(p) ^ bit(start) | bit(end)) & ~bit(end) == 0


@kernel
def list_legal_moves(frame: Frame) -> int:
    """Fills the frame's list with the legal moves, and counts them."""
    frame.count = 0
    add_noisy_moves(frame)
    add_pawn_pushes_and_castling(frame)
    _add_piece_moves(frame, ~occupancy(frame.position))
    candidates, frame.count = frame.count, 0
    for index in range(candidates):
        if is_legal(frame.position, frame.moves[index]):
            _add(frame, frame.moves[index])
    return frame.count
