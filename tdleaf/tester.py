"""The tester: rates frozen snapshots, as a live run's chief hands them out or from a finished run's checkpoints."""

import logging
import secrets
import time
from collections.abc import Sequence
from pathlib import Path

from tdleaf.cluster.client.cluster_client import ClusterClient
from tdleaf.cluster.control.run_log import RunLog
from tdleaf.cluster.protocol import ProcessConfig
from tdleaf.evaluation.rater import Rater
from tdleaf.evaluation.rating_jobs import RatingJob, RatingRunner
from tdleaf.runs.checkpoints import Damaged, read_checkpoint, stored_updates
from tdleaf.runs.folder import RunFolder

_log = logging.getLogger(__name__)
_POLL_SECONDS = 0.5
_TICKET_SECONDS = 30  # the trial that a ticket earned may have gone to another tester, or down with the ps
_STORED_TRIAL_SECONDS = 4


def run_tester(seat: ProcessConfig, examiner: RatingRunner, duty: float = 1) -> None:
    """Rests so as to use the share `duty` of one core. Ends only through its link."""
    link = ClusterClient(seat, "tester")
    while True:
        link.figures["ticket"], renewal = secrets.token_hex(6), time.monotonic() + _TICKET_SECONDS
        link.tell()
        taken: Sequence[bytes] = ()
        while not len(taken) and time.monotonic() < renewal:
            time.sleep(_POLL_SECONDS / (4 if link.orders.closing else 1))
            taken = link.call(lambda connection: connection.run(connection.member.take_trial, seconds=60))
        if len(taken):
            link.figures["ticket"], started, closing = None, time.monotonic(), link.orders.closing
            result = examiner.run(RatingJob.decode(taken[0]), hurry=lambda: link.orders.closing != closing)  # noqa: B023
            link.tell(result=result)
            rested = time.monotonic() + (time.monotonic() - started) * (1 / duty - 1)
            while time.monotonic() < rested and not link.orders.closing:
                time.sleep(_POLL_SECONDS / 4)


def rate_stored(folder: Path, examiner: RatingRunner) -> None:
    """Rates each checkpoint that has no rating, and gives the newest more games."""
    run, rater, journal = RunFolder(str(folder)), Rater(folder), RunLog(folder)
    updates = stored_updates(run)
    for update in updates:
        try:
            checkpoint = read_checkpoint(run, update)
        except Damaged as damage:
            _log.warning("%s Passing over it.", damage)
            continue
        for network, weights in checkpoint.weights.items():
            counters = checkpoint.counters[network]
            if update == updates[-1] or (update and f"{network}@{counters['updates']}" not in rater.ratings.snapshots):
                journal.rating(rater, examiner.run(rater.new_trial(network, weights, counters, _STORED_TRIAL_SECONDS)))
