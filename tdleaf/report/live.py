"""Rewrites a run's report while the run trains."""

import contextlib
import time

from tdleaf.errors import Error
from tdleaf.runs.lock import HeldFolder

_FIRST_SECONDS, _PERIOD_SECONDS = 20, 60
_CPU_SHARE = 0.015


def keep_reporting(held: HeldFolder, game: str, cores: int) -> None:
    """Never returns. On a slow machine the pauses grow, so that the report takes only a small share of the `cores`."""
    time.sleep(_FIRST_SECONDS)
    from tdleaf.report.page import REPORT_FILE, KeptInsides, write_report

    kept: KeptInsides = {}
    while True:
        started = time.process_time()
        with contextlib.suppress(Error, OSError):  # the chief warns of a full disk, and of a folder that is gone
            write_report([held.run], held.path / REPORT_FILE, game, kept)
        time.sleep(max(_PERIOD_SECONDS, (time.process_time() - started) / (_CPU_SHARE * cores)))
