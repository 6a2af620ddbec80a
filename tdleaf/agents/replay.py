"""A learner's memory of recent samples."""

from collections.abc import Collection

import numpy as np

from tdleaf.agents.experience import Samples
from tdleaf.engine.memory import Array


class ReplayBuffer:
    """A ring: the oldest samples give way. Memory is taken only as it fills.

    Draws go through the slots in a shuffled order, and so reach each about equally often.
    """

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self._columns: list[Array] = []  # those of `Samples`, and then the number of each sample's source
        self._source_numbers: dict[str, int] = {}
        self._next = 0
        self._size = 0
        self._undrawn = np.zeros(0, np.int32)

    def __len__(self) -> int:
        return self._size

    def clear(self) -> None:
        self._next = self._size = 0
        self._undrawn = self._undrawn[:0]

    def _slots_by_age(self) -> Array:
        return (self._next - self._size + np.arange(self._size)) % self.capacity

    def _keep_only(self, slots: Array, capacity: int) -> None:
        kept = [column[slots] for column in self._columns]
        self.capacity, self._columns = capacity, []
        self.clear()
        if kept:
            self._store(kept)

    def resize(self, capacity: int) -> None:
        """Keeps the newest samples that fit."""
        self._keep_only(self._slots_by_age()[-capacity:], capacity)

    def remove(self, sources: Collection[str]) -> None:
        """Takes out all samples of these sources."""
        if numbers := [self._source_numbers.pop(source) for source in sources if source in self._source_numbers]:
            slots = self._slots_by_age()
            self._keep_only(slots[~np.isin(self._columns[-1][slots], numbers)], self.capacity)

    def add(self, samples: Samples, source: str = "") -> None:
        if source not in self._source_numbers:
            self._source_numbers[source] = max(self._source_numbers.values(), default=0) + 1
        samples = samples[-self.capacity :]
        self._store([*samples.columns(), np.full(len(samples), self._source_numbers[source], np.uint16)])

    def _store(self, columns: list[Array]) -> None:
        self._columns = self._columns or [np.empty((self.capacity, *each.shape[1:]), each.dtype) for each in columns]
        count = len(columns[0])
        slots = (self._next + np.arange(count)) % self.capacity
        for column, new in zip(self._columns, columns, strict=True):
            column[slots] = new
        self._next = (self._next + count) % self.capacity
        self._size = min(self._size + count, self.capacity)

    def draw(self, generator: np.random.Generator, count: int) -> Samples:
        """The buffer must not be empty."""
        assert self._size
        while len(self._undrawn) < count:
            self._undrawn = np.concatenate([self._undrawn, generator.permutation(self._size).astype(np.int32)])
        slots, self._undrawn = self._undrawn[:count], self._undrawn[count:]
        return Samples(*(column.take(slots, axis=0) for column in self._columns[:-1]))
