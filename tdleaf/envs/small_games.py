"""Tic-tac-toe and Connect Four: two games of making a line on a grid."""

from typing import NamedTuple


class Grid(NamedTuple):
    """`stones` has a bit mask for each player; bit 0 is the top left cell, and rows follow each other."""

    width: int
    height: int
    stones: tuple[int, int] = (0, 0)
    winner: int | None = None
    moves_made: int = 0

    @property
    def filled(self) -> int:
        return self.stones[0] | self.stones[1]

    def mark(self, cell: int) -> str:
        return "X" if self.stones[0] >> cell & 1 else "O" if self.stones[1] >> cell & 1 else "."

    def __str__(self) -> str:
        rows = (range(row * self.width, (row + 1) * self.width) for row in range(self.height))
        return "\n".join(" ".join(map(self.mark, row)) for row in rows)


class _LineGame:
    def __init__(self, width: int, height: int, length: int) -> None:
        self.width, self.height = width, height
        self.max_active = cells = width * height
        self.feature_count = 2 * cells
        lines = [
            sum(1 << (row + step * down) * width + column + step * right for step in range(length))
            for row in range(height)
            for column in range(width)
            for down, right in ((0, 1), (1, 0), (1, 1), (1, -1))
            if row + (length - 1) * down < height and 0 <= column + (length - 1) * right < width
        ]
        self._lines_through = [[line for line in lines if line >> cell & 1] for cell in range(cells)]
        # The features for each byte of the two players' joined masks, by the value of that byte.
        self._features_by_byte = [
            [[first + bit for bit in range(8) if value >> bit & 1] for value in range(256)]
            for first in range(0, self.feature_count, 8)
        ]

    def start(self) -> Grid:
        return Grid(self.width, self.height)

    def player(self, state: Grid) -> int:
        return state.moves_made % 2

    def result(self, state: Grid) -> float | None:
        if state.winner is not None:
            return 1 - 2 * state.winner
        return 0 if state.moves_made == self.max_active else None

    def features(self, state: Grid, player: int) -> list[int]:
        stones = state.stones[player] | state.stones[1 - player] << self.max_active
        active: list[int] = []
        for features_by_value in self._features_by_byte:
            active += features_by_value[stones & 255]
            stones >>= 8
        return active

    def _place(self, state: Grid, cell: int) -> Grid:
        player = self.player(state)
        own = state.stones[player] | 1 << cell
        winner = None
        for line in self._lines_through[cell]:
            if own & line == line:
                winner = player
        stones = (state.stones[0], own) if player else (own, state.stones[1])
        return Grid(self.width, self.height, stones, winner, state.moves_made + 1)


class TicTacToe(_LineGame):
    """A move is a cell, 1 to 9, in reading order."""

    def __init__(self) -> None:
        super().__init__(width=3, height=3, length=3)

    def moves(self, state: Grid) -> list[int]:
        return [cell + 1 for cell in range(9) if not state.filled >> cell & 1]

    def play(self, state: Grid, move: int) -> Grid:
        return self._place(state, move - 1)


class ConnectFour(_LineGame):
    """A move is a column, 1 to 7."""

    def __init__(self) -> None:
        super().__init__(width=7, height=6, length=4)

    def moves(self, state: Grid) -> list[int]:
        return [column for column in (4, 3, 5, 2, 6, 1, 7) if not state.filled >> column - 1 & 1]

    def play(self, state: Grid, move: int) -> Grid:
        cell, filled = (self.height - 1) * self.width + move - 1, state.filled
        while filled >> cell & 1:
            cell -= self.width
        return self._place(state, cell)
