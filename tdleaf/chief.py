"""The chief: fills the ps, keeps time, and alone writes checkpoints, summaries, metrics and ratings.

It can die and come back without harm: the networks live on the ps, and when the start began is on the noticeboard.
"""

import collections
import dataclasses
import json
import logging
import secrets
import signal
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tdleaf.agents.schedule import new_share
from tdleaf.cluster.control import checkpointing as keeping
from tdleaf.cluster.control.fleet import Fleet
from tdleaf.cluster.control.rating_scheduler import RatingScheduler
from tdleaf.cluster.control.run_log import RunLog
from tdleaf.cluster.protocol import Counters, Orders, Plan
from tdleaf.cluster.ps.hooks import PeriodicHook, Timer
from tdleaf.cluster.ps.session import Connection, Lost, TimedOut, rows, sweep_sessions
from tdleaf.config.settings import Config, Launch
from tdleaf.errors import Error
from tdleaf.runs import status
from tdleaf.runs.checkpoints import Checkpoint, write_checkpoint
from tdleaf.runs.description import next_epoch
from tdleaf.runs.folder import RunFolder
from tdleaf.system.console import ProgressLine
from tdleaf.system.processes import SharedState, stop_on_signals
from tdleaf.system.waiting import Wait

_log = logging.getLogger(__name__)
_TICK_SECONDS = 0.5
_RATE_TICKS = 10
_STALL_SECONDS = 9
_LAST_RATINGS_SECONDS = 90
_TUNING_ENDS = 0.85  # a copy made later would have no time to show its worth
_ABANDONED_SESSIONS = 20
_TIMEOUTS_OF_A_HANG = 4
_UNLIMITED = 1 << 62


@dataclass(frozen=True)
class Brief:
    folder: Path
    config: Config
    launch: Launch
    ps_address: str
    board: SharedState
    starts: bytes
    core_minutes: float  # what this start is expected to use
    tester_duty: float
    changes: dict[str, Any]  # the settings that differ from the last start's


class Chief:
    _connection: Connection

    def __init__(self, brief: Brief) -> None:
        self._brief, self._stop = brief, stop_on_signals(signal.SIGTERM)
        self._fleet, self._journal = Fleet(), RunLog(brief.folder)
        self._proctor = RatingScheduler(brief.folder, self._journal, brief.tester_duty, self._freeze)
        self._saved = keeping.stored_or_new(brief.folder, brief.config)
        self._counters = self._saved.counters
        self._plotted = [self._counters] * 2  # at the last two summaries that differed
        self._notice = brief.board.read() or self._begin()
        self._tuned = self._notice["tuned"]
        self._recent: collections.deque[tuple[float, dict[str, Counters]]] = collections.deque(maxlen=_RATE_TICKS)
        self._moved_at, self._closing, self._failure = time.monotonic(), False, ""
        self._checkpoint_timer = Timer(lambda: brief.launch.checkpoint_seconds)
        self._summary_timer = Timer(lambda: min(max(self._elapsed / 100, 2), 60))
        self._ticker, self._timeouts = ProgressLine(), 0

    def _begin(self) -> dict[str, Any]:
        brief, saved = self._brief, self._saved
        if saved.total("updates"):
            _log.info(
                "Resuming from update %d, after %s positions.", saved.total("updates"), f"{saved.total('positions'):,}"
            )
        self._journal.note("start", updates=saved.total("updates"), changes=brief.changes)
        self._write(saved)
        # What the user has just asked for overrules what tuning had chosen.
        overruled = {*brief.changes, *(("nodes", "depth") if {"nodes", "depth"} & set(brief.changes) else ())}
        tuned = {name: {key: own[key] for key in own.keys() - overruled} for name, own in saved.tuned.items()}
        share = new_share(brief.core_minutes, saved.total("cpu_us") / 60e6)
        origin = {"started": time.monotonic(), "first_position": saved.total("positions"), "new_share": share}
        return origin | {"tuned": {} if "networks" in overruled else tuned}

    def _plan(self, epoch: int = 0) -> Plan:
        brief = self._brief
        run_id, launch = RunFolder(str(brief.folder)).description()["id"], brief.launch
        start = {key: self._notice[key] for key in ("first_position", "new_share")}
        layout = keeping.layout_of(brief.config, launch.ps)
        return Plan(brief.config, run_id, epoch, layout, positions=launch.positions, verbose=launch.verbose, **start)

    @property
    def _elapsed(self) -> float:
        return time.monotonic() - self._notice["started"]

    @property
    def _time_progress(self) -> float:
        return self._elapsed / (60 * self._brief.launch.minutes) if self._brief.launch.minutes else 0

    @property
    def _progress(self) -> float:
        return self._connection.plan.progress(Orders(self._time_progress), status.summed(self._counters)["positions"])

    def _control_feeds(self) -> dict[Any, Any]:
        fleet, config, ops, positions = (
            self._fleet,
            self._brief.config,
            self._connection.chief,
            self._brief.launch.positions,
        )
        learners = max(fleet.count("worker" if config.mode == "gradients" else "trainer"), 1)
        group = fleet.group(config.population)
        orders = Orders(self._time_progress, learners, group, fleet.beat_seconds, self._tuned, self._closing)
        orders = dataclasses.replace(orders, finished=self._notice.get("finished", False))
        limit = 0 if self._closing else self._notice["first_position"] + positions if positions else _UNLIMITED
        return {ops.orders: orders.encode(), ops.limit: limit, ops.group: group}

    def _restore_feeds(self) -> dict[Any, Any]:
        if "status" in self._notice:
            _log.warning("The ps has lost its state. Going back to update %d.", self._saved.total("updates"))
            self._tuned = dict(self._saved.tuned)
        epoch, ops = secrets.randbits(62), self._connection.chief
        with self._journal.writing("run.json"):
            epoch = next_epoch(self._brief.folder)
        feeds = {ops.plan: self._plan(epoch).encode(), ops.starts: self._brief.starts}
        return feeds | self._control_feeds() | keeping.checkpoint_feeds(self._connection, self._saved)

    def _connect(self) -> None:
        self._connection = connection = Connection(self._brief.ps_address, self._plan(), "chief")
        if connection.restore_if_empty(self._restore_feeds):
            self._recent.clear()
            self._plotted = [self._saved.counters] * 2
        checkpoints = PeriodicHook(self._checkpoint_timer, connection.chief.snapshot, self._save)
        summaries = PeriodicHook(self._summary_timer, connection.chief.read_counters, self._summarise)
        connection.open([checkpoints, summaries])

    def _freeze(self) -> Checkpoint:
        return keeping.checkpoint_of(
            self._brief.config, self._connection.run(self._connection.chief.snapshot), self._tuned
        )

    def _save(self, snapshot: Any) -> None:
        self._write(keeping.checkpoint_of(self._brief.config, snapshot, self._tuned))

    def _write(self, checkpoint: Checkpoint) -> bool:
        """Also keeps it in memory, so that a ps that dies while the disk is full loses no more than usual."""
        self._saved = checkpoint
        with self._journal.writing("a checkpoint"):
            write_checkpoint(self._brief.folder, checkpoint)
            return True
        return False

    def _named(self, table: Any) -> dict[str, Counters]:
        return dict(zip(self._brief.config.network_names(), rows(table), strict=True))

    def _status(self, since: dict[str, Counters]) -> dict[str, Any]:
        now, progress = time.monotonic(), self._progress
        figures = status.describe(self._counters, self._proctor.rater.ratings.current(), since)
        then, earlier = self._recent[0] if self._recent else (now, self._counters)
        return figures | {
            "workers": self._fleet.count("worker"),
            "positions_per_second": round(
                (figures["positions"] - status.summed(earlier)["positions"]) / max(now - then, 0.1)
            ),
            "seconds_left": round(self._elapsed * (1 / progress - 1), 1) if progress else None,
            "hosts": self._fleet.hosts(now),
        }

    def _summarise(self, table: Any) -> None:
        self._counters = self._named(table)
        if self._counters != self._plotted[1]:
            self._plotted = [self._plotted[1], self._counters]
        figures = self._status(self._plotted[0])
        self._journal.note("progress", **figures)
        for own in figures["networks"]:
            scalars = {f"learning/{key}": own[key] for key in ("td_error", "loss", "episodes", "positions")}
            scalars |= {f"cluster/{key}": figures[key] for key in ("workers", "positions_per_second")}
            scalars |= {f"cluster/refused_{reason}": count for reason, count in own["refused"].items()}
            self._journal.plot(own["name"], own["updates"], scalars | {"cluster/staleness": own["staleness"]})

    def _tick(self) -> None:
        table, messages = self._connection.run(
            self._connection.chief.tick, self._control_feeds(), hooks=not self._closing
        )
        now, reports, self._counters = time.monotonic(), [json.loads(each) for each in messages], self._named(table)
        self._timeouts = 0
        self._fleet.hear(reports, now)
        self._proctor.hear(reports)
        if self._recent and self._recent[-1][1] != self._counters:
            self._moved_at = now
        self._recent.append((now, self._counters))
        self._notice |= {"status": self._status(self._recent[0][1]), "tuned": self._tuned}
        self._brief.board.post(self._notice)

    def _watch(self) -> None:
        """Shows progress, and warns of what holds it up."""
        figures, still = self._notice["status"], time.monotonic() - self._moved_at
        self._ticker.show(lambda: status.progress_line(figures))
        if still > _STALL_SECONDS:
            roles = ["worker", "trainer"] if self._brief.config.mode == "replay" else ["worker"]
            missing = next((role for role in roles if not self._fleet.count(role)), None)
            cause = (
                f"no {missing} is connected. Start one with `tdleaf {missing}`" if missing else "see the workers' logs"
            )
            self._journal.warn("stall", f"Updates have stalled for {still:.0f} s: {cause}.")
            if still > self._brief.launch.wait_seconds:
                self._failure = f"Gave up after {still:.0f} s without progress: {cause}."
        if figures["refused"]["not_finite"] > status.summed(self._recent[0][1])["refused_not_finite"]:
            self._journal.warn("not finite", "Gradients that are not finite are being refused. Lower learning_rate.")

    def _train(self) -> None:
        config = self._brief.config
        while not self._closing:
            self._tick()
            self._watch()
            if self._progress >= 1 or self._failure or self._stop.is_set():
                self._closing = True
                return
            self._proctor.set_trials(self._connection, self._counters, self._elapsed, self._progress)
            if config.tuning and config.population > 1 and self._progress < _TUNING_ENDS:
                self._proctor.tune(self._connection, self._counters, self._tuned)
            if self._fleet.abandoned_sessions >= max(_ABANDONED_SESSIONS, len(self._fleet.members)):
                self._fleet.abandoned_sessions = 0
                sweep_sessions(self._brief.ps_address)
            self._stop.wait(_TICK_SECONDS)

    def _close(self) -> None:
        self._tick()
        self._ticker.clear()
        if not self._write(self._freeze()):
            self._failure = (
                f"The last checkpoint could not be written to {self._brief.folder}. Free some space, and resume."
            )
        wait = Wait("the tester's last rating", _LAST_RATINGS_SECONDS, quiet_seconds=8)
        while self._fleet.count("tester") and self._proctor.unrated(self._counters) and not self._failure:
            if wait.is_over() or self._stop.wait(_TICK_SECONDS / 4):
                break
            self._proctor.set_trials(self._connection, self._counters, self._elapsed, progress=1)
            self._tick()
        self._summarise(self._connection.run(self._connection.chief.read_counters))
        self._notice["finished"] = True
        self._tick()

    def _count_timeout(self) -> None:
        """A TensorFlow server can hang for good. The launcher replaces one that is posted as hung."""
        self._timeouts += 1
        if self._timeouts % _TIMEOUTS_OF_A_HANG == 0:
            self._notice["hangs"] = self._notice.get("hangs", 0) + 1
            self._brief.board.post(self._notice)

    def run(self) -> None:
        wait = None
        while not self._notice.get("finished"):
            try:
                self._connect()
                wait, self._moved_at = None, time.monotonic()
                self._train()
                self._close()
            except Lost as error:
                self._connection.close()
                if isinstance(error, TimedOut):
                    self._count_timeout()
                wait = wait or Wait(f"the ps at {self._brief.ps_address}", self._brief.launch.wait_seconds)
                if wait.is_over(str(error)):
                    raise Error(f"{wait.failure()} The run resumes from its last checkpoint.") from error
                time.sleep(0.2)
        if self._failure:
            raise Error(self._failure)


def run_chief(brief: Brief) -> None:
    Chief(brief).run()
