"""Time management: how long to think about a move."""

import math
from dataclasses import dataclass

from tdleaf.search.searcher import Limit

DEFAULT_OVERHEAD_MS = 30
_MOVES_AHEAD = 22  # a sudden-death clock is spread over this many moves
_RESERVED_OVERHEADS = 15  # on a busy machine, every move is late and some are very late
_MAX_STABLE_ITERATIONS = 6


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
