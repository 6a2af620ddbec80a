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
    without_lowest,
)
from tdleaf.engine.intrinsics import lowest_square, shift_right
from tdleaf.engine.jit import inline, kernel
from tdleaf.engine.moves import flag, is_promotion, kind_of, new_move, origin, target
from tdleaf.engine.position import en_passant_is_safe, enemy_attackers, king_square, occupancy
from tdleaf.engine.state import Frame, Position

_SHORT_GAP, _LONG_GAP = 0b01100000, 0b00001110  # the squares between king and rook on the first rank


@inline
def _add(frame: Frame, move: int) -> None:
    frame.moves[frame.count] = move
    frame.count += 1


@inline
def _forward(squares: int, side: int) -> int:
    return squares << 8 if side == c.WHITE else shift_right(squares, 8)


@inline
def _piece_attacks(kind: int, square: int, occupied: int) -> int:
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
        ends = _piece_attacks(kind, start, occupancy(p)) & allowed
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
def _can_castle(p: Position, short: bool) -> bool:
    """All but the safety of the king's last square, which `is_legal` checks as for any king move."""
    right = (c.WHITE_SHORT if short else c.WHITE_LONG) << 2 * p.side
    gap = (_SHORT_GAP if short else _LONG_GAP) << 56 * p.side
    if not p.castling & right or p.checkers or occupancy(p) & gap:
        return False
    return enemy_attackers(p, king_square(p, p.side) + (1 if short else -1), occupancy(p)) == 0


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
def add_quiet_moves(frame: Frame) -> None:
    p = frame.position
    free, step = ~occupancy(p), 8 - 16 * p.side
    single_steps = _forward(p.kinds[c.PAWN] & p.colours[p.side], p.side) & free & ~LAST_RANKS
    _add_pawn_moves(frame, single_steps, step)
    _add_pawn_moves(frame, _double_steps(p, single_steps), 2 * step)
    _add_piece_moves(frame, free)
    if p.castling:
        king = king_square(p, p.side)
        if _can_castle(p, True):
            _add(frame, new_move(king, king + 2, c.CASTLING))
        if _can_castle(p, False):
            _add(frame, new_move(king, king - 2, c.CASTLING))


@kernel
def is_pseudo_legal(p: Position, move: int) -> bool:
    """Whether the generators would give `move`, which may stem from another position."""
    start, end = origin(move), target(move)
    if not bit(start) & p.colours[p.side] or bit(end) & p.colours[p.side]:
        return False
    kind = kind_of(p.board[start])
    if flag(move) == c.CASTLING:
        return kind == c.KING and abs(end - start) == 2 and _can_castle(p, end > start)
    if kind != c.PAWN:
        return flag(move) == c.PLAIN and _piece_attacks(kind, start, occupancy(p)) & bit(end) != 0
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
    if start != king and not p.checkers and not QUEEN_RAYS[king] & bit(start):
        return True
    return enemy_attackers(p, end if start == king else king, occupancy(p) ^ bit(start) | bit(end)) & ~bit(end) == 0


@kernel
def list_legal_moves(frame: Frame) -> int:
    """Fills the frame's list with the legal moves, and counts them."""
    frame.count = 0
    add_noisy_moves(frame)
    add_quiet_moves(frame)
    candidates, frame.count = frame.count, 0
    for index in range(candidates):
        if is_legal(frame.position, frame.moves[index]):
            _add(frame, frame.moves[index])
    return frame.count
