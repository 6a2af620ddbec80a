"""A host's copy of one global network, in memory that the host's learners share.

Learners read the parameters here, and add their gradients to one sum. One learner then takes the *line* to the ps,
pushes that sum for all, and stores the reply. So the ps and the link serve hosts, not workers.

A *round* keeps gradients fresh. Its members all start from the same parameters, the last of them pushes, and the next
round opens only with the reply.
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
_JOINING_SHARE = 1 / 2  # of one batch's time: for so long after its first member, a round takes others
_OVERDUE_SECONDS, _OVERDUE_GRADIENTS = 1, 4  # after both, a round goes on without its missing members


@dataclass(frozen=True)
class Version:
    """Of pulled parameters: each shard's count of updates, and its generation."""

    updates: Array
    generations: Array


def new_message_id() -> int:
    """Never 0, which stands for no message."""
    return secrets.randbits(62) + 1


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
        ("members", np.int64),  # of the round, whose gradients are still under way
        ("round_began_at", np.float64),
        ("gradient_seconds", np.float64),  # from the beginning of a round to its first gradient
        ("batch_seconds", np.float64),  # that time, for each batch of the gradient
        ("awaits_reply", np.int64),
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

    @property
    def round_seconds(self) -> float:
        """Since the latest round began."""
        return time.monotonic() - self._shared["round_began_at"]

    @property
    def round_is_open(self) -> bool:
        shared = self._shared
        is_young = not shared["members"] or self.round_seconds < _JOINING_SHARE * shared["batch_seconds"]
        return is_young and not shared["awaits_reply"]

    @property
    def needs_sender(self) -> bool:
        """Whether a round's last member found the line busy, which has since become free."""
        return self.waiting_gradients > 0 and not (self._shared["members"] or self._shared["sender"])

    def join_round(self) -> bool:
        """Never waits. A member owes the round a gradient."""
        with _held(self._lock):
            if not self.round_is_open:
                return False
            if not self._shared["members"]:
                self._shared["round_began_at"] = time.monotonic()
            self._shared["members"] += 1
            return True

    def add_gradient(self, vector: Array, version: Version, count: int = 1) -> None:
        """`vector` sums `count` gradients. A sum of two generations gets the generation -1, so the ps refuses it."""
        for stripe, lock in self._stripes:
            with _held(lock), np.errstate(all="ignore"):
                self._shared["waiting_sum"][stripe] += vector[stripe]
        with _held(self._lock):
            shared, waiting = self._shared, self._shared["waiting"]
            if shared["members"] and not shared["awaits_reply"]:
                shared["gradient_seconds"], shared["batch_seconds"] = self.round_seconds, self.round_seconds / count
            shared["members"], shared["awaits_reply"] = max(shared["members"] - 1, 0), True
            is_mixed = waiting["gradients"] and (waiting["generations"] != version.generations).any()
            waiting["generations"] = -1 if is_mixed else version.generations
            waiting["summed_updates"] += count * version.updates
            waiting["gradients"] += count

    def add_counts(self, counts: Counters) -> None:
        with _held(self._lock):
            self._shared["waiting"]["counts"] += counts.row()

    @property
    def busy_seconds(self) -> float:
        """Since the line was last taken."""
        return time.monotonic() - self._shared["taken_at"]

    def take_line(self) -> bool:
        """Fails while a round's gradients are under way. A learner that is dead or suspended holds nothing for long."""
        with _held(self._lock):
            shared = self._shared
            if self.round_seconds > _OVERDUE_SECONDS + _OVERDUE_GRADIENTS * shared["gradient_seconds"]:
                shared["members"] = 0
            sender = int(shared["sender"])
            if shared["members"] or (sender and (self.busy_seconds < _LINE_SECONDS or _is_running(sender))):
                return False
            shared["sender"], shared["taken_at"] = os.getpid(), time.monotonic()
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
            header["id"] = new_message_id()
            shared["sent"] = header
        return shared["sent"].copy(), shared["sent_sum"]

    def store_receipt(self, message_id: int, counters: Counters, is_closed: bool) -> None:
        self._shared["counters"], self._shared["is_closed"] = counters.row(), is_closed
        with _held(self._lock):
            if self._shared["sent"]["id"] == message_id:
                self._shared["sent"]["id"], self._shared["awaits_reply"] = 0, self.waiting_gradients > 0

    def store_parameters(self, shards: Sequence[Array], by_shard: Sequence[Counters], seconds: float) -> None:
        shared = self._shared
        np.concatenate(shards, out=shared["parameters"])
        shared["updates"] = [each.updates for each in by_shard]
        shared["generations"] = [each.generation for each in by_shard]
        shared["counters"], shared["pulled_at"], shared["pull_seconds"] = by_shard[0].row(), time.monotonic(), seconds

    def store_average(self, average: Array, counters: Counters) -> None:
        self._shared["average"], self._shared["counters_of_average"] = average, counters.row()
