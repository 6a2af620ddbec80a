"""The chief: fills the ps, keeps time, and alone writes checkpoints, summaries, metrics and ratings.

It can die and come back without harm: the networks live on the ps, and its own state in its host's shared memory.
"""

import contextlib
import dataclasses
import logging
import os
import signal
import time
from typing import Any

from tdleaf.agents import schedule
from tdleaf.cluster.control import checkpointing
from tdleaf.cluster.control.checkpointing import copy_one_network
from tdleaf.cluster.control.fleet import Fleet
from tdleaf.cluster.control.progress import Progress
from tdleaf.cluster.control.rating_scheduler import RatingScheduler, gap_seconds
from tdleaf.cluster.control.run_log import RunLog
from tdleaf.cluster.gate.invitations import read_invitations
from tdleaf.cluster.protocol import PLAYING_ROLES, ChiefState, Heartbeat, Layout, Orders, Plan, decode, encode
from tdleaf.cluster.ps.connection import Connection, Feeds, Lost, TimedOut, sweep_sessions
from tdleaf.cluster.ps.hooks import PeriodicHook, Timer
from tdleaf.cluster.start import Start
from tdleaf.errors import Error
from tdleaf.ratings.keeper import RatingKeeper
from tdleaf.runs.checkpoints import Checkpoint, JobProgress, read_checkpoint, resumed_checkpoint, write_checkpoint
from tdleaf.runs.description import read_description, write_description
from tdleaf.runs.folder import DESCRIPTION_FILE, Damaged
from tdleaf.runs.metrics import StartRecord
from tdleaf.runs.standing import read_ratings
from tdleaf.runs.status import progress_line
from tdleaf.system.console import ProgressLine
from tdleaf.system.processes import stop_on_signals
from tdleaf.system.shared_state import SharedState
from tdleaf.system.waiting import Stopwatch, Wait

_log = logging.getLogger(__name__)
_TICK_SECONDS = 0.5
_LONGEST_TICK_SECONDS = 4  # a longer pause is a suspension, and does not count against the limit
_STALL_SECONDS = 9
_LAST_RATINGS_SECONDS = 150
_TUNING_ENDS = 0.85  # a copy made later would have no time to show its worth
_ABANDONED_SESSIONS = 20
_TIMEOUTS_OF_A_HANG = 4
_UNLIMITED = 1 << 62


def run_chief(start: Start, ps_addresses: list[str], shared: SharedState[ChiefState]) -> None:
    Chief(start, ps_addresses, shared).run()


class Chief:
    _connection: Connection

    def __init__(self, start: Start, ps_addresses: list[str], shared: SharedState[ChiefState]) -> None:
        self._start = start
        self._ps_addresses = ps_addresses
        self._shared = shared
        self._stop = stop_on_signals(signal.SIGTERM)
        self._description = read_description(start.held.run)
        self._config = self._description.config
        self._log = RunLog(start.held.run, self._config.game)
        self._saved = resumed_checkpoint(start.held.run, self._description)
        earlier_state = shared.read()
        self._state = earlier_state or self._first_state()
        self._stopwatch = Stopwatch(self._state.elapsed_seconds, _LONGEST_TICK_SECONDS)

        now = self._state.elapsed_seconds
        self._fleet = Fleet()
        self._progress = Progress(start.launch, self._state.first_position, self._saved.state.counters, now)
        keeper = RatingKeeper(start.held.path, read_ratings(start.held.run), start.player)
        self._ratings = RatingScheduler(keeper, self._log, self._fleet, start.tester_duty, now)
        if not earlier_state:
            self._add_baselines()
        self._checkpoint_timer = Timer(lambda: start.launch.checkpoint_seconds)
        self._summary_timer = Timer(lambda: min(max(self._progress.now / 100, 2), 60))
        self._progress_line = ProgressLine()
        self._is_closing = False
        self._has_explained_refill = False
        self._failure = ""
        self._timeouts = 0
        self._invited: set[str] = set()

    def run(self) -> None:
        wait = None
        while not self._state.finished:
            try:
                self._connect()
                wait = None
                self._train()
                self._finish()
            except Lost as error:
                self._connection.close()
                if isinstance(error, TimedOut):
                    self._count_timeout()
                what = f"the ps at {self._ps_addresses[0]}"
                wait = wait or Wait(what, self._start.launch.wait_seconds, step_seconds=10)
                if wait.is_over(str(error)):
                    raise Error(f"{wait.failure()} The run resumes from its last checkpoint.") from error
                time.sleep(0.2)
        if self._failure:
            raise Error(self._failure)

    def _train(self) -> None:
        """Returns when it is time to close."""
        progress = self._progress
        while not self._is_closing:
            self._tick()
            self._watch()
            if progress.share_done >= 1 or self._failure or self._stop.is_set():
                self._is_closing = True
            else:
                self._rate_and_tune()
                self._sweep_abandoned_sessions()
                self._stop.wait(_TICK_SECONDS)

    def _finish(self) -> None:
        self._tick()
        if self._fleet.count("reception"):  # its next heartbeat has the volunteers' last credits
            self._stop.wait(2 * self._fleet.beat_seconds)
            self._tick()
        self._progress_line.clear()
        self._write_last_checkpoint()
        wait = Wait("the tester's last rating", _LAST_RATINGS_SECONDS, quiet_seconds=4)
        while self._fleet.count("tester") and self._ratings.unrated(self._progress.counters) and not self._failure:
            if wait.is_over() or self._stop.wait(_TICK_SECONDS / 4):
                break
            self._ratings.hand_out_last(self._connection, self._progress.counters, self._progress.now)
            self._tick()
        if self._has_its_folder():
            self._summarise(self._connection.run(self._connection.chief.read_counters))
        self._state.finished = True
        self._tick()

    # Beginning, and filling the ps.

    def _first_state(self) -> ChiefState:
        saved, total = self._saved.state, self._saved.state.total
        if total.updates:
            _log.info("Resuming from update %d, after %s positions.", total.updates, f"{total.positions:,}")
        record = StartRecord(
            updates=total.updates,
            core_seconds=total.cpu_us / 1e6,
            changes=self._start.changes,
            caller=os.environ.get("TDLEAF_CALLER", ""),
        )
        self._log.record("start", record)
        state = ChiefState(first_position=total.positions, tuned=dict(saved.tuned), credits={"": saved.volunteers})
        if self._start.launch.job and self._start.launch.job == saved.job.name:
            _log.info("The job %s has used %.1f minutes of its limit already.", saved.job.name, saved.job.seconds / 60)
            state.elapsed_seconds = saved.job.seconds
            state.first_position = saved.job.first_position
        self._shared.write(state)
        return state

    def _add_baselines(self) -> None:
        """Gains are counted from the run's first network, and from the one that this launch begins with."""
        if self._saved.state.total.updates:
            with contextlib.suppress(Damaged):
                self._ratings.add_baselines(read_checkpoint(self._start.held.run, 0))
        self._ratings.add_baselines(self._saved)

    def _plan(self) -> Plan:
        run = self._start.run
        return Plan(run=run, layout=Layout.of(run), epoch=self._description.epoch, verbose=self._start.launch.verbose)

    def _connect(self) -> None:
        self._connection = connection = Connection(self._ps_addresses, self._plan(), "chief")
        if connection.restore_if_empty(self._restore_feeds):
            self._progress.start_over(self._saved.state.counters, self._stopwatch.read())
            self._ratings.roll_back(self._saved.state.counters)
            self._log.begin_at(self._saved, self._config)
        self._progress.moved_at = self._stopwatch.read()
        checkpoints = PeriodicHook(self._checkpoint_timer, connection.chief.read_counters, self._save)
        summaries = PeriodicHook(self._summary_timer, connection.chief.read_counters, self._summarise)
        connection.open(hooks=[checkpoints, summaries])  # a tf.compat.v1.train.MonitoredTrainingSession

    def _restore_feeds(self) -> list[Feeds]:
        if self._state.status:
            _log.warning("The ps has lost its state. Going back to update %d.", self._saved.state.total.updates)
            self._state.tuned = dict(self._saved.state.tuned)
        self._description = dataclasses.replace(self._description, epoch=self._description.epoch + 1)
        with self._log.writing(DESCRIPTION_FILE):
            write_description(self._start.held.path, self._description)
        ops = self._connection.chief
        feeds = {ops.plan: encode(self._plan()), ops.start_positions: self._start.start_positions}
        feeds |= self._control_feeds()
        return [feeds | own for own in checkpointing.checkpoint_feeds(self._connection, self._saved)]

    # Each tick.

    def _control_feeds(self) -> Feeds:
        fleet, ops = self._fleet, self._connection.chief
        orders = Orders(
            shares=fleet.shares(),
            learning_hosts=fleet.learning_hosts,
            beat_seconds=fleet.beat_seconds,
            tuned=self._state.tuned,
            set_aside=self._state.set_aside,
            closing=self._is_closing,
            finished=self._state.finished,
        )
        limit = 0 if self._is_closing else self._progress.position_limit or _UNLIMITED
        return {ops.orders: encode(orders), ops.limit: limit}

    def _tick(self) -> None:
        """Gives orders, hears the fleet, and shares what it has learned."""
        hooks = not self._is_closing and self._has_its_folder()
        feeds, saved_before = self._control_feeds(), self._saved
        table, messages = self._connection.run_on_all(self._connection.chief.tick, lambda _: feeds, hooks=hooks)[0]
        self._timeouts = 0
        now = self._stopwatch.read()
        heartbeats = [decode(message, Heartbeat) for message in messages]
        counters = checkpointing.named_counters(self._config, table)
        self._progress.note(counters if self._saved is saved_before else self._saved.state.counters, now)  # the newer
        self._fleet.hear(heartbeats, now)
        self._ratings.hear(heartbeats)
        self._share_state(heartbeats, now)

    def _share_state(self, heartbeats: list[Heartbeat], now: float) -> None:
        state, fleet = self._state, self._fleet
        state.elapsed_seconds = now
        state.credits |= {heartbeat.id: heartbeat.credits for heartbeat in heartbeats if heartbeat.credits}
        state.host_positions = fleet.positions_by_launch()
        state.rollout_cores = fleet.cores("rollout")
        caught = {guest for heartbeat in heartbeats for guest in heartbeat.set_aside}
        state.set_aside = sorted({*state.set_aside, *caught, *self._withdrawn_invitations()})
        status = self._progress.status(fleet, self._ratings.keeper.ratings.current)
        state.status = dataclasses.replace(status, volunteers=state.volunteers)
        self._shared.write(state)

    def _withdrawn_invitations(self) -> set[str]:
        """Those that have gone since the last tick. The gate warns of a file that cannot be read."""
        before = self._invited
        with contextlib.suppress(Error, OSError):
            invitations = read_invitations(self._start.held.path)
            self._invited = set(invitations.names if invitations else ())
        return before - self._invited

    def _watch(self) -> None:
        """Shows progress, and warns of what holds it up."""
        progress, status = self._progress, self._state.status
        assert status is not None
        self._progress_line.show(lambda: progress_line(status, progress.now, self._log.anchor))
        if status.buffer_fill < 0.5 and not self._has_explained_refill:
            self._has_explained_refill = True
            _log.info("The replay buffer is refilling with new games. Updates are fewer until it is full.")
        if not self._has_its_folder():
            self._failure = f"The folder {self._start.held.place} has been moved or deleted, so training has stopped."
        if (still := progress.now - progress.moved_at) > _STALL_SECONDS:
            lacks_trainer = self._fleet.count("rollout") and not self._fleet.count("trainer", "gpu")
            missing = "worker" if not self._fleet.count(*PLAYING_ROLES) else "trainer" if lacks_trainer else None
            cause = (
                f"no {missing} is connected. Start one with `tdleaf {missing}`" if missing else "see the workers' logs"
            )
            self._log.warn("stall", f"Updates have stalled for {still:.0f} s: {cause}.")
            if still > self._start.launch.wait_seconds:
                self._failure = f"Gave up after {still:.0f} s without progress: {cause}."
        if progress.lately.refused_not_finite:
            self._log.warn("not finite", "Gradients that are not finite are being refused. Lower learning_rate.")

    def _rate_and_tune(self) -> None:
        progress, config = self._progress, self._config
        gap = gap_seconds(progress.age_seconds(self._fleet), progress.budget_seconds)
        self._ratings.hand_out(self._connection, progress.counters, progress.now, gap)
        if config.tuning and config.population > 1 and progress.share_done < _TUNING_ENDS:
            ratings = self._ratings.keeper.ratings
            copy_one_network(self._connection, ratings, progress.counters, self._state.tuned, self._log)

    def _sweep_abandoned_sessions(self) -> None:
        if self._fleet.abandoned_sessions >= max(_ABANDONED_SESSIONS, len(self._fleet.members)):
            self._fleet.abandoned_sessions = 0
            sweep_sessions(self._ps_addresses)

    def _count_timeout(self) -> None:
        """A TensorFlow server can hang for good. The launcher replaces one when `hangs` rises."""
        self._timeouts += 1
        if self._timeouts % _TIMEOUTS_OF_A_HANG == 0:
            self._state.hangs += 1
            self._shared.write(self._state)

    # Writing.

    def _has_its_folder(self) -> bool:
        return self._start.held.is_in_place() and self._start.held.run.exists(DESCRIPTION_FILE)

    def _summarise(self, table: Any) -> None:
        self._progress.note(checkpointing.named_counters(self._config, table), self._stopwatch.read())
        summary = self._progress.summary(self._fleet, self._ratings.keeper.ratings.current)
        self._log.record_progress(
            dataclasses.replace(summary, volunteers=self._state.volunteers), self._learning_rates()
        )

    def _learning_rates(self) -> dict[str, float]:
        rates = {}
        for index, (name, own) in enumerate(self._progress.counters.items()):
            config = schedule.scheduled(self._config.member(index), own.experience, self._state.tuned.get(name))
            rates[name] = own.stage(config).learning_rate
        return rates

    def _read_checkpoint(self) -> Checkpoint:
        job = JobProgress(
            name=self._start.launch.job, seconds=self._progress.now, first_position=self._state.first_position
        )
        return checkpointing.checkpoint_from_ps(self._connection, self._state, job)

    def _save(self, _: Any) -> None:
        self._write(self._read_checkpoint())

    def _write(self, checkpoint: Checkpoint) -> bool:
        """Also keeps it in memory, so that a ps that dies while the disk is full loses no more than usual."""
        self._saved = checkpoint
        self._log.plot_weights(checkpoint)
        with self._log.writing("a checkpoint"):
            write_checkpoint(self._start.held.path, checkpoint)
            return True
        return False

    def _write_last_checkpoint(self) -> None:
        held = self._start.held
        checkpoint = self._read_checkpoint()
        if held.run.exists(DESCRIPTION_FILE) and self._write(checkpoint):
            if not held.is_in_place():
                self._failure += f" Its last checkpoint is in {os.path.realpath(held.path)}."
            return
        self._failure = self._failure or f"The last checkpoint could not be written to {held.place}. Free some space."
        with contextlib.suppress(OSError):
            rescued = checkpointing.rescue(self._start.run.name, self._description, checkpoint)
            self._failure += f" The run's last state is saved as {rescued}."
