"""The tester: rates frozen snapshots, as a live run's chief hands them out or from a finished run's checkpoints."""

import logging
import secrets
import time
from pathlib import Path

from tdleaf.cluster.client.cluster_client import ClusterClient
from tdleaf.cluster.control.run_log import RunLog
from tdleaf.cluster.protocol import ProcessConfig, decode
from tdleaf.ratings.jobs import RatingJob, RatingRunner
from tdleaf.ratings.keeper import RatingKeeper
from tdleaf.runs.checkpoints import read_checkpoint, stored_updates
from tdleaf.runs.folder import Damaged, RunFolder
from tdleaf.runs.stored_ratings import read_ratings

_log = logging.getLogger(__name__)
_POLL_SECONDS = 0.5
_TICKET_SECONDS = 30  # the job that a ticket earned may have gone to another tester, or down with the ps
_JOB_TRANSFER_SECONDS = 600
_JOB_SLACK_SECONDS = 0.5
_OLD_CHECKPOINT_SECONDS, _NEWEST_CHECKPOINT_SECONDS = 4, 20


def run_tester(process: ProcessConfig, runner: RatingRunner, duty: float = 1) -> None:
    """Never returns: the `ClusterClient` ends the process.

    The chief sizes each job for the share `duty` of one core. If a job takes longer, the tester rests to make up.
    """
    cluster = ClusterClient(process, "tester")
    while True:
        job = _wait_for_job(cluster)
        started = time.process_time()
        cluster.tell_chief(runner.run(job, hurry=lambda: cluster.orders.closing and not job.is_last))  # noqa: B023
        rested_at = time.monotonic() + (time.process_time() - started - _JOB_SLACK_SECONDS - job.seconds) / duty
        while time.monotonic() < rested_at and not cluster.orders.closing:
            time.sleep(_POLL_SECONDS / 4)


def _wait_for_job(cluster: ClusterClient) -> RatingJob:
    while True:
        cluster.ticket = secrets.token_hex(6)
        cluster.tell_chief()
        renewal = time.monotonic() + _TICKET_SECONDS
        while time.monotonic() < renewal:
            time.sleep(_POLL_SECONDS / 4 if cluster.orders.closing else _POLL_SECONDS)
            for job in cluster.call(lambda ps: ps.run(ps.member.take_rating_job, seconds=_JOB_TRANSFER_SECONDS)):
                cluster.ticket = None
                return decode(job, RatingJob)


def rate_stored(run: RunFolder, runner: RatingRunner, player: str) -> None:
    """Rates each checkpoint that has no rating, and gives the newest more games."""
    keeper, log = RatingKeeper(Path(run.root), read_ratings(run), player), RunLog(run, runner.game)
    updates = stored_updates(run)
    for update in updates:
        try:
            checkpoint = read_checkpoint(run, update)
        except Damaged as damage:
            _log.warning("%s Passing over it.", damage)
            continue
        is_newest = update == updates[-1]
        seconds = _NEWEST_CHECKPOINT_SECONDS if is_newest else _OLD_CHECKPOINT_SECONDS
        for network, weights in checkpoint.weights.items():
            snapshot = checkpoint.state.counters[network].snapshot(network)
            if not update:
                keeper.add_baseline(snapshot, weights)
            if is_newest or (update and snapshot.name not in keeper.ratings.scale):
                log.file_rating(keeper, runner.run(keeper.new_job(snapshot, weights, seconds, is_last=True)))
