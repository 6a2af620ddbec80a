"""The stack of positions from the root, the rules that end a game, and the line that a search leaves behind."""

from tdleaf.engine import constants as c
from tdleaf.engine.exchange import victim
from tdleaf.engine.intrinsics import load_word, lowest_square, popcount, shift_right, wrapping_times
from tdleaf.engine.jit import entry_point, inline, kernel
from tdleaf.engine.movegen import is_pseudo_legal, list_legal_moves
from tdleaf.engine.moves import new_move, new_piece, origin, target
from tdleaf.engine.position import (
    PIECE_KEYS,
    SIDE_KEY,
    is_capture,
    lacks_mating_material,
    make_move,
    pack,
    pass_turn,
    unpack,
)
from tdleaf.engine.state import MAX_TREE_NODES, NO_PIECE_SQUARE, State, Words

_NO_RECENT_MOVES = NO_PIECE_SQUARE * 0x0001000100010001


@inline
def _open_frame(s: State, ply: int) -> None:
    frame = s.frames[ply]
    frame.fresh[c.WHITE], frame.fresh[c.BLACK] = False, False
    frame.score_begun = False
    s.keys[c.HISTORY_KEYS + ply] = frame.position.key


@inline
def descend(s: State, ply: int, move: int) -> None:
    """Makes frame `ply + 1` the position after `move`, which is legal or NO_MOVE for a pass."""
    parent, child = s.frames[ply], s.frames[ply + 1]
    child.position = parent.position
    p = child.position
    child.move = move
    if move == c.NO_MOVE:
        pass_turn(p)
        child.captured = c.EMPTY
        child.recent_moves = parent.recent_moves << 16 | NO_PIECE_SQUARE
        child.reversible_plies = 0
    else:
        child.moved = p.board[origin(move)]
        child.captured = new_piece(victim(p, move), p.side ^ 1) if is_capture(p, move) else c.EMPTY
        child.recent_moves = parent.recent_moves << 16 | 64 * child.moved + target(move)
        make_move(p, move)
        child.reversible_plies = min(p.halfmoves, parent.reversible_plies + 1, c.HISTORY_KEYS)
    _open_frame(s, ply + 1)


@entry_point
def set_root(s: State, words: Words) -> None:
    root = s.frames[0]
    unpack(words, root.position)
    root.move = c.NO_MOVE
    root.recent_moves = _NO_RECENT_MOVES
    root.reversible_plies = 0
    _open_frame(s, 0)


@entry_point
def advance_root(s: State, move: int) -> None:
    """Plays a move of the game, remembering as much of the past as can still repeat."""
    descend(s, 0, move)
    root, child = s.frames[0], s.frames[1]
    root.position = child.position
    root.move = move
    root.recent_moves = child.recent_moves
    root.reversible_plies = child.reversible_plies
    for index in range(c.HISTORY_KEYS - root.reversible_plies, c.HISTORY_KEYS):
        s.keys[index] = s.keys[index + 1]
    _open_frame(s, 0)


@inline
def _repeats(s: State, ply: int) -> bool:
    """A third occurrence, or a second within the search: what can be repeated once can be repeated again."""
    here, seen = c.HISTORY_KEYS + ply, False
    for back in range(4, s.frames[ply].reversible_plies + 1, 2):
        if s.keys[here - back] == s.keys[here]:
            if seen or back < ply:
                return True
            seen = True
    return False


@inline
def can_repeat(s: State, ply: int) -> bool:
    """Whether one move of the side to move brings back a position of this search, and so draws."""
    p = s.frames[ply].position
    for back in range(3, min(s.frames[ply].reversible_plies, ply - 1) + 1, 2):
        earlier = s.frames[ply - back].position
        moved = p.colours[p.side] ^ earlier.colours[p.side]
        if popcount(moved) == 2:
            start, end = lowest_square(moved & p.colours[p.side]), lowest_square(moved & ~p.colours[p.side])
            piece = p.board[start]
            if p.key ^ SIDE_KEY ^ PIECE_KEYS[piece, start] ^ PIECE_KEYS[piece, end] == earlier.key:
                if is_pseudo_legal(p, new_move(start, end, c.PLAIN)):
                    return True
    return False


@inline
def is_draw(s: State, ply: int) -> bool:
    """By repetition, material or fifty moves; checkmate outranks the last."""
    frame = s.frames[ply]
    if frame.position.halfmoves >= c.FIFTY_MOVES:
        return not frame.position.checkers or list_legal_moves(frame) > 0
    return lacks_mating_material(frame.position) or _repeats(s, ply)


@entry_point
def game_status(s: State) -> int:
    """How the game stands at the root. Leaves the legal moves in the root's list."""
    p = s.frames[0].position
    if list_legal_moves(s.frames[0]) == 0:
        return c.CHECKMATE if p.checkers else c.STALEMATE
    if lacks_mating_material(p):
        return c.INSUFFICIENT_MATERIAL
    if p.halfmoves >= c.FIFTY_MOVES:
        return c.FIFTY_MOVE_RULE
    return c.REPETITION if _repeats(s, 0) else c.ONGOING


@entry_point
def perft(s: State, ply: int, depth: int) -> int:
    """The number of legal lines `depth` plies long. Meaningless once the stop flag is set."""
    if depth == 0 or load_word(s.stop_address):
        return 1
    count = list_legal_moves(s.frames[ply])
    if depth == 1:
        return count
    leaves = 0
    for index in range(count):
        descend(s, ply, s.frames[ply].moves[index])
        leaves += perft(s, ply + 1, depth - 1)
    return leaves


@inline
def end_line(s: State, ply: int, static: bool) -> None:
    """The best line stops here: with the network's score if `static`, else in a mate or a draw."""
    s.frames[ply].pv_length, s.frames[ply].pv_static = 0, static


@kernel
def extend_line(s: State, ply: int, move: int) -> None:
    frame, child = s.frames[ply], s.frames[ply + 1]
    frame.pv[0] = move
    for index in range(child.pv_length):
        frame.pv[index + 1] = child.pv[index]
    frame.pv_length, frame.pv_static = child.pv_length + 1, child.pv_static


@kernel
def publish_root(s: State, score: int, beta: int, nodes: int) -> None:
    """Makes the root's line the result, so that an iteration that is cut short still counts."""
    root = s.frames[0]
    for index in range(root.pv_length):
        s.pv[index] = root.pv[index]
    s.pv_length = root.pv_length
    s.score = score
    s.is_lower_bound = score >= beta
    s.pv_static = root.pv_static and score < beta
    s.best_nodes = nodes


@kernel
def log_tree_node(s: State, ply: int, score: int, bound: int) -> None:
    """Reservoir sampling, so that a long game's nodes are kept from all its phases alike."""
    p, slot = s.frames[ply].position, s.tree_seen
    s.tree_seen += 1
    if slot >= MAX_TREE_NODES:
        slot = shift_right(wrapping_times(p.key, 2 * s.tree_seen + 1), 1) % s.tree_seen
    if slot < MAX_TREE_NODES:
        node = s.tree[slot]
        pack(p, node.position)
        node.score, node.bound = score, bound
