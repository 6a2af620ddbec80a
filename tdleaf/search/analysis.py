"""The handle on a running chess search."""

import math
import threading
import time
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

import chess
import numpy as np

from tdleaf.engine.memory import Array
from tdleaf.search.clock import DEFAULT_OVERHEAD_MS, time_budget
from tdleaf.search.searcher import Limit, SearchResult


@dataclass(frozen=True)
class Variation:
    """One of an iteration's lines. A search that is cut off may know only that its score is at least this."""

    result: SearchResult
    is_lower_bound: bool = False


@dataclass(kw_only=True)
class Analysis:
    """What a UCI client can ask for beyond a `Limit`. Another thread may call `stop` and `start_clock`."""

    lines: int = 1
    only_moves: Collection[chess.Move] = ()
    ranks: Mapping[chess.Move, Any] = field(default_factory=dict)  # a move of a greater rank beats any score
    mate: int | None = None
    overhead_ms: float = DEFAULT_OVERHEAD_MS
    on_iteration: Callable[[list[Variation]], None] | None = None
    flag: Array = field(default_factory=lambda: np.zeros(1, np.int64))
    started: float = math.inf
    _timer: threading.Timer | None = None

    def stop(self) -> None:
        self.flag[0] = 1
        if self._timer:
            self._timer.cancel()

    def start_clock(self, limit: Limit) -> None:
        self.started = time.monotonic()
        seconds = time_budget(limit, self.overhead_ms).hard_seconds
        if seconds < threading.TIMEOUT_MAX:
            self._timer = threading.Timer(seconds, self.stop)
            self._timer.daemon = True
            self._timer.start()
