"""Time that leaves out suspension, and waits that are neither silent nor endless."""

import logging
import math
import time

_log = logging.getLogger(__name__)
_REPEAT_SECONDS = 10
_MAX_REPEAT_SECONDS = 60
_ENDLESS_REPEAT_SECONDS = 3600


class Stopwatch:
    """Counts the time for which this process has been running, if it is read every `step_seconds` or more often.

    A longer gap between two readings is taken for Ctrl-Z or a sleeping machine, and counts as one step.
    """

    def __init__(self, seconds: float = 0, step_seconds: float = 1.5) -> None:
        self._seconds = seconds
        self._step_seconds = step_seconds
        self._read_at = time.monotonic()

    def read(self) -> float:
        now = time.monotonic()
        self._seconds += min(now - self._read_at, self._step_seconds)
        self._read_at = now
        return self._seconds


class Wait:
    """Poll `is_over`, at least every `step_seconds`, while waiting for `what`. It says so from time to time."""

    def __init__(
        self, what: str, seconds: float, *, speaks: bool = True, quiet_seconds: float = 3, step_seconds: float = 1.5
    ) -> None:
        self._what = what
        self._seconds = seconds
        self._speaks = speaks
        self._stopwatch = Stopwatch(step_seconds=step_seconds)
        self._next_word = quiet_seconds

    def is_over(self, reason: str = "") -> bool:
        waited = self._stopwatch.read()
        if self._next_word <= waited < self._seconds and self._speaks:
            why = f" ({reason})" if reason else ""
            is_endless = math.isinf(self._seconds)
            how_long = "" if is_endless else f", for up to {self._seconds - waited:.0f} s more"
            _log.info("Waiting for %s%s%s.", self._what, why, how_long)
            longest_silence = _ENDLESS_REPEAT_SECONDS if is_endless else _MAX_REPEAT_SECONDS
            self._next_word = waited + min(max(_REPEAT_SECONDS, waited / 2), longest_silence)
        return waited >= self._seconds

    def failure(self) -> str:
        return f"Gave up after {self._seconds:.0f} s of waiting for {self._what}."
