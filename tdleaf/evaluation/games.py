"""One game between two searchers."""

import re
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import chess

from tdleaf.engine import constants as c
from tdleaf.envs.chess.codec import decode_move, pack_with_past
from tdleaf.envs.game import Game, sign
from tdleaf.errors import InputError
from tdleaf.search.chess_search import ChessSearcher
from tdleaf.search.outside_engine import Fault
from tdleaf.search.searcher import Clock, Limit, Searcher

_MAX_PLIES = 12_000  # more than the fifty-move rule allows


@dataclass(frozen=True)
class TimeControl:
    """`seconds` for the game, or for every `moves` moves, and `increment` seconds more after each move."""

    seconds: float
    increment: float = 0
    moves: int | None = None

    @classmethod
    def parse(cls, text: str) -> "TimeControl":
        number = r"(\d{1,7}(?:\.\d*)?|\.\d+)"
        found = re.fullmatch(rf"(?:([1-9]\d{{0,3}})/)?{number}(?:\+{number})?", text.replace(" ", ""))
        if not found or float(found[2]) == 0:
            raise InputError(f"--tc takes seconds and an increment, such as 10+0.1 or 40/60; not {text!r}.")
        return cls(float(found[2]), float(found[3] or 0), int(found[1]) if found[1] else None)

    def __str__(self) -> str:
        return f"{self.moves}/" * bool(self.moves) + f"{self.seconds:g}" + f"+{self.increment:g}" * bool(self.increment)


@dataclass(frozen=True)
class Outcome:
    """`result` is for player 0. A `fault` is the `offender`'s, and has ended the game."""

    result: float
    moves: Sequence[Any]
    fault: str | None = None
    offender: int = 0


def play_game(
    game: Game, start: Any, searchers: Sequence[Searcher], pace: Limit | TimeControl, decisive: int = c.INFINITE
) -> Outcome:
    """`searchers[0]` is player 0. Compiled games end early once a side is `decisive` centipawns ahead."""
    white, black = searchers
    if isinstance(white, ChessSearcher) and isinstance(black, ChessSearcher):
        if isinstance(pace, Limit) and pace.movetime_ms is None:
            return _compiled_game(start, white, black, pace, decisive)
    state, made = start, [0, 0]
    moves: list[Any] = []
    left = [pace.seconds if isinstance(pace, TimeControl) else 0.0] * 2
    while (result := game.result(state)) is None:
        mover, started = game.player(state), time.monotonic()
        try:
            move = searchers[mover].search(state, _limit(pace, left[mover], left[1 - mover], made[mover])).move
        except Fault as fault:
            return Outcome(-sign(mover), moves, fault.kind, mover)
        if isinstance(pace, TimeControl):
            left[mover] -= time.monotonic() - started
            if left[mover] < 0:
                harmless = isinstance(state, chess.Board) and state.has_insufficient_material(not state.turn)
                return Outcome(0 if harmless else -sign(mover), moves, "time", mover)
            made[mover] += 1
            left[mover] += pace.increment + (pace.seconds if pace.moves and made[mover] % pace.moves == 0 else 0)
        moves.append(move)
        state = game.play(state, move)
    return Outcome(result, moves)


def _limit(pace: Limit | TimeControl, own_seconds: float, other_seconds: float, moves_made: int) -> Limit:
    if isinstance(pace, Limit):
        return pace
    to_go = pace.moves and pace.moves - moves_made % pace.moves
    return Limit(clock=Clock(1000 * own_seconds, 1000 * other_seconds, 1000 * pace.increment, to_go))


def _compiled_game(
    start: chess.Board, white: ChessSearcher, black: ChessSearcher, limit: Limit, decisive: int
) -> Outcome:
    past = pack_with_past(start)
    for searcher in (white, black):
        searcher.engine.set_position(*past)
        searcher.engine.listen_to(None)
        searcher.engine.limit_nodes(hard=limit.nodes)
    plies = white.engine.play(black.engine, limit.depth or c.MAX_DEPTH, _MAX_PLIES, decisive)
    status, last = white.engine.status(), plies[-1]
    won = status == c.CHECKMATE if status != c.ONGOING else 1 if last["score"] > 0 else -1
    return Outcome(sign(int(last["side"])) * int(won), [decode_move(code) for code in plies["move"].tolist()])
