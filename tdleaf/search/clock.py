"""How long to think about a move."""

import math
from dataclasses import dataclass

from tdleaf.search.searcher import Limit

DEFAULT_OVERHEAD_MS = 30
_MOVES_AHEAD = 22  # a sudden-death clock is spread over this many moves
_RESERVED_OVERHEADS = 15  # on a busy machine, every move is late and some are very late


@dataclass(frozen=True)
class Budget:
    """No new iteration starts after about `soft_seconds`; the search is cut off at `hard_seconds`."""

    soft_seconds: float = math.inf
    hard_seconds: float = math.inf

    def is_spent(self, seconds: float, best_move_share: float) -> bool:
        """Stops sooner when most nodes went to the best move, which shows that it has no rival."""
        if self.soft_seconds == self.hard_seconds:
            return seconds >= self.hard_seconds
        return seconds >= self.soft_seconds * (1.7 - 1.2 * best_move_share)


def time_budget(limit: Limit, overhead_ms: float = DEFAULT_OVERHEAD_MS) -> Budget:
    soft = hard = math.inf if limit.movetime_ms is None else limit.movetime_ms
    if clock := limit.clock:
        moves = min(clock.moves_to_go or _MOVES_AHEAD, _MOVES_AHEAD)
        reserve = min(min(moves + 1, _RESERVED_OVERHEADS) * overhead_ms, 0.9 * clock.remaining_ms)
        usable = max(clock.remaining_ms - max(reserve, 2 * overhead_ms), 0)
        share = usable / moves + min(0.75 * clock.increment_ms, usable / 4)
        hard = min(hard, 4 * share, usable * (0.8 if clock.moves_to_go == 1 else 0.5))
        soft = min(0.75 * share, hard)
    return Budget(soft / 1000, hard / 1000)
