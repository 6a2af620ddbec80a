"""A value that one host's processes share."""

import contextlib
import time
from typing import Generic, TypeVar

import msgspec

from tdleaf.system.processes import CONTEXT

Value = TypeVar("Value")
_CAPACITY_BYTES = 1 << 20
_READ_ATTEMPTS = 10


class SharedState(Generic[Value]):
    """A dataclass in shared memory. It outlives any one child, and needs no disk. One process writes at a time."""

    def __init__(self, kind: type[Value]) -> None:
        self._kind = kind
        self._memory = CONTEXT.RawArray("c", _CAPACITY_BYTES)

    def write(self, value: Value) -> None:
        self._memory.value = msgspec.json.encode(value)

    def read(self) -> Value | None:
        """None until the first write."""
        for _ in range(_READ_ATTEMPTS):
            if not (text := self._memory.value):
                break
            with contextlib.suppress(msgspec.MsgspecError):  # caught in the middle of a write
                return msgspec.json.decode(text, type=self._kind)
            time.sleep(0.01)
        return None
