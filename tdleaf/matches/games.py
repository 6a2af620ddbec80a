"""One game between two searchers, with its clocks and its adjudication."""

import re
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import chess

from tdleaf.engine import constants as c
from tdleaf.envs.chess.codec import decode_move, pack_with_past
from tdleaf.envs.game import Game, sign
from tdleaf.errors import InputError
from tdleaf.matches.score import Forfeit
from tdleaf.search.chess_search import ChessSearcher
from tdleaf.search.outside_engine import Fault
from tdleaf.search.score_scale import shown_centipawns
from tdleaf.search.searcher import Clock, Limit, Searcher

_NUMBER = r"(?:\d{1,7}(?:\.\d*)?|\.\d+)"
_TIME_CONTROL = re.compile(  # as cutechess takes it: [MOVES/][MINUTES:]SECONDS[+INCREMENT]
    rf"(?:(?P<moves>\d{{1,4}})/)?(?:(?P<minutes>{_NUMBER}):)?(?P<seconds>{_NUMBER})"
    rf"(?:\+(?:(?P<extra_minutes>{_NUMBER}):)?(?P<increment>{_NUMBER}))?"
)
_WINNING_PLIES = 6
_EARLIEST_DRAW_PLY, _LEVEL_PLIES, _LEVEL_CENTIPAWNS = 68, 16, 10
_MAX_PLIES = 12_000  # more than the fifty-move rule allows


@dataclass(frozen=True)
class TimeControl:
    """`seconds` for the game, or for every `moves` moves, and `increment` seconds more after each move."""

    seconds: float
    increment: float = 0
    moves: int | None = None

    @classmethod
    def parse(cls, text: str) -> "TimeControl":
        if text.strip() == "inf":
            raise InputError("--tc inf sets no limit. Give --nodes or --depth in its place.")
        found = _TIME_CONTROL.fullmatch(text.replace(" ", ""))
        numbers = {name: float(digits) for name, digits in found.groupdict("0").items()} if found else {}
        if not any(value for name, value in numbers.items() if name != "moves"):
            raise InputError(f"--tc takes seconds and an increment, such as 10+0.1, 40/60 or 40/1:30+1; not {text!r}.")
        increment = 60 * numbers["extra_minutes"] + numbers["increment"]
        # With only an increment, the first move has that much.
        return cls(60 * numbers["minutes"] + numbers["seconds"] or increment, increment, int(numbers["moves"]) or None)

    def __str__(self) -> str:
        moves = f"{self.moves}/" if self.moves else ""
        increment = f"+{self.increment:g}" if self.increment else ""
        return f"{moves}{self.seconds:g}{increment}"


Pace = Limit | TimeControl


def adjudicated_result(all_scores: Sequence[int | None], winning_margin: int) -> int | None:
    """The result for the player who moved last, or None if the game goes on.

    Each score is for its own mover, in the centipawns that the PGN shows. Nothing is judged across a missing score.
    """
    scores: list[int] = []
    for score in all_scores[-_LEVEL_PLIES:]:
        scores = [] if score is None else [*scores, score]
    if len(scores) < _WINNING_PLIES:
        return None
    newest_first = reversed(scores[-_WINNING_PLIES:])
    leads = [-score if plies_ago % 2 else score for plies_ago, score in enumerate(newest_first)]
    if min(leads) >= winning_margin:
        return 1
    if max(leads) <= -winning_margin:
        return -1
    is_level = len(scores) == _LEVEL_PLIES and max(map(abs, scores)) <= _LEVEL_CENTIPAWNS
    if is_level and len(all_scores) >= _EARLIEST_DRAW_PLY:
        return 0
    return None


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
