"""Whole games in compiled code, for self-play and for matches."""

from tdleaf.engine import constants as c
from tdleaf.engine.intrinsics import shift_right, wrapping_minus, wrapping_times
from tdleaf.engine.jit import entry_point, inline
from tdleaf.engine.networks.dispatch import evaluate
from tdleaf.engine.position import enemy_attackers, is_noisy, king_square, occupancy, pack, pass_turn
from tdleaf.engine.search import begin_search, deepen
from tdleaf.engine.stack import advance_root, descend, game_status
from tdleaf.engine.state import RECORDED_PV, Plies, Ply, State, Words

_DECISIVE_PLIES = 4
_RANDOM_MULTIPLIER = 6364136223846793005  # a full-period multiplier for a 64-bit congruential generator


@entry_point
def describe_search(s: State, ply: Ply) -> None:
    """Writes down the last search. The leaf is evaluated move by move, and left in frame `pv_length`."""
    root = s.frames[0].position
    for index in range(s.pv_length):
        descend(s, index, s.pv[index])
    for index in range(RECORDED_PV):
        ply.pv[index] = s.pv[index] if index < s.pv_length else c.NO_MOVE
    leaf = s.frames[s.pv_length].position
    pack(root, ply.root)
    pack(leaf, ply.leaf)
    ply.move = s.pv[0]
    ply.score = s.score
    ply.static = evaluate(s, 0)
    ply.depth = s.depth
    ply.side = root.side
    ply.leaf_side = leaf.side
    ply.leaf_static = s.pv_static and s.pv_length <= RECORDED_PV
    ply.root_quiet = not root.checkers and not is_noisy(root, s.pv[0])


@inline
def waiting_side_is_in_check(s: State) -> bool:
    s.frames[1].position = s.frames[0].position
    p = s.frames[1].position
    pass_turn(p)
    return enemy_attackers(p, king_square(p, p.side), occupancy(p)) != 0


@entry_point
def wander(s: State, plies: int, seed: int, reached: Words) -> bool:
    """Plays random moves from the root. False if the root is illegal or the game has ended."""
    if waiting_side_is_in_check(s):
        return False
    for _ in range(plies):
        if game_status(s) != c.ONGOING:
            return False
        seed = wrapping_minus(wrapping_times(seed, _RANDOM_MULTIPLIER), 1)
        advance_root(s, s.frames[0].moves[shift_right(seed, 33) % s.frames[0].count])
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
