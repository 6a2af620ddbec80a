"""Clocks: a game's time control, and how long a player thinks about a move."""

import math
import re
from dataclasses import dataclass

from tdleaf.errors import InputError
from tdleaf.search.searcher import Clock, Limit

DEFAULT_OVERHEAD_MS = 30
_MOVES_AHEAD = 22  # a sudden-death clock is spread over this many moves
_RESERVED_OVERHEADS = 15  # on a busy machine, every move is late and some are very late
_MAX_STABLE_ITERATIONS = 6
_NUMBER = r"(?:\d{1,7}(?:\.\d*)?|\.\d+)"
_TIME_CONTROL = re.compile(  # as cutechess takes it: [MOVES/][MINUTES:]SECONDS[+INCREMENT]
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
        found = _TIME_CONTROL.fullmatch(text.replace(" ", ""))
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


Pace = Limit | TimeControl


class PlayerClock:
    def __init__(self, control: TimeControl) -> None:
        self.control = control
        self.seconds_left = control.seconds
        self._moves_made = 0

    def limit(self, other: "PlayerClock") -> Limit:
        period = self.control.moves
        clock = Clock(
            remaining_ms=1000 * self.seconds_left,
            other_remaining_ms=1000 * other.seconds_left,
            increment_ms=1000 * self.control.increment,
            moves_to_go=period and period - self._moves_made % period,
            other_increment_ms=1000 * other.control.increment,
        )
        return Limit(clock=clock)

    def press(self, seconds_used: float) -> bool:
        """False if the flag has fallen."""
        self.seconds_left -= seconds_used
        if self.seconds_left < 0:
            return False
        self._moves_made += 1
        self.seconds_left += self.control.increment
        if self.control.moves and self._moves_made % self.control.moves == 0:
            self.seconds_left += self.control.seconds
        return True


@dataclass(frozen=True)
class Budget:
    """No new iteration starts after about `soft_seconds`; the search is cut off at `hard_seconds`."""

    soft_seconds: float = math.inf
    hard_seconds: float = math.inf

    def is_spent(self, seconds: float, best_move_share: float, stable_iterations: int, pawns_lost: float) -> bool:
        """Stops sooner when most nodes went to the best move, and when that move and its score have held.

        `pawns_lost` is how far the score has fallen over the last few iterations.
        """
        if self.soft_seconds == self.hard_seconds:
            return seconds >= self.hard_seconds
        rivalry = 1.7 - 1.2 * best_move_share
        instability = 1.3 - 0.07 * min(stable_iterations, _MAX_STABLE_ITERATIONS)
        trouble = min(max(1 + 1.5 * pawns_lost, 0.9), 1.5)
        return seconds >= self.soft_seconds * rivalry * instability * trouble


def time_budget(limit: Limit, overhead_ms: float = DEFAULT_OVERHEAD_MS) -> Budget:
    soft = hard = math.inf if limit.movetime_ms is None else limit.movetime_ms
    if clock := limit.clock:
        moves = min(clock.moves_to_go or _MOVES_AHEAD, _MOVES_AHEAD)
        # An increment pays for later moves' overhead, so less of the clock has to be kept for it.
        unpaid_ms = max(overhead_ms - clock.increment_ms / 10, 0)
        reserve = min(overhead_ms + min(moves, _RESERVED_OVERHEADS - 1) * unpaid_ms, 0.9 * clock.remaining_ms)
        usable = max(clock.remaining_ms - max(reserve, overhead_ms + unpaid_ms), 0)
        share = usable / moves + min(0.75 * clock.increment_ms, usable / 2)
        hard = min(hard, 4 * share, usable * (0.8 if clock.moves_to_go == 1 else 0.5))
        soft = min(0.75 * share, hard)
    return Budget(soft / 1000, hard / 1000)
