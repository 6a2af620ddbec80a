"""Where a match's games begin."""

import functools
from dataclasses import dataclass
from typing import Any

import chess
import numpy as np

from tdleaf.agents.schedule import material_weights
from tdleaf.agents.self_play import random_state
from tdleaf.envs.chess.epd import EpdLine
from tdleaf.envs.chess.game import Chess
from tdleaf.envs.chess.position_files import PositionFile, require_ongoing
from tdleaf.envs.game import Game
from tdleaf.search.chess_search import ChessSearcher
from tdleaf.search.searcher import Limit

_CHESS_PLIES = 6
_OTHER_PLIES = 4


@dataclass(frozen=True)
class Opening:
    """Lighter than a board with its past, of which a book would hold thousands."""

    fen: str
    moves: tuple[str, ...] = ()

    def board(self) -> chess.Board:
        board = chess.Board(self.fen)
        for move in self.moves:
            board.push_uci(move)
        return board


def read_openings(file: PositionFile) -> list[Opening]:
    """A game's opening is where its main line ends."""

    def opening(entry: EpdLine) -> Opening:
        board = entry.board
        require_ongoing(board)
        if not all(board.move_stack):  # UCI has no way to send a null move
            return Opening(board.fen())
        return Opening(board.root().fen(), tuple(move.uci() for move in board.move_stack))

    return file.read(opening, "opening")


@functools.cache
def _referee() -> ChessSearcher:
    return ChessSearcher(material_weights("chess"), megabytes=0.25)


def generated_opening(game: Game, generator: np.random.Generator) -> Any:
    """A few random moves; in chess, such that a short search finds no material to be won."""
    if not isinstance(game, Chess):
        return random_state(game, int(generator.integers(2, _OTHER_PLIES + 1)), generator)
    while True:
        board = random_state(game, _CHESS_PLIES, generator)
        _referee().new_game(0)
        if _referee().search(board, Limit(depth=3)).centipawns == 0:
            return board
