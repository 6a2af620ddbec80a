"""One game between two searchers, and its adjudication."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import chess

from tdleaf.engine import constants as c
from tdleaf.envs.chess.codec import decode_move, pack_with_past
from tdleaf.envs.game import Game, sign
from tdleaf.matches.score import Forfeit
from tdleaf.search.chess_search import ChessSearcher
from tdleaf.search.clock import Pace, PlayerClock, TimeControl
from tdleaf.search.outside_engine import Fault
from tdleaf.search.score_scale import shown_centipawns
from tdleaf.search.searcher import Limit, Searcher

_WINNING_PLIES = 6
_EARLIEST_DRAW_PLY, _LEVEL_PLIES, _LEVEL_CENTIPAWNS = 68, 16, 10
_MAX_PLIES = 12_000  # more than the fifty-move rule allows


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
    clocks = [PlayerClock(pace) for pace in paces if isinstance(pace, TimeControl)]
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
