"""One game between two searchers."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import chess

from tdleaf.engine import constants as c
from tdleaf.envs.chess.codec import decode_move, pack_with_past
from tdleaf.envs.game import Game, sign
from tdleaf.matches.adjudication import adjudicated_result
from tdleaf.matches.score import Forfeit
from tdleaf.matches.time_control import TimeControl
from tdleaf.search.chess_search import ChessSearcher
from tdleaf.search.outside_engine import Fault
from tdleaf.search.score_scale import shown_centipawns
from tdleaf.search.searcher import Clock, Limit, Searcher

Pace = Limit | TimeControl
_MAX_PLIES = 12_000  # more than the fifty-move rule allows


@dataclass
class Outcome:
    """`result` is for player 0. Each move has its search's score, for the mover, and depth."""

    result: float = 0
    moves: list[Any] = field(default_factory=list)
    scores: list[int | None] = field(default_factory=list)
    depths: list[int] = field(default_factory=list)
    forfeit: Forfeit | None = None
    is_adjudicated: bool = False


class _PlayerClock:
    def __init__(self, control: TimeControl) -> None:
        self.control = control
        self.seconds_left = control.seconds
        self._moves_made = 0

    def limit(self, other: "_PlayerClock") -> Limit:
        period = self.control.moves
        clock = Clock(
            remaining_ms=1000 * self.seconds_left,
            other_remaining_ms=1000 * other.seconds_left,
            increment_ms=1000 * self.control.increment,
            moves_to_go=period and period - self._moves_made % period,
            other_increment_ms=1000 * other.control.increment,
        )
        return Limit(clock=clock)

    def press(self, seconds_used: float) -> bool:
        """False if the flag has fallen."""
        self.seconds_left -= seconds_used
        if self.seconds_left < 0:
            return False
        self._moves_made += 1
        self.seconds_left += self.control.increment
        if self.control.moves and self._moves_made % self.control.moves == 0:
            self.seconds_left += self.control.seconds
        return True


def play_game(
    game: Game,
    start: Any,
    searchers: Sequence[Searcher],
    paces: Sequence[Pace],
    decisive: int = c.INFINITE,
    winning_margin: int | None = None,
) -> Outcome:
    """The first searcher and pace are player 0's.

    `decisive` is the ratings' shortcut: a game that runs wholly in the compiled engine ends at that lead.
    With a `winning_margin`, any players' game is adjudicated, as a win or as a draw.
    """
    compiled = [searcher for searcher in searchers if isinstance(searcher, ChessSearcher)]
    untimed = [pace for pace in paces if isinstance(pace, Limit) and not pace.is_timed]
    if len(compiled) == len(untimed) == 2 and winning_margin is None:
        return _compiled_game(start, compiled, untimed, decisive)
    clocks = [_PlayerClock(pace) for pace in paces if isinstance(pace, TimeControl)]
    state, outcome = start, Outcome()
    shown_scores: list[int | None] = []
    while (result := game.result(state)) is None:
        mover = game.player(state)
        if winning_margin and (verdict := adjudicated_result(shown_scores, winning_margin)) is not None:
            outcome.result, outcome.is_adjudicated = -sign(mover) * verdict, True
            return outcome
        pace, started = paces[mover], time.monotonic()
        try:
            found = searchers[mover].search(
                state, pace if isinstance(pace, Limit) else clocks[mover].limit(clocks[1 - mover])
            )
        except Fault as fault:
            outcome.result, outcome.forfeit = -sign(mover), Forfeit(mover, fault.kind, str(fault))
            return outcome
        if clocks and not clocks[mover].press(time.monotonic() - started):
            cannot_be_mated = isinstance(state, chess.Board) and state.has_insufficient_material(not state.turn)
            outcome.result = 0 if cannot_be_mated else -sign(mover)
            outcome.forfeit = Forfeit(mover, "time", f"its flag fell, {-1000 * clocks[mover].seconds_left:.0f} ms over")
            return outcome
        outcome.moves.append(found.move)
        outcome.scores.append(found.centipawns if found.has_score else None)
        if winning_margin:
            pawn = getattr(searchers[mover], "pawn", None)
            shown_scores.append(shown_centipawns(found.centipawns, state, pawn) if found.has_score else None)
        outcome.depths.append(found.depth)
        state = game.play(state, found.move)
    outcome.result = result
    return outcome


def _compiled_game(
    start: chess.Board, searchers: Sequence[ChessSearcher], limits: Sequence[Limit], decisive: int
) -> Outcome:
    past = pack_with_past(start)
    for searcher, limit in zip(searchers, limits, strict=True):
        searcher.engine.set_position(*past)
        searcher.engine.listen_to(None)
        searcher.engine.set_limits(hard_nodes=limit.nodes, depth=limit.depth)
    white, black = (searcher.engine for searcher in searchers)
    plies = white.play(black, _MAX_PLIES, decisive)
    status, last = white.status(), plies[-1]
    last_movers_result = 1 if status == c.CHECKMATE else 0
    if status == c.ONGOING:  # stopped as decided
        last_movers_result = 1 if last["score"] > 0 else -1
    return Outcome(
        result=sign(int(last["side"])) * last_movers_result,
        moves=[decode_move(code, start.chess960) for code in plies["move"].tolist()],
        scores=plies["score"].tolist(),
        depths=plies["depth"].tolist(),
    )
