"""What the chief knows of its launch, and the steps of its loop. `chief.py` has the loop."""

import contextlib
import dataclasses
import logging
import os

from tdleaf.agents import schedule
from tdleaf.cluster.control.checkpointing import Saver, named_counters
from tdleaf.cluster.control.fleet import Fleet
from tdleaf.cluster.control.progress import Progress
from tdleaf.cluster.control.rating_scheduler import RatingScheduler, gap_seconds
from tdleaf.cluster.control.run_log import RunLog
from tdleaf.cluster.control.tuning import copy_one_network
from tdleaf.cluster.gate.invitations import read_invitations
from tdleaf.cluster.protocol import ChiefState, Heartbeat, Orders, decode, encode
from tdleaf.cluster.ps.connection import Connection, Feeds
from tdleaf.cluster.start import Start
from tdleaf.errors import Error
from tdleaf.ratings.keeper import RatingKeeper
from tdleaf.runs.checkpoints import RunState, read_checkpoint
from tdleaf.runs.folder import DESCRIPTION_FILE, Damaged
from tdleaf.runs.metrics import StartRecord
from tdleaf.runs.standing import read_ratings
from tdleaf.runs.status import progress_line
from tdleaf.system.console import ProgressLine
from tdleaf.system.shared_state import SharedState
from tdleaf.system.waiting import Stopwatch

_log = logging.getLogger(__name__)
_LONGEST_TICK_SECONDS = 4  # a longer pause is a suspension, and does not count against the limit
_STALL_SECONDS = 9
_TUNING_ENDS = 0.85  # a copy made later would have no time to show its worth
_ABANDONED_SESSIONS = 20
_TIMEOUTS_OF_A_HANG = 4
_UNLIMITED = 1 << 62


def _first_state(start: Start, saved: RunState, log: RunLog) -> ChiefState:
    total, caller = saved.total, os.environ.get("TDLEAF_CALLER", "")
    if total.updates:
        _log.info("Resuming from update %d, after %s positions.", total.updates, f"{total.positions:,}")
    record = StartRecord(updates=total.updates, core_seconds=total.cpu_us / 1e6, changes=start.changes, caller=caller)
    log.record("start", record)
    state = ChiefState(first_position=total.positions, tuned=dict(saved.tuned), credits={"": saved.volunteers})
    if start.launch.job and start.launch.job == saved.job.name:
        _log.info("The job %s has used %.1f minutes of its limit already.", saved.job.name, saved.job.seconds / 60)
        state.elapsed_seconds, state.first_position = saved.job.seconds, saved.job.first_position
    return state


class Coordinator:
    """`failure` says why the launch must end early, or is empty."""

    _connection: Connection

    def __init__(self, start: Start, shared: SharedState[ChiefState], saver: Saver, log: RunLog) -> None:
        self._start, self._shared, self._saver, self._log = start, shared, saver, log
        earlier_state, saved = shared.read(), saver.saved
        self.state = earlier_state or _first_state(start, saved.state, log)
        shared.write(self.state)
        self.is_closing = False
        self.failure = ""

        now = self.state.elapsed_seconds
        self._stopwatch = Stopwatch(now, _LONGEST_TICK_SECONDS)
        self.fleet = Fleet()
        self.progress = Progress(start.launch, self.state.first_position, saved.state.counters, now)
        keeper = RatingKeeper(start.held.path, read_ratings(start.held.run), start.player)
        self._ratings = RatingScheduler(keeper, log, self.fleet, start.tester_duty, now)
        if not earlier_state:  # gains are counted from the run's first network, and from this launch's
            if saved.state.total.updates:
                with contextlib.suppress(Damaged):
                    self._ratings.add_baselines(read_checkpoint(start.held.run, 0))
            self._ratings.add_baselines(saved)
        self._progress_line = ProgressLine()
        self._has_explained_refill = False
        self._timeouts = 0
        self._invited: set[str] = set()

    def connect(self, connection: Connection) -> None:
        self._connection, saved = connection, self._saver.saved

        def feeds() -> list[Feeds]:
            if self.state.status:
                _log.warning("The ps has lost its state. Going back to update %d.", saved.state.total.updates)
                self.state.tuned = dict(saved.state.tuned)
            return [own | self._control_feeds() for own in self._saver.begin_epoch(connection)]

        if connection.restore_if_empty(feeds):
            self.progress.start_over(saved.state.counters, self._stopwatch.read())
            self._ratings.roll_back(saved.state.counters)
            self._log.begin_at(saved, self._start.run.config)
        self.progress.moved_at = self._stopwatch.read()

    def _control_feeds(self) -> Feeds:
        fleet, ops = self.fleet, self._connection.chief
        orders = Orders(
            shares=fleet.shares(),
            learning_hosts=fleet.learning_hosts,
            beat_seconds=fleet.beat_seconds,
            tuned=self.state.tuned,
            set_aside=self.state.set_aside,
            closing=self.is_closing,
            finished=self.state.finished,
        )
        limit = 0 if self.is_closing else self.progress.position_limit or _UNLIMITED
        return {ops.orders: encode(orders), ops.limit: limit}

    def tick(self) -> None:
        """The counters are read last, so that they are never behind a checkpoint that a hook has written."""
        connection, feeds = self._connection, self._control_feeds()
        hooks = not self.is_closing and self.has_its_folder()
        messages = connection.run_on_all(connection.chief.tick, lambda _: feeds, hooks=hooks)[0]
        self._timeouts, now = 0, self._stopwatch.read()
        heartbeats = [decode(message, Heartbeat) for message in messages]
        self.fleet.hear(heartbeats, now)
        self._ratings.hear(heartbeats)
        self.progress.note(named_counters(connection, connection.run(connection.chief.read_counters)), now)
        self._share_state(heartbeats, now)

    def _share_state(self, heartbeats: list[Heartbeat], now: float) -> None:
        state, fleet = self.state, self.fleet
        state.elapsed_seconds = now
        state.credits |= {heartbeat.id: heartbeat.credits for heartbeat in heartbeats if heartbeat.credits}
        state.host_positions = fleet.positions_by_launch()
        state.rollout_cores = fleet.cores("rollout")
        caught = {guest for heartbeat in heartbeats for guest in heartbeat.set_aside}
        state.set_aside = sorted({*state.set_aside, *caught, *self._withdrawn_invitations()})
        status = self.progress.status(fleet, self._ratings.keeper.ratings.current)
        state.status = dataclasses.replace(status, volunteers=state.volunteers)
        self._shared.write(state)

    def _withdrawn_invitations(self) -> set[str]:
        """Those that have gone since the last tick. The gate warns of a file that cannot be read."""
        before = self._invited
        with contextlib.suppress(Error, OSError):
            invitations = read_invitations(self._start.held.path)
            self._invited = set(invitations.names if invitations else ())
        return before - self._invited

    def has_its_folder(self) -> bool:
        return self._start.held.is_in_place() and self._start.held.run.exists(DESCRIPTION_FILE)

    def watch(self) -> None:
        """Shows progress, and warns of what holds it up."""
        progress, status = self.progress, self.state.status
        assert status is not None
        self._progress_line.show(lambda: progress_line(status, progress.now, self._log.anchor))
        if status.buffer_fill < 0.5 and not self._has_explained_refill:
            self._has_explained_refill = True
            _log.info("The replay buffer is refilling with new games. Updates are fewer until it is full.")
        if not self.has_its_folder():
            self.failure = f"The folder {self._start.held.place} has been moved or deleted, so training has stopped."
        if (still := progress.now - progress.moved_at) > _STALL_SECONDS:
            self._log.warn("stall", f"Updates have stalled for {still:.0f} s: {self.fleet.cause_of_stall()}.")
            if still > self._start.launch.wait_seconds:
                self.failure = f"Gave up after {still:.0f} s without progress: {self.fleet.cause_of_stall()}."
        if progress.lately.refused_not_finite:
            self._log.warn("not finite", "Gradients that are not finite are being refused. Lower learning_rate.")

    def rate_and_tune(self) -> None:
        progress, config = self.progress, self._start.run.config
        gap = gap_seconds(progress.age_seconds(self.fleet), progress.budget_seconds)
        self._ratings.hand_out(self._connection, progress.counters, progress.now, gap)
        if config.tuning and config.population > 1 and progress.share_done < _TUNING_ENDS:
            ratings = self._ratings.keeper.ratings
            copy_one_network(self._connection, ratings, progress.counters, self.state.tuned, self._log)

    @property
    def expects_last_ratings(self) -> bool:
        return bool(self.fleet.count("tester") and self._ratings.unrated(self.progress.counters) and not self.failure)

    def hand_out_last_ratings(self) -> None:
        self._ratings.hand_out_last(self._connection, self.progress.counters, self.progress.now)

    def sweep_abandoned_sessions(self) -> None:
        if self.fleet.abandoned_sessions >= max(_ABANDONED_SESSIONS, len(self.fleet.members)):
            self.fleet.abandoned_sessions = 0
            self._connection.sweep_sessions()

    def count_timeout(self) -> None:
        """A TensorFlow server can hang for good. The launcher replaces one when `hangs` rises."""
        self._timeouts += 1
        if self._timeouts % _TIMEOUTS_OF_A_HANG == 0:
            self.state.hangs += 1
            self._shared.write(self.state)

    def summary_seconds(self) -> float:
        return min(max(self.progress.now / 100, 2), 60)

    def summarise(self) -> None:
        rates, tuned = {}, self.state.tuned
        for index, (name, own) in enumerate(self.progress.counters.items()):
            config = schedule.scheduled(self._start.run.config.member(index), own.experience, tuned.get(name))
            rates[name] = own.stage(config).learning_rate
        summary = self.progress.summary(self.fleet, self._ratings.keeper.ratings.current)
        self._log.record_progress(dataclasses.replace(summary, volunteers=self.state.volunteers), rates)

    def save(self) -> None:
        """The status takes the checkpoint's counters, so that it is not behind them even if the ps dies now."""
        self._saver.save(self._connection, self.state)
        self.progress.note(self._saver.saved.state.counters, self.progress.now)
        self._share_state([], self.progress.now)

    def save_for_the_last_time(self) -> None:
        self._progress_line.clear()
        self.failure = self._saver.save_or_rescue(self._connection, self.state, self.failure)
