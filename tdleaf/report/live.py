"""Keeps a run's report up to date while the run trains."""

import contextlib
import time

from tdleaf.errors import Error
from tdleaf.ratings.ratings import RATINGS_FILE
from tdleaf.report.page import write_runs
from tdleaf.report.reported_run import ReportedRun
from tdleaf.report.templates import REPORT_FILE
from tdleaf.runs.lock import HeldFolder

_POLL_SECONDS, _PERIOD_SECONDS, _SAVED_SECONDS = 0.25, 5, 60
_START_SECONDS = 60  # the engine may have to be compiled first
_PAGES_SHARE, _INSIDES_SHARE = 0.008, 0.006  # of the workers' cores


def write_first_page(held: HeldFolder) -> None:
    """It needs neither the engine nor TensorFlow. A page that shows the network already keeps doing so."""
    with contextlib.suppress(Error, OSError):
        if not (held.path / REPORT_FILE).exists():
            write_runs(
                [ReportedRun(held.run, held.run.name, is_live=True)], [None], held.path / REPORT_FILE, _START_SECONDS
            )


def _ratings_stamp(held: HeldFolder) -> int:
    with contextlib.suppress(OSError):
        return (held.path / RATINGS_FILE).stat().st_mtime_ns
    return 0


def keep_reporting(held: HeldFolder, game: str, cores: int) -> None:
    """Never returns. Writes the page with each new rating, and every few seconds to show that the run is alive.

    On a slow machine or in a long run the pauses grow, so that the report takes only a small share of the `cores`.
    """
    from tdleaf.report.insides import Insides

    insides, insides_due, rested_at, period = None, 0.0, 0.0, float(_PERIOD_SECONDS)
    while True:
        stamp, started = _ratings_stamp(held), time.process_time()
        with contextlib.suppress(Error, OSError):  # the chief warns of a full disk, and of a folder that is gone
            run = ReportedRun(held.run, held.run.name)
            rated = run.rated(run.leader)
            if not insides or (rated and rated.update > insides.moment.update and time.monotonic() > insides_due):
                insides, cost = Insides.of(run, game), time.process_time() - started
                insides_due = time.monotonic() + cost / (_INSIDES_SHARE * cores)
                started += cost
            write_runs([run], [insides], held.path / REPORT_FILE, period)
        # A new rating may use what earlier pages have left of the share, and so usually shows at once.
        now, rest_seconds = time.monotonic(), (time.process_time() - started) / (_PAGES_SHARE * cores)
        rested_at = max(rested_at, now - _SAVED_SECONDS) + rest_seconds
        due, period = now + period, max(_PERIOD_SECONDS, 2 * rest_seconds)
        while time.monotonic() < due and (time.monotonic() < rested_at or _ratings_stamp(held) == stamp):
            time.sleep(_POLL_SECONDS)
