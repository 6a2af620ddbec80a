"""Talks to the ps in the background, while a worker plays on.

Results are collected at fixed points, never whenever they arrive, so that one worker always does the same.
"""

import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor


class Courier:
    """Runs one errand at a time in a thread, and notes whether the process is kept waiting for them."""

    def __init__(self) -> None:
        self._thread = ThreadPoolExecutor(1)
        self._errand: Future[Callable[[], None]] | None = None
        self._since = time.monotonic(), time.process_time()
        self.idle_share = 0.0

    def finish(self) -> None:
        """Waits for the errand, and then runs what it returned in this thread."""
        if errand := self._errand:
            waited = time.monotonic(), time.process_time()
            then = errand.result()
            self._errand, now = None, (time.monotonic(), time.process_time())
            self.idle_share = ((now[0] - waited[0]) - (now[1] - waited[1])) / (now[0] - self._since[0])
            self._since = now
            then()

    def start(self, errand: Callable[[], Callable[[], None]]) -> None:
        self._errand = self._thread.submit(errand)
