"""What every way of choosing a move has in common."""

from dataclasses import dataclass
from numbers import Real
from typing import Any, Protocol

from tdleaf.errors import InputError


@dataclass(frozen=True)
class Clock:
    """What the side to move, and the other, have left and gain with each move."""

    remaining_ms: float
    other_remaining_ms: float
    increment_ms: float = 0
    moves_to_go: int | None = None
    other_increment_ms: float = 0


@dataclass(frozen=True)
class Limit:
    """A search ends at the first of these that it reaches."""

    nodes: int | None = None
    depth: int | None = None
    movetime_ms: float | None = None
    clock: Clock | None = None

    def __post_init__(self) -> None:
        for name in ("nodes", "depth", "movetime_ms"):
            value = getattr(self, name)
            if value is not None and not (isinstance(value, Real) and 0 < float(value) < 1e18):
                raise InputError(f"{name} must be a number above 0, not {value!r}.")

    @property
    def is_timed(self) -> bool:
        return self.movetime_ms is not None or self.clock is not None

    def __str__(self) -> str:
        if self.nodes:
            return f"{self.nodes:,} nodes"
        return f"depth {self.depth}" if self.depth else f"{self.movetime_ms or 0:g} ms a move"


@dataclass(frozen=True)
class SearchResult:
    """A search's answer. `value` (from -1 to 1), `centipawns` and `mate` are for the side to move.

    `move` is None where there is no legal one. `centipawns` are on the network's own scale. `mate` counts moves, and
    is negative when being mated. A player that gives no score, such as `random`, leaves `has_score` false.
    """

    move: Any
    value: float = 0.0
    centipawns: int = 0
    mate: int | None = None
    pv: tuple[Any, ...] = ()
    depth: int = 0
    nodes: int = 0
    has_score: bool = True


class Searcher(Protocol):
    def search(self, state: Any, limit: Limit) -> SearchResult: ...

    def new_game(self, seed: int) -> None:
        """Forgets earlier searches, so that what follows depends on `seed` alone."""

    def close(self) -> None: ...
