"""A game's clock, written as cutechess takes it: [MOVES/][MINUTES:]SECONDS[+INCREMENT]."""

import re
from dataclasses import dataclass

from tdleaf.errors import InputError

_NUMBER = r"(?:\d{1,7}(?:\.\d*)?|\.\d+)"
_FORM = re.compile(
    rf"(?:(?P<moves>\d{{1,4}})/)?(?:(?P<minutes>{_NUMBER}):)?(?P<seconds>{_NUMBER})"
    rf"(?:\+(?:(?P<extra_minutes>{_NUMBER}):)?(?P<increment>{_NUMBER}))?"
)


@dataclass(frozen=True)
class TimeControl:
    """`seconds` for the game, or for every `moves` moves, and `increment` seconds more after each move."""

    seconds: float
    increment: float = 0
    moves: int | None = None

    @classmethod
    def parse(cls, text: str) -> "TimeControl":
        if text.strip() == "inf":
            raise InputError("--tc inf sets no limit. Give --nodes or --depth in its place.")
        found = _FORM.fullmatch(text.replace(" ", ""))
        numbers = {name: float(digits) for name, digits in found.groupdict("0").items()} if found else {}
        if not any(value for name, value in numbers.items() if name != "moves"):
            raise InputError(f"--tc takes seconds and an increment, such as 10+0.1, 40/60 or 40/1:30+1; not {text!r}.")
        increment = 60 * numbers["extra_minutes"] + numbers["increment"]
        # With only an increment, the first move has that much.
        return cls(60 * numbers["minutes"] + numbers["seconds"] or increment, increment, int(numbers["moves"]) or None)

    def __str__(self) -> str:
        moves = f"{self.moves}/" if self.moves else ""
        increment = f"+{self.increment:g}" if self.increment else ""
        return f"{moves}{self.seconds:g}{increment}"
