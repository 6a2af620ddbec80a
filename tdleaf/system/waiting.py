"""No wait is silent, and none is endless."""

import logging
import time

_log = logging.getLogger(__name__)
_REPEAT_SECONDS = 10
_MAX_REPEAT_SECONDS = 60


class Wait:
    """Poll `is_over` while waiting for `what`; it says so from time to time."""

    def __init__(self, what: str, seconds: float, speaks: bool = True, quiet_seconds: float = 3) -> None:
        self._what, self._seconds, self._speaks = what, seconds, speaks
        self._started = time.monotonic()
        self._next_word = quiet_seconds

    def is_over(self, reason: str = "") -> bool:
        waited = time.monotonic() - self._started
        if self._next_word <= waited < self._seconds and self._speaks:
            why = f" ({reason})" if reason else ""
            _log.info("Waiting for %s%s, for up to %.0f s more.", self._what, why, self._seconds - waited)
            self._next_word = waited + min(max(_REPEAT_SECONDS, waited / 2), _MAX_REPEAT_SECONDS)
        return waited >= self._seconds

    def failure(self) -> str:
        return f"Gave up after {self._seconds:.0f} s of waiting for {self._what}."
