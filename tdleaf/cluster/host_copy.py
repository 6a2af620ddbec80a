"""A host's copy of one global network, in memory that the host's learners share.

Learners read the parameters here, and add their gradients to one sum. Whichever learner finds the *line* to the ps
free pushes that sum for all, and stores the reply. So the ps and the link serve hosts, not workers.
"""

import contextlib
import functools
import itertools
import os
import secrets
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import psutil

from tdleaf.engine.memory import Array
from tdleaf.runs.counters import COUNTER_NAMES, Counters
from tdleaf.system.processes import CONTEXT

_STRIPE_SIZE = 1 << 18  # each stripe of the sum has its own lock, so that many learners can add at once
_LOCK_SECONDS = 1
_LINE_SECONDS = 1  # after so long, a learner looks whether the line's holder is still running


@dataclass(frozen=True)
class Version:
    """Of pulled parameters: each shard's count of updates, and its generation."""

    updates: Array
    generations: Array


@contextlib.contextmanager
def _held(lock: Any) -> Iterator[None]:
    """These locks are held for a moment only. After a long wait, the holder has died or has been suspended."""
    lock.acquire(timeout=_LOCK_SECONDS)
    try:
        yield
    finally:
        with contextlib.suppress(ValueError):  # another process has taken the lock over, and released it
            lock.release()


def _is_running(pid: int) -> bool:
    with contextlib.suppress(psutil.Error):
        return psutil.Process(pid).status() not in (psutil.STATUS_STOPPED, psutil.STATUS_ZOMBIE)
    return False


def _record_type(size: int, shards: int) -> np.dtype[Any]:
    vector, counters, by_shard = (np.float32, (size,)), (np.int64, (len(COUNTER_NAMES),)), (np.int64, (shards,))
    header = [
        ("id", np.int64),
        ("gradients", np.int64),
        ("summed_updates", *by_shard),  # of the gradients' versions
        ("generations", *by_shard),
        ("counts", *counters),
    ]
    fields = [
        ("sender", np.int64),  # the process that holds the line, or 0
        ("taken_at", np.float64),  # when it took the line
        ("pulled_at", np.float64),
        ("pull_seconds", np.float64),
        ("is_closed", np.int64),
        ("counters", *counters),
        ("counters_of_average", *counters),
        ("updates", *by_shard),
        ("generations", *by_shard),
        ("waiting", header),
        ("sent", header),
        *((name, *vector) for name in ("waiting_sum", "sent_sum", "parameters", "average")),
    ]
    return np.dtype(fields, align=True)


class HostCopy:
    """Vectors are read without a lock. A mix of two successive versions does a gradient no harm."""

    def __init__(self, size: int, shards: int) -> None:
        self._type = _record_type(size, shards)
        self._memory = CONTEXT.RawArray("q", self._type.itemsize // 8)
        self._lock = CONTEXT.Lock()
        edges = [*range(0, size, _STRIPE_SIZE), size]
        self._stripes = [(slice(start, end), CONTEXT.Lock()) for start, end in itertools.pairwise(edges)]

    @functools.cached_property
    def _shared(self) -> Any:
        return np.frombuffer(self._memory, self._type)[0]

    # For every learner.

    @property
    def counters(self) -> Counters:
        return Counters.from_row(self._shared["counters"].tolist())

    @property
    def counters_of_average(self) -> Counters:
        return Counters.from_row(self._shared["counters_of_average"].tolist())

    @property
    def is_closed(self) -> bool:
        """Whether the run has reached its limit."""
        return bool(self._shared["is_closed"])

    @property
    def age(self) -> float:
        """Of the parameters, as a multiple of the time that their pull took."""
        return (time.monotonic() - self._shared["pulled_at"]) / max(self._shared["pull_seconds"], 1e-9)

    @property
    def waiting_gradients(self) -> int:
        return int(self._shared["waiting"]["gradients"])

    def parameters(self) -> tuple[Array, Version]:
        version = Version(self._shared["updates"].copy(), self._shared["generations"].copy())
        return self._shared["parameters"].copy(), version

    def average(self) -> Array:
        return self._shared["average"].copy()

    def add_gradient(self, vector: Array, version: Version) -> None:
        """A sum that mixes two generations gets the generation -1, so the ps refuses it."""
        for stripe, lock in self._stripes:
            with _held(lock), np.errstate(all="ignore"):
                self._shared["waiting_sum"][stripe] += vector[stripe]
        with _held(self._lock):
            waiting = self._shared["waiting"]
            is_mixed = waiting["gradients"] and (waiting["generations"] != version.generations).any()
            waiting["generations"] = -1 if is_mixed else version.generations
            waiting["summed_updates"] += version.updates
            waiting["gradients"] += 1

    def add_counts(self, counts: Counters) -> None:
        with _held(self._lock):
            self._shared["waiting"]["counts"] += counts.row()

    @property
    def busy_seconds(self) -> float:
        """Since the line was last taken."""
        return time.monotonic() - self._shared["taken_at"]

    def take_line(self) -> bool:
        """Never waits. The line of a learner that has died, or has been suspended, is free."""
        with _held(self._lock):
            sender = int(self._shared["sender"])
            if sender and (self.busy_seconds < _LINE_SECONDS or _is_running(sender)):
                return False
            self._shared["sender"], self._shared["taken_at"] = os.getpid(), time.monotonic()
            return True

    # For the learner that holds the line.

    def free_line(self) -> None:
        if self._shared["sender"] == os.getpid():
            self._shared["sender"] = 0

    def message(self) -> tuple[Any, Array]:
        """The header and the sum to send. A message that got no reply comes again, so a kill does not lose it."""
        shared = self._shared
        if not shared["sent"]["id"]:
            with _held(self._lock):
                header, shared["waiting"] = shared["waiting"].copy(), 0
            for stripe, lock in self._stripes if header["gradients"] else ():
                with _held(lock):
                    shared["sent_sum"][stripe] = shared["waiting_sum"][stripe]
                    shared["waiting_sum"][stripe] = 0
            header["id"] = secrets.randbits(62) + 1
            shared["sent"] = header
        return shared["sent"].copy(), shared["sent_sum"]

    def store_receipt(self, message_id: int, counters: Counters, is_closed: bool) -> None:
        self._shared["counters"], self._shared["is_closed"] = counters.row(), is_closed
        if self._shared["sent"]["id"] == message_id:
            self._shared["sent"]["id"] = 0

    def store_parameters(self, shards: Sequence[Array], by_shard: Sequence[Counters], seconds: float) -> None:
        shared = self._shared
        np.concatenate(shards, out=shared["parameters"])
        shared["updates"] = [each.updates for each in by_shard]
        shared["generations"] = [each.generation for each in by_shard]
        shared["counters"], shared["pulled_at"], shared["pull_seconds"] = by_shard[0].row(), time.monotonic(), seconds

    def store_average(self, average: Array, counters: Counters) -> None:
        self._shared["average"], self._shared["counters_of_average"] = average, counters.row()
