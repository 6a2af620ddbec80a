"""Trains for a moment, shows progress, and lets the result play a few moves."""

import chess

import tdleaf


def show(progress: dict) -> None:
    print(f"{progress['positions']:,} positions, TD error {progress['td_error']}")


player = tdleaf.train("first", positions=50_000, on_progress=show)

board = chess.Board()
while board.ply() < 6:
    result = player.search(board, nodes=20_000)
    print(
        board.san(result.move), f"{result.centipawns:+} cp; without search, the value is {player.evaluate(board):+.2f}"
    )
    board.push(result.move)
