"""What the rest of this package needs of a card."""

from dataclasses import dataclass
from typing import Any, Protocol

from tdleaf.engine.memory import Array

CardArray = Any  # an array in the card's memory
WARP = 32


@dataclass(frozen=True)
class CardInfo:
    name: str
    capability: tuple[int, int]
    free_bytes: int
    multiprocessors: int


class Card(Protocol):
    """A card with the kernels loaded. `cuda.py` has the real one. Launches run in order, and `download` waits."""

    info: CardInfo

    def zeros(self, count: int, dtype: Any) -> CardArray: ...

    def upload(self, values: Array) -> CardArray: ...

    def download(self, array: CardArray) -> Array: ...

    def launch(self, kernel: str, threads: int, *arguments: Any) -> None:
        """An int or a bool is passed as i64, a float as float, and an array as a pointer."""
