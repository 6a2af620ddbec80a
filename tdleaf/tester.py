"""The tester measures strength. It plays frozen snapshots of the global network against players of known ratings.

A live run's chief hands out the snapshots. For a run that has ended, they are its checkpoints.
"""

import logging
import secrets
import time
from pathlib import Path

from tdleaf.agents.game_kinds import kind_of
from tdleaf.cluster.client.session import Session, monitored_session
from tdleaf.cluster.control.run_log import RunLog
from tdleaf.cluster.protocol import ProcessConfig, decode
from tdleaf.ratings.jobs import RatingJob, RatingResult, RatingRunner
from tdleaf.ratings.keeper import RatingKeeper
from tdleaf.ratings.snapshots import player_name
from tdleaf.runs.checkpoints import read_checkpoint, stored_updates
from tdleaf.runs.folder import Damaged, RunFolder
from tdleaf.runs.standing import read_ratings
from tdleaf.system.console import print_if_heard

_log = logging.getLogger(__name__)

_POLL_SECONDS = 0.125
_TICKET_SECONDS = 30  # the job that a ticket earned may have gone to another tester, or down with the ps
_JOB_TRANSFER_SECONDS = 600
_JOB_SLACK_SECONDS = 0.5
_OLD_CHECKPOINT_SECONDS, _NEWEST_CHECKPOINT_SECONDS = 4, 20


def run_tester(process: ProcessConfig, runner: RatingRunner, duty: float = 1) -> None:
    """The chief sizes each job for the share `duty` of one core. If a job takes longer, the tester rests to make up."""
    with monitored_session(process, "tester") as session:  # a tf.compat.v1.train.MonitoredTrainingSession
        while not session.should_stop():
            job = _wait_for_job(session)

            started = time.process_time()
            result = runner.run(job, hurry=lambda: session.orders.closing and not job.is_last)  # noqa: B023
            if not process.is_local:  # beside a chief, the chief's own line is enough
                _print_rating(session.plan.run.name, runner.game, result)
            session.tell_chief(result)

            rested_at = time.monotonic() + (time.process_time() - started - _JOB_SLACK_SECONDS - job.seconds) / duty
            while time.monotonic() < rested_at and not session.orders.closing:
                time.sleep(_POLL_SECONDS)


def _wait_for_job(session: Session) -> RatingJob:
    while True:
        session.ticket = secrets.token_hex(6)
        session.tell_chief()
        renewal = time.monotonic() + _TICKET_SECONDS
        while time.monotonic() < renewal:
            time.sleep(_POLL_SECONDS if session.orders.closing else 4 * _POLL_SECONDS)
            for job in session.call(lambda ps: ps.run(ps.member.take_rating_job, seconds=_JOB_TRANSFER_SECONDS)):
                session.ticket = None
                return decode(job, RatingJob)


def _print_rating(run: str, game: str, result: RatingResult) -> None:
    anchor = kind_of(game).anchor
    rating = f"{result.rating(anchor).text_or_bound()} against {anchor}" if result.games else "not rated"
    print_if_heard([f"{player_name(run, result.snapshot.name)}: {rating}, by these {result.games} games alone"])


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
