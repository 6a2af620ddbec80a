"""Whole games in compiled code, for self-play and for matches."""

from tdleaf.engine import constants as c
from tdleaf.engine.exchange import exchange_gains
from tdleaf.engine.intrinsics import shift_right, wrapping_minus, wrapping_times
from tdleaf.engine.jit import entry_point, inline
from tdleaf.engine.movegen import list_legal_moves
from tdleaf.engine.networks.dispatch import evaluate
from tdleaf.engine.position import enemy_attackers, is_noisy, king_square, occupancy, pack, pass_turn
from tdleaf.engine.quiescence import quiesce
from tdleaf.engine.search import begin_search, deepen
from tdleaf.engine.stack import advance_root, descend, game_status, set_root
from tdleaf.engine.state import RECORDED_PV, Plies, Ply, State, WordRows, Words

_DECISIVE_PLIES = 4
_RANDOM_MULTIPLIER = 6364136223846793005  # a full-period multiplier for a 64-bit congruential generator


@inline
def describe_line(s: State, ply: Ply, length: int) -> None:
    """Writes down the root, and the leaf of a line that has been made on the stack."""
    root, leaf = s.frames[0].position, s.frames[length].position
    pack(root, ply.root)
    pack(leaf, ply.leaf)
    ply.side = root.side
    ply.leaf_side = leaf.side
    ply.root_quiet = not root.checkers and not is_noisy(root, ply.pv[0])


@entry_point
def describe_search(s: State, ply: Ply) -> None:
    """Writes down the last search. The leaf is left in frame `pv_length`."""
    for index in range(s.pv_length):
        descend(s, index, s.pv[index])
    for index in range(RECORDED_PV):
        ply.pv[index] = s.pv[index] if index < s.pv_length else c.NO_MOVE
    describe_line(s, ply, s.pv_length)
    ply.move = s.pv[0]
    ply.score = s.score
    ply.static = evaluate(s, 0)
    ply.depth = s.depth
    ply.leaf_static = s.pv_static and s.pv_length <= RECORDED_PV


@inline
def _random_number(s: State) -> int:
    """From 0 up to CERTAIN."""
    s.random_state = wrapping_minus(wrapping_times(s.random_state, _RANDOM_MULTIPLIER), 1)
    return shift_right(s.random_state, 33)


@inline
def _random_move(s: State) -> int:
    return s.frames[0].moves[_random_number(s) % list_legal_moves(s.frames[0])]


@inline
def waiting_side_is_in_check(s: State) -> bool:
    s.frames[1].position = s.frames[0].position
    p = s.frames[1].position
    pass_turn(p)
    return enemy_attackers(p, king_square(p, p.side), occupancy(p)) != 0


@entry_point
def wander(s: State, plies: int, reached: Words) -> bool:
    """Plays random moves from the root. False if the root is illegal or the game has ended."""
    if waiting_side_is_in_check(s):
        return False
    for _ in range(plies):
        if game_status(s) != c.ONGOING:
            return False
        advance_root(s, _random_move(s))
    pack(s.frames[0].position, reached)
    return game_status(s) == c.ONGOING


@entry_point
def play_game(white: State, black: State, shared: bool, decisive_score: int, plies: Plies) -> int:
    """Plays on from the root that both states hold, writing into `plies`, and returns the number of moves.

    `shared` says that the two are one state. The game stops early when `plies` is full, or when both sides
    have seen the same one ahead by `decisive_score` for a few moves.
    """
    streak = 0  # positive while White is ahead
    for count in range(len(plies)):
        if game_status(white) != c.ONGOING or abs(streak) >= _DECISIVE_PLIES:
            return count
        white_moves = white.frames[0].position.side == c.WHITE
        mover = white if white_moves else black
        begin_search(mover)
        deepen(mover, mover.game_depth)
        describe_search(mover, plies[count])
        if _random_number(mover) < mover.random_move_chance:
            plies[count].move = _random_move(mover)
        lead = mover.score if white_moves else -mover.score
        if lead >= decisive_score:
            streak = max(streak, 0) + 1
        elif lead <= -decisive_score:
            streak = min(streak, 0) - 1
        else:
            streak = 0
        advance_root(white, plies[count].move)
        if not shared:
            advance_root(black, plies[count].move)
    return len(plies)


@entry_point
def score_positions(s: State, packed: WordRows, scores: Words) -> None:
    for row in range(len(packed)):
        set_root(s, packed[row])
        scores[row] = evaluate(s, 0)


@entry_point
def walk_from(s: State, starts: WordRows, steps: int, reached: WordRows, scores: Words) -> int:
    """Finds quiet positions near the starts, with the network's scores, and returns their number.

    A step is a random move, seldom one that loses material, and then the captures that the search would make.
    """
    count, s.last_ply, s.careful, s.stopped = 0, c.MAX_PLY, True, False
    for row in range(len(starts)):
        set_root(s, starts[row])
        for _ in range(steps):
            if game_status(s) != c.ONGOING:
                break
            root = s.frames[0]
            move = root.moves[_random_number(s) % root.count]
            if not exchange_gains(root.position, move, 0):
                move = root.moves[_random_number(s) % root.count]
            advance_root(s, move)
            score = quiesce(s, 0, -c.INFINITE, c.INFINITE, True)
            if not root.pv_static:
                break
            for index in range(root.pv_length):
                advance_root(s, root.pv[index])
            pack(root.position, reached[count])
            scores[count] = -score if root.pv_length % 2 else score
            count += 1
    return count
