"""Matches, which are pairs of games from one opening with the colours swapped, and tournaments of them."""

import collections
import contextlib
import dataclasses
import functools
import hashlib
import logging
from collections.abc import Generator, Sequence
from dataclasses import dataclass
from typing import Any

import chess
import numpy as np

from tdleaf.engine.constants import INFINITE
from tdleaf.envs.game import load_game, sign
from tdleaf.errors import InputError
from tdleaf.matches.games import Outcome, play_game
from tdleaf.matches.openings import Opening, generated_opening, is_decided
from tdleaf.matches.pgn_writer import pgn_text, play_with_comments
from tdleaf.matches.players import PlayerSpec
from tdleaf.matches.pool import in_order
from tdleaf.matches.score import Pair
from tdleaf.search.chess_search import table_megabytes
from tdleaf.search.clock import Pace, TimeControl
from tdleaf.search.outside_engine import OutsideSearcher
from tdleaf.search.score_scale import pawn_centipawns
from tdleaf.search.searcher import Limit

_log = logging.getLogger(__name__)
_TERMINATIONS = {"time": "time forfeit", "illegal move": "rules infraction"}
_OPEN_MATCHES = 3  # in each process; each holds two tables, or two outside engines
_PAIRS_AT_A_TIME = 10


@dataclass(frozen=True, kw_only=True)
class Match:
    """Each of the two players has its pace. `play_game` explains `decisive` and `winning_margin`."""

    players: Sequence[PlayerSpec]
    paces: Sequence[Pace]
    openings: Sequence[Opening] = ()
    chess960: bool = False
    seed: int = 0
    wants_pgn: bool = False
    decisive: int = INFINITE
    winning_margin: int | None = None


def ignores_limit(player: PlayerSpec, pace: Pace, chess960: bool = False) -> bool:
    """Starts an outside engine once, and so also finds any other reason why it cannot play."""
    if not player.command:
        return False
    with contextlib.closing(OutsideSearcher(player.command)) as searcher:
        if chess960 and not searcher.plays_chess960:
            raise InputError(f"{player.name} has no option UCI_Chess960. Give it openings of standard chess.")
        for name, value in searcher.overruled_defaults.items():
            _log.info("%s plays with %s=%s. To change that, add option.%s=VALUE.", player.name, name, value, name)
        return isinstance(pace, Limit) and searcher.ignores(pace)


def check_player(player: PlayerSpec, pace: Pace, chess960: bool = False) -> None:
    if ignores_limit(player, pace, chess960):
        raise InputError(
            f"{player.name} ignores the limit of {pace}, so the result would mean nothing. "
            "Use a clock: --movetime_ms or --tc."
        )


class PairPlayer:
    """Plays a match's pairs in one process."""

    def __init__(self, match: Match) -> None:
        self._match = match
        self._game = load_game(match.players[0].game)
        with contextlib.ExitStack() as stack:
            self._searchers = []
            for player, pace in zip(match.players, match.paces, strict=True):
                searcher = player.searcher(table_megabytes(pace if isinstance(pace, Limit) else Limit()))
                self._searchers.append(stack.enter_context(contextlib.closing(searcher)))
            self._open = stack.pop_all()

    def close(self) -> None:
        self._open.close()

    def _start(self, number: int, generator: np.random.Generator) -> Any:
        match = self._match
        if match.openings:
            opening = match.openings[number % len(match.openings)]
            board = opening.board()
            return _as_chess960(board) if match.chess960 and not opening.chess960 else board
        has_random_player = any(player.weights is None and player.function is None for player in match.players)
        return generated_opening(self._game, generator, match.chess960, has_random_player)

    def work(self, number: int, paces: Sequence[Pace] | None = None) -> Pair:
        match, paces = self._match, paces or self._match.paces
        generator = np.random.default_rng([match.seed, number])
        start = self._start(number, generator)
        digest = hashlib.sha256((start.epd() if isinstance(start, chess.Board) else str(start)).encode())
        results, forfeits, pgn = [], [], ""
        for places in ((0, 1), (1, 0)):  # in the match, of the game's player 0 and player 1
            for searcher in self._searchers:
                searcher.new_game(int(generator.integers(1 << 62)))
            searchers, own_paces = [self._searchers[at] for at in places], [paces[at] for at in places]
            outcome = play_game(self._game, start, searchers, own_paces, match.decisive, match.winning_margin)
            results.append(int(np.sign(sign(places[0]) * outcome.result)))
            digest.update(repr(list(map(str, outcome.moves))).encode())
            if outcome.forfeit:
                forfeits.append(dataclasses.replace(outcome.forfeit, offender=places[outcome.forfeit.offender]))
            if match.wants_pgn:
                pgn += self._pgn(start, outcome, places, 2 * number + places[0] + 1)
        was_decided = bool(match.openings) and sorted(results) == [-1, 1] and is_decided(start)
        return Pair(
            results=tuple(results),
            digest=digest.digest()[:12],
            forfeits=tuple(forfeits),
            was_decided=was_decided,
            pgn=pgn,
        )

    def _pgn(self, start: chess.Board, outcome: Outcome, places: tuple[int, int], number: int) -> str:
        white, black = (self._match.players[at] for at in places)
        tags = {"Event": "tdleaf match", "Round": str(number), "White": white.name, "Black": black.name}
        forfeit, last_comment = outcome.forfeit, ""
        tags["Termination"] = "adjudication" if outcome.is_adjudicated else "normal"
        if forfeit:
            tags["Termination"] = _TERMINATIONS.get(forfeit.kind, "abandoned")
            last_comment = f"{('White', 'Black')[forfeit.offender]} forfeits: {forfeit.kind} ({forfeit.detail})"
        white_pace, black_pace = (self._match.paces[at] for at in places)
        if isinstance(white_pace, TimeControl):
            if white_pace == black_pace:
                tags["TimeControl"] = str(white_pace)
            else:
                tags |= {"WhiteTimeControl": str(white_pace), "BlackTimeControl": str(black_pace)}
        board = start.copy()
        pawns = [pawn_centipawns(player.weights) if player.weights else None for player in (white, black)]
        comments = play_with_comments(board, outcome.moves, outcome.scores, outcome.depths, pawns)
        return pgn_text(board, outcome.result, tags, comments, last_comment)


def _as_chess960(board: chess.Board) -> chess.Board:
    """The same game, with castling written as the king's move onto its rook."""
    converted = chess.Board(board.root().fen(), chess960=True)
    position = board.root()
    for move in board.move_stack:
        converted.push_san(position.san_and_push(move))
    return converted


def play_pairs(match: Match, count: int, processes: int = 1) -> Generator[Pair, None, None]:
    match.players[0].kind.prepare()
    return in_order(functools.partial(PairPlayer, match), range(count), min(processes, count))


class _TournamentPlayer:
    def __init__(self, matches: Sequence[Match]) -> None:
        self._matches = matches
        self._open: collections.OrderedDict[int, PairPlayer] = collections.OrderedDict()

    def work(self, task: tuple[int, int]) -> tuple[int, Pair]:
        index, number = task
        if index not in self._open:
            if len(self._open) >= _OPEN_MATCHES:
                self._open.popitem(last=False)[1].close()
            self._open[index] = PairPlayer(self._matches[index])
        return index, self._open[index].work(number)

    def close(self) -> None:
        for player in self._open.values():
            player.close()


def play_matches(matches: Sequence[Match], pairs: int, processes: int) -> Generator[tuple[int, Pair], None, None]:
    """Each pair, with its match's index. The matches take turns, so that all have games if the user stops early."""
    matches[0].players[0].kind.prepare()
    tasks = (
        (index, number)
        for first in range(0, pairs, _PAIRS_AT_A_TIME)
        for index in range(len(matches))
        for number in range(first, min(first + _PAIRS_AT_A_TIME, pairs))
    )
    return in_order(functools.partial(_TournamentPlayer, matches), tasks, min(processes, pairs * len(matches)))
