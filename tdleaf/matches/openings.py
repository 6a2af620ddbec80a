"""Where a match's games begin."""

import functools
import logging
import random
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import chess
import numpy as np

from tdleaf.agents.networks import material_weights
from tdleaf.config.settings import DEFAULT_GAME
from tdleaf.engine.memory import new_table
from tdleaf.envs.chess.epd import Entry
from tdleaf.envs.chess.game import Chess
from tdleaf.envs.chess.position_files import PositionFile, require_ongoing
from tdleaf.envs.game import Game, random_state
from tdleaf.search.chess_search import ChessSearcher
from tdleaf.search.searcher import Limit

_log = logging.getLogger(__name__)
_CHESS_PLIES = 6
_OTHER_PLIES = 4
_CHECKED_OPENINGS = 200  # at least so many are parsed, so that a bad file shows in a short match too
_LONG_PLIES = 40
_DECIDED_CENTIPAWNS = 350  # of material


@dataclass(frozen=True)
class Opening:
    """Lighter than a board with its past, of which a book would hold thousands."""

    fen: str
    moves: tuple[str, ...] = ()
    chess960: bool = False

    def board(self) -> chess.Board:
        board = chess.Board(self.fen, chess960=self.chess960)
        for move in self.moves:
            board.push_uci(move)
        return board


@dataclass(frozen=True)
class Book:
    """`size` counts the file's openings. Only those in `openings` have been parsed."""

    openings: Sequence[Opening] = ()
    size: int = 0
    skipped: int = 0


@functools.cache
def _referee() -> ChessSearcher:
    return ChessSearcher(material_weights(DEFAULT_GAME), new_table(0.25))


def _material_to_win(board: chess.Board) -> int:
    _referee().new_game(0)
    return abs(_referee().search(board, Limit(depth=3)).centipawns)


def is_decided(board: chess.Board) -> bool:
    return _material_to_win(board) >= _DECIDED_CENTIPAWNS


def _opening(entry: Entry, max_plies: int | None) -> Opening:
    board = entry.board
    while max_plies is not None and len(board.move_stack) > max_plies:
        board.pop()
    require_ongoing(board)
    if not all(board.move_stack):  # UCI has no way to send a null move
        return Opening(board.fen(), chess960=board.chess960)
    return Opening(board.root().fen(), tuple(move.uci() for move in board.move_stack), board.chess960)


def read_book(path: str, pairs: int, max_plies: int | None = None, shuffle_seed: int | None = None) -> Book:
    """Openings for so many `pairs`. A game's is where its main line ends, or after `max_plies`."""
    file = PositionFile(path)
    openings = file.read(
        functools.partial(_opening, max_plies=max_plies),
        "opening",
        most=max(pairs, _CHECKED_OPENINGS),
        shuffle=None if shuffle_seed is None else random.Random(shuffle_seed),
    )
    size, used = file.entries - file.skipped, openings[: min(pairs, _CHECKED_OPENINGS)]
    long = sum(len(opening.moves) > _LONG_PLIES for opening in used)
    decided = sum(is_decided(opening.board()) for opening in used)
    if decided or (long and max_plies is None):
        _log.warning(
            "Of the first %d openings in %s, %d are decided and %d are longer than %d plies. "
            "If they are whole games, cut them with --opening_plies 16.",
            *(len(used), path, decided, long, _LONG_PLIES),
        )
    if pairs < size and shuffle_seed is None:
        _log.warning(
            "Only the first %s of the %s openings in %s are played. If it is sorted, add --shuffle_openings.",
            *(f"{pairs:,}", f"{size:,}", path),
        )
    return Book(openings, size, file.skipped)


def generated_opening(
    game: Game, generator: np.random.Generator, chess960: bool = False, has_random_player: bool = False
) -> Any:
    """A few random moves; in chess, such that a short search finds no material to be won."""
    if not isinstance(game, Chess):
        # Random moves can lose a small game outright, and a random player brings variety enough.
        return random_state(
            game, 0 if has_random_player else int(generator.integers(2, _OTHER_PLIES + 1)), generator.integers
        )
    start = chess.Board.from_chess960_pos(int(generator.integers(960))) if chess960 else chess.Board()
    while _material_to_win(board := random_state(game, _CHESS_PLIES, generator.integers, start)):
        pass
    return board
