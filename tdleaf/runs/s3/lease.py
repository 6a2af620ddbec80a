"""The lease that makes one trainer a stored run's only writer.

It names its owner, who keeps changing it. Another takes it over only after seeing it stay the same for a while, by
its own clock, and only if it is still the same then. No two hosts' clocks are ever compared.
"""

import contextlib
import logging
import secrets
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass

import msgspec

from tdleaf.errors import Error, InputError
from tdleaf.runs.folder import RunFolder
from tdleaf.runs.s3.store import Conflict, Store

_log = logging.getLogger(__name__)
LEASE_FILE = "lease.json"
LEASE_SECONDS = 8  # a lease that stays the same for this long has lost its writer
_TRUSTED_SECONDS = 6  # its owner begins no write later than this after a renewal
_RENEWAL_SECONDS = 1.5


class LeaseLost(Error):
    pass


@dataclass(frozen=True)
class _Lease:
    owner: str = ""
    nonce: str = ""


def _owner_of(data: bytes) -> str:
    try:
        return msgspec.json.decode(data, type=_Lease).owner
    except msgspec.MsgspecError:
        return ""


def has_fresh_lease(run: RunFolder) -> bool:
    found = run.store.get(LEASE_FILE)
    return found is not None and found[1].age_seconds < 2 * LEASE_SECONDS


class Lease:
    def __init__(self, store: Store, owner: str) -> None:
        self._store = store
        self._owner = owner
        self._renewed_at = -float("inf")
        self._renewing = threading.Lock()

    def _write(self, replaces: str | None) -> None:
        asked_at, data = time.monotonic(), msgspec.json.encode(_Lease(self._owner, secrets.token_hex(8)))
        try:
            self._store.put(LEASE_FILE, data, replaces)
        except Conflict:  # it may be with this very write, sent again after a lost reply
            found = self._store.get(LEASE_FILE)
            if not found or _owner_of(found[0]) != self._owner:
                raise
            if found[0] != data:
                raise Error(f"{self._store.place} refuses a conditional write whose condition holds.") from None
        self._renewed_at = asked_at

    def acquire(self) -> None:
        place = self._store.place
        taken = InputError(f"The run {place} is already being trained. Stop that, or use another name.")
        if seen := self._store.get(LEASE_FILE):
            _log.info("Waiting %d s to see whether another trainer still writes %s.", LEASE_SECONDS, place)
            time.sleep(LEASE_SECONDS)
        now = self._store.get(LEASE_FILE)
        if now and (not seen or now[0] != seen[0]):
            raise taken
        try:
            self._write(now[1].etag if now else None)
        except Conflict as conflict:
            raise taken from conflict
        try:
            if not self._store_keeps_conditions():
                # Two trainers may both have written just now. The last write stands, and the other trainer sees it.
                _log.info("%s ignores conditions on writes. Waiting %d s for any other trainer.", place, LEASE_SECONDS)
                time.sleep(LEASE_SECONDS)
            self.renew()  # a store that cannot renew a lease should fail now, and not after a night's training
        except LeaseLost as lost:
            raise taken from lost

    def _store_keeps_conditions(self) -> bool:
        """Tries two writes that must fail. They go to an object of their own, so that they cannot harm a lease."""
        name, refused = f"probe-{secrets.token_hex(8)}", 0
        self._store.put(name, b"first", replaces=None)
        for wrong_version in (None, "0" * 32):
            try:
                self._store.put(name, b"second", wrong_version)
            except Conflict:
                refused += 1
        self._store.delete(name)
        return refused == 2

    def renew(self) -> None:
        """Raises LeaseLost if another has had it since, even one that has finished and let go."""
        with self._renewing, contextlib.suppress(Conflict):
            found = self._store.get(LEASE_FILE)
            if found and _owner_of(found[0]) == self._owner:
                return self._write(found[1].etag)
        raise LeaseLost(f"Another trainer has taken over {self._store.place}, or it has been deleted.")

    def confirm(self) -> None:
        """Call before each write to the run."""
        while time.monotonic() - self._renewed_at > _TRUSTED_SECONDS:
            self.renew()

    def release(self) -> None:
        found = self._store.get(LEASE_FILE)
        if found and _owner_of(found[0]) == self._owner:
            self._store.delete(LEASE_FILE)

    @contextlib.contextmanager
    def kept_fresh(self) -> Iterator[None]:
        """Renews from a thread, so that a long transfer does not lose it. `confirm` reports what goes wrong."""
        done = threading.Event()

        def keep() -> None:
            while not done.wait(_RENEWAL_SECONDS):
                with contextlib.suppress(Exception):
                    self.renew()

        thread = threading.Thread(target=keep, daemon=True)
        thread.start()
        try:
            yield
        finally:
            done.set()
            thread.join()
