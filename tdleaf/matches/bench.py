"""The speed of the search. Its count of nodes is a signature: it changes only with the search or the network."""

import random
import re
import subprocess
import time

import chess

from tdleaf.errors import InputError
from tdleaf.nn.weights import Weights
from tdleaf.search.chess_search import ChessSearcher
from tdleaf.search.outside_engine import EngineCommand
from tdleaf.search.searcher import Limit

_DEPTH = 12
_GAMES, _PLIES = 8, (10, 30, 50, 80, 110)
_RANDOM_PLIES = 4
_STOCKFISH_SECONDS = 120


def bench_positions(searcher: ChessSearcher) -> list[chess.Board]:
    """Openings, middlegames and endings from the engine's own quick games."""
    generator, positions = random.Random(0), []
    for _ in range(_GAMES):
        board = chess.Board()
        while board.ply() <= _PLIES[-1] and not board.is_game_over():
            if board.ply() in _PLIES:
                positions.append(board.copy(stack=False))
            moves = sorted(board.legal_moves, key=str)
            random_move = moves[int(generator.random() * len(moves))]
            board.push(random_move if board.ply() < _RANDOM_PLIES else searcher.search(board, Limit(depth=4)).move)
    return positions


def bench(weights: Weights, depth: int = _DEPTH) -> tuple[int, float]:
    """Nodes, and nodes a second. A node is a position made on the board and searched, counted once."""
    searcher, nodes, seconds = ChessSearcher(weights), 0, 0.0
    for board in bench_positions(searcher):
        searcher.new_game(0)
        started = time.perf_counter()
        nodes += searcher.search(board, Limit(depth=depth)).nodes
        seconds += time.perf_counter() - started
    return nodes, nodes / seconds


def stockfish_bench() -> tuple[str, int] | None:
    """Its name and its nodes a second, if it is installed."""
    try:
        command = [*EngineCommand.parse("stockfish").arguments, "bench"]
        done = subprocess.run(
            command, capture_output=True, text=True, timeout=_STOCKFISH_SECONDS, stdin=subprocess.DEVNULL
        )
    except (InputError, OSError, subprocess.TimeoutExpired):
        return None
    rate = re.search(r"Nodes/second\s*:\s*(\d+)", done.stderr + done.stdout)
    return (done.stdout.partition(" by ")[0][:40], int(rate[1])) if rate else None
