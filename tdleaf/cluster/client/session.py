"""A process's lasting session with the parameter servers.

TensorFlow's `MonitoredTrainingSession` recovers from an outage in silence, and then repeats the last step. So a
`Session` opens a new one after each outage, through `Connection.open`. Meanwhile it says what it waits for.
"""

import collections
import contextlib
import logging
import secrets
import threading
import time
from collections.abc import Callable, Iterator
from typing import TypeVar

import numpy as np

from tdleaf.cluster.protocol import Heartbeat, Orders, Plan, ProcessConfig, RunInfo, Totals, decode, encode
from tdleaf.cluster.ps.connection import Connection, Lost, fetch_plan
from tdleaf.cluster.ps.environment import release_memory
from tdleaf.cluster.trust import trusted_config
from tdleaf.config.settings import Config
from tdleaf.engine.memory import Array
from tdleaf.errors import InputError
from tdleaf.ratings.jobs import RatingResult
from tdleaf.runs.counters import Counters
from tdleaf.runs.start_positions import decode_start_positions
from tdleaf.system.processes import BAD_INPUT, GAVE_UP, REJOIN, leave
from tdleaf.system.waiting import Stopwatch, Wait

_log = logging.getLogger(__name__)
Result = TypeVar("Result")
_RETRY_SECONDS = 0.3
_SILENT_SECONDS = 4  # past its due time, a missing heartbeat counts as an outage
_DELAYS_KEPT = 100
_START_POSITIONS_SECONDS = 900
_LONGEST_ROUND_SECONDS = 60
_RELEASE_SECONDS, _CROWDED_CORES = 60, 0.5
_SEEDED_ROLES = ("worker", "trainer", "reception", "gpu")


class RunEnded(Exception):
    """The chief has ended the run in the middle of a round."""


@contextlib.contextmanager
def monitored_session(process: ProcessConfig, role: str) -> Iterator["Session"]:
    """Waits until the chief has filled the ps."""
    with contextlib.suppress(RunEnded):
        yield Session(process, role)


class Session:
    """Sends heartbeats, and fetches the chief's `orders`. Ends the process if the ps is away for `wait_seconds`.

    `config` is the run's settings, with the game and the rule under this host's own names.
    """

    config: Config
    plan: Plan

    def __init__(self, process: ProcessConfig, role: str) -> None:
        self.process = process
        self.orders = Orders()
        self.totals = Totals()
        self.buffer_fill = 1.0
        self.ticket: str | None = None
        self.guests: list[Heartbeat] = []
        self.credits: dict[str, int] = {}
        self.set_aside: list[str] = []
        self.role = role
        self._id = secrets.token_hex(6)
        self._connection: Connection | None = None
        self._connected = threading.Event()
        self._broken = threading.Event()
        self._heard_at = self._released_at = time.monotonic()
        self._delays = collections.deque([0.0], maxlen=_DELAYS_KEPT)
        self._times = Counters()
        self._stopwatch = Stopwatch(step_seconds=_LONGEST_ROUND_SECONDS)
        self._first_run: RunInfo | None = None
        threading.Thread(target=self._keep_connected, daemon=True).start()
        threading.Thread(target=self._watch, daemon=True).start()
        self._connected.wait()

    def should_stop(self) -> bool:
        return self.orders.finished

    def new_seed(self) -> int:
        """A seed that no process of this run has had, or will have."""
        role = _SEEDED_ROLES.index(self.role)

        def join(connection: Connection) -> np.random.SeedSequence:
            number = connection.run(connection.member.join, {connection.member.role: role})[role]
            return np.random.SeedSequence(self.config.seed, spawn_key=(connection.plan.epoch, role, int(number)))

        return int(self.call(join).generate_state(1, np.uint64)[0])

    def start_positions(self) -> Array | None:
        encoded = self.call(lambda ps: ps.run(ps.member.start_positions, seconds=_START_POSITIONS_SECONDS))
        return decode_start_positions(encoded)

    def time_since_last_asked(self) -> Counters:
        """What this process has used of the CPU, and of its card if it has one."""
        before = self._times
        self._times = Counters(
            cpu_us=round(1e6 * time.process_time()), gpu_us=round(1e6 * self._stopwatch.read()) * (self.role == "gpu")
        )
        return self._times.since(before)

    def call(self, steps: Callable[[Connection], Result]) -> Result:
        """Runs `steps` again after each outage, until they succeed."""
        while True:
            self._connected.wait()
            if self.should_stop():
                raise RunEnded
            if connection := self._connection:
                try:
                    return steps(connection)
                except Lost:
                    if connection is self._connection:
                        self._broken.set()
            time.sleep(_RETRY_SECONDS / 3)

    def tell_chief(self, result: RatingResult | None = None) -> None:
        """Sends a heartbeat now. It arrives at least once."""
        while not self.call(lambda connection: self._beat(connection, result)):
            time.sleep(1)

    @property
    def _delay_seconds(self) -> float:
        """On a slow link, a heartbeat waits behind whole networks."""
        return 0 if self.process.is_local else max(self._delays.copy())

    def _beat(self, connection: Connection, result: RatingResult | None = None) -> bool:
        heartbeat = Heartbeat(
            id=self._id,
            role=self.role,
            host=self.process.host,
            launch_id=self.process.launch_id,
            is_local=self.process.is_local,
            clock=time.monotonic(),
            totals=self.totals,
            cores=self.process.cores,
            buffer_fill=self.buffer_fill,
            delay_seconds=self._delay_seconds,
            ticket=self.ticket,
            result=result,
            guests=self.guests,
            credits=self.credits,
            set_aside=self.set_aside,
        )
        delivered, orders = connection.run(connection.member.beat, {connection.member.heartbeat: encode(heartbeat)})
        self.orders = decode(orders, Orders)
        self._heard_at = time.monotonic()
        self._delays.append(self._heard_at - heartbeat.clock)
        return bool(delivered)

    def _follow(self, plan: Plan) -> None:
        process = self.process
        if self._first_run and self._first_run != plan.run:
            _log.info("%s now serves another run, or other settings.", process.shown_address)
            leave(REJOIN)
        try:
            source = f"The run at {process.shown_address}"
            self.config = trusted_config(plan.run, self.role, process.game, process.rule, source)
        except InputError as error:
            _log.error("%s", error)
            leave(BAD_INPUT)
        self._first_run = self._first_run or plan.run
        self.plan = plan

    def _keep_connected(self) -> None:
        addresses, is_local = self.process.ps_addresses, self.process.is_local
        while True:
            connection = None
            try:
                self._follow(fetch_plan(addresses[0], is_local))
                connection = Connection(addresses, self.plan, self.role, is_local)
                connection.open()
                self._send_heartbeats(connection)
            except Lost as error:
                _log.debug("Lost the ps: %s", error)
            if self.should_stop():
                return self._connected.set()
            self._connected.clear()
            self._connection = None
            if connection:
                connection.close()
            time.sleep(_RETRY_SECONDS)

    def _send_heartbeats(self, connection: Connection) -> None:
        """Returns when the connection is broken, or the run is over."""
        self._beat(connection)
        self._broken.clear()
        self._connection = connection
        self._connected.set()
        while not self.orders.finished:
            if self._broken.wait(self.orders.beat_seconds):
                return
            self._beat(connection)
            self._release_memory_now_and_then()

    def _release_memory_now_and_then(self) -> None:
        """On a crowded host, memory is scarcer than time."""
        if self.process.cores < _CROWDED_CORES or time.monotonic() - self._released_at > _RELEASE_SECONDS:
            self._released_at = time.monotonic()
            release_memory()

    def _watch(self) -> None:
        process, wait = self.process, None
        while not self.should_stop():
            time.sleep(0.5)
            if time.monotonic() - self._heard_at < self.orders.beat_seconds + _SILENT_SECONDS + self._delay_seconds:
                if wait and process.speaks:
                    _log.info("In touch with %s.", process.shown_address)
                wait = None
                continue
            what = "the ps" if self._first_run else "the first weights from the ps"
            wait = wait or Wait(
                f"{what} at {process.shown_address}", process.wait_seconds, speaks=process.speaks, quiet_seconds=0.4
            )
            if wait.is_over():
                _log.error("%s Run `tdleaf doctor %s`.", wait.failure(), process.shown_address)
                leave(GAVE_UP)
