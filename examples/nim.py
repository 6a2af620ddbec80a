"""Nim, as a game of your own: take stones from one heap; whoever takes the last wins.

tdleaf train nim --game examples/nim.py:Nim --minutes 1
tdleaf play nim
"""

from typing import NamedTuple

HEAPS = (3, 4, 5)


class Position(NamedTuple):
    heaps: tuple[int, ...]
    mover: int

    def __str__(self) -> str:
        return "\n".join(f"{name} {'o' * stones}" for name, stones in zip("abc", self.heaps, strict=True))


class Take(NamedTuple):
    heap: int
    stones: int

    def __str__(self) -> str:
        return f"{'abc'[self.heap]}{self.stones}"


class Nim:
    feature_count = 2 * len(HEAPS) * (max(HEAPS) + 1)

    def start(self) -> Position:
        return Position(HEAPS, 0)

    def player(self, state: Position) -> int:
        return state.mover

    def moves(self, state: Position) -> list[Take]:
        return [Take(heap, stones) for heap, size in enumerate(state.heaps) for stones in range(1, size + 1)]

    def play(self, state: Position, move: Take) -> Position:
        heaps = tuple(size - move.stones * (heap == move.heap) for heap, size in enumerate(state.heaps))
        return Position(heaps, 1 - state.mover)

    def result(self, state: Position) -> float | None:
        return None if any(state.heaps) else 1 if state.mover == 1 else -1

    def features(self, state: Position, player: int) -> list[int]:
        """One for each heap: its size, and whether `player` is to move."""
        waiting = player != state.mover
        return [2 * (heap * (max(HEAPS) + 1) + size) + waiting for heap, size in enumerate(state.heaps)]
