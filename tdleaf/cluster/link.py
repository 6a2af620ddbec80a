"""A worker's, trainer's or tester's lasting tie to the run: it connects, sends heartbeats and reconnects."""

import json
import logging
import secrets
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from tdleaf.cluster.messages import Orders, Plan
from tdleaf.cluster.session import Connection, Lost, fetch_plan
from tdleaf.processes import GAVE_UP, RESTART, leave
from tdleaf.waiting import Wait

_log = logging.getLogger(__name__)
Result = TypeVar("Result")
_RETRY_SECONDS = 0.3
_SILENT_SECONDS = 4  # past its due time, a missing heartbeat counts as an outage


@dataclass(frozen=True)
class Seat:
    """Where a process stands in the cluster."""

    ps_address: str
    shown_address: str  # as the user knows it: the chief's, not the tunnel's
    host: str
    launch_id: str
    local: bool  # on the chief's host
    wait_seconds: float
    game: str | None = None  # as this host's own command line names it
    owns_core: bool = True
    speaks: bool = True  # one process of a host reports waits for all


class Link:
    """Ends the process when the run is over, or when the ps has been away for `wait_seconds`."""

    def __init__(self, seat: Seat, role: str) -> None:
        self.seat, self._role = seat, role
        self.orders = Orders()
        self.figures: dict[str, Any] = {}  # sent with each heartbeat
        self._identity = {"id": secrets.token_hex(6), "role": role, "host": seat.host, "launch": seat.launch_id}
        self._connection: Connection | None = None
        self._connected, self._broken = threading.Event(), threading.Event()
        self._heard, self._run_id = time.monotonic(), ""
        threading.Thread(target=self._keep_connected, daemon=True).start()
        threading.Thread(target=self._watch, daemon=True).start()

    @property
    def plan(self) -> Plan:
        return self.call(lambda connection: connection.plan)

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
        report = json.dumps(self._identity | {"local": self.seat.local} | self.figures | news)
        delivered, orders = connection.run(connection.member.beat, {connection.member.report: report})
        self.orders, self._heard = Orders.decode(orders), time.monotonic()
        return bool(delivered)

    def _keep_connected(self) -> None:
        while True:
            connection = None
            try:
                plan = fetch_plan(self.seat.ps_address)
                if self._run_id not in ("", plan.run_id):
                    _log.info("%s now serves another run.", self.seat.shown_address)
                    leave(RESTART)
                self._run_id = plan.run_id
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
        self._beat(connection, {"connected": True})
        self._broken.clear()
        self._connection = connection
        self._connected.set()
        while not self.orders.finished:
            if self._broken.wait(self.orders.beat_seconds):
                return
            self._beat(connection, {})
        try:
            self._beat(connection, {"leaving": True})
        finally:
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
            what = "the ps" if self._run_id else "the first weights from the ps"
            wait = wait or Wait(f"{what} at {self.seat.shown_address}", self.seat.wait_seconds, self.seat.speaks, 0)
            if wait.is_over():
                _log.error("%s Run `tdleaf doctor %s`.", wait.failure(), self.seat.shown_address)
                leave(GAVE_UP)
