"""A worker's, trainer's or tester's lasting tie to the run: it connects, sends heartbeats and reconnects."""

import functools
import json
import logging
import secrets
import threading
import time
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from tdleaf.cluster.protocol import Orders, Plan, ProcessConfig
from tdleaf.cluster.ps.session import Connection, Lost, fetch_plan
from tdleaf.config.settings import Config
from tdleaf.envs.trust import trusted_game
from tdleaf.system.processes import GAVE_UP, RESTART, leave
from tdleaf.system.waiting import Wait

_log = logging.getLogger(__name__)
Result = TypeVar("Result")
_RETRY_SECONDS = 0.3
_SILENT_SECONDS = 4  # past its due time, a missing heartbeat counts as an outage


class ClusterClient:
    """Ends the process when the run is over, or when the ps has been away for `wait_seconds`."""

    def __init__(self, seat: ProcessConfig, role: str) -> None:
        self.seat, self._role = seat, role
        self.orders = Orders()
        self.figures: dict[str, Any] = {}  # sent with each heartbeat
        self._identity = {"id": secrets.token_hex(6), "role": role, "host": seat.host, "launch": seat.launch_id}
        self._connection: Connection | None = None
        self._connected, self._broken = threading.Event(), threading.Event()
        self._heard, self._cpu_seconds = time.monotonic(), 0.0
        self._first_plan: Plan | None = None
        threading.Thread(target=self._keep_connected, daemon=True).start()
        threading.Thread(target=self._watch, daemon=True).start()

    @property
    def plan(self) -> Plan:
        return self.call(lambda connection: connection.plan)

    @functools.cached_property
    def config(self) -> Config:
        """The run's settings, with the game under this host's own name for it."""
        config = self.plan.config
        return config.changed(
            {"game": trusted_game(config.game, self.seat.game, f"The run at {self.seat.shown_address}")}
        )

    def join(self) -> np.random.SeedSequence:
        """Seeds that no other process of this run has had, or will have."""
        role = ("worker", "trainer").index(self._role)

        def join(connection: Connection) -> np.random.SeedSequence:
            number = connection.run(connection.member.join, {connection.member.role: role})[role]
            return np.random.SeedSequence(
                connection.plan.config.seed, spawn_key=(connection.plan.epoch, role, int(number))
            )

        return self.call(join)

    def add_figures(self, **amounts: int) -> None:
        self.figures |= {name: self.figures.get(name, 0) + amount for name, amount in amounts.items()}

    def cpu_since_last_asked(self) -> int:
        """This process's, in microseconds."""
        before, self._cpu_seconds = self._cpu_seconds, time.process_time()
        return round(1e6 * (self._cpu_seconds - before))

    def is_current(self, connection: Connection) -> bool:
        return connection is self._connection

    def call(self, steps: Callable[[Connection], Result]) -> Result:
        """Runs `steps` again after each outage, until they succeed."""
        while True:
            self._connected.wait()
            if connection := self._connection:
                try:
                    return steps(connection)
                except Lost:
                    if connection is self._connection:
                        self._broken.set()
            time.sleep(_RETRY_SECONDS / 3)

    def tell(self, **news: Any) -> None:
        """Sends the chief a report, at least once."""
        while not self.call(lambda connection: self._beat(connection, news)):
            time.sleep(1)

    def _beat(self, connection: Connection, news: dict[str, Any]) -> bool:
        report = json.dumps(
            self._identity | {"local": self.seat.local, "clock": time.monotonic()} | self.figures | news
        )
        delivered, orders = connection.run(connection.member.beat, {connection.member.report: report})
        self.orders, self._heard = Orders.decode(orders), time.monotonic()
        return bool(delivered)

    def _keep_connected(self) -> None:
        while True:
            connection = None
            try:
                plan = fetch_plan(self.seat.ps_address)
                self._first_plan = first = self._first_plan or plan
                if (first.run_id, first.config) != (plan.run_id, plan.config):
                    _log.info("%s now serves another run, or other settings.", self.seat.shown_address)
                    leave(RESTART)
                connection = Connection(self.seat.ps_address, plan, self._role)
                connection.open()
                self._serve(connection)
            except Lost as error:
                _log.debug("Lost the ps: %s", error)
            self._connected.clear()
            self._connection = None
            if connection:
                connection.close()
            time.sleep(_RETRY_SECONDS)

    def _serve(self, connection: Connection) -> None:
        self._beat(connection, {})
        self._broken.clear()
        self._connection = connection
        self._connected.set()
        while not self.orders.finished:
            if self._broken.wait(self.orders.beat_seconds):
                return
            self._beat(connection, {})
        leave(0)

    def _watch(self) -> None:
        wait = None
        while True:
            time.sleep(0.5)
            if time.monotonic() - self._heard < self.orders.beat_seconds + _SILENT_SECONDS:
                if wait and self.seat.speaks:
                    _log.info("In touch with %s.", self.seat.shown_address)
                wait = None
                continue
            what = "the ps" if self._first_plan else "the first weights from the ps"
            wait = wait or Wait(f"{what} at {self.seat.shown_address}", self.seat.wait_seconds, self.seat.speaks, 0)
            if wait.is_over():
                _log.error("%s Run `tdleaf doctor %s`.", wait.failure(), self.seat.shown_address)
                leave(GAVE_UP)
