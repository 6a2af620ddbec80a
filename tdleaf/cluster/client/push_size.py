"""How many local steps a learner puts into each push."""

import contextlib
import math
import time
from collections.abc import Iterator

_WANTED_IDLE_SHARE = 0.07
_GAIN = 4
_MAX_STEPS = 64


class PushSize:
    """A learner that is kept waiting by a busy ps or a slow link makes more steps, and so pushes less often."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._size = 1.0
        self._idle_seconds = 0.0
        self._round_began = time.monotonic()

    @property
    def steps(self) -> int:
        return int(self._size)

    @contextlib.contextmanager
    def waiting(self) -> Iterator[None]:
        """Counts the time in which this process uses no CPU as idle."""
        began, cpu_before = time.monotonic(), time.process_time()
        yield
        self._idle_seconds += (time.monotonic() - began) - (time.process_time() - cpu_before)

    def end_round(self) -> None:
        now = time.monotonic()
        idle_share = self._idle_seconds / (now - self._round_began)
        growth = min(math.exp(_GAIN * (idle_share - _WANTED_IDLE_SHARE)), 2)
        self._size = min(max(self._size * growth, 1), _MAX_STEPS)
        self._idle_seconds = 0
        self._round_began = now
