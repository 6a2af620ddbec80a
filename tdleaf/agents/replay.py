"""A learner's memory of recent samples."""

import numpy as np

from tdleaf.agents.episode import Samples
from tdleaf.agents.loop import Tally


class ReplayBuffer:
    """A ring: the oldest samples give way. Memory is taken only as it fills.

    Draws go through the slots in a shuffled order, and so reach each about equally often.
    """

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self._rows: Samples | None = None
        self._next = 0
        self._size = 0
        self._undrawn = np.zeros(0, np.int32)

    def __len__(self) -> int:
        return self._size

    def clear(self) -> None:
        self._next = self._size = 0
        self._undrawn = self._undrawn[:0]

    def resize(self, capacity: int) -> None:
        """Keeps the newest samples that fit."""
        rows, kept = self._rows, min(self._size, capacity)
        newest = None if rows is None else rows[(self._next - kept + np.arange(kept)) % self.capacity]
        self.capacity = capacity
        self._rows = None
        self.clear()
        if newest is not None:
            self.add(newest)

    def add(self, samples: Samples) -> None:
        samples = samples[-self.capacity :]
        if self._rows is None:
            self._rows = Samples(
                *(np.empty((self.capacity, *each.shape[1:]), each.dtype) for each in samples.columns())
            )
        slots = (self._next + np.arange(len(samples))) % self.capacity
        for column, new in zip(self._rows.columns(), samples.columns(), strict=True):
            column[slots] = new
        self._next = (self._next + len(samples)) % self.capacity
        self._size = min(self._size + len(samples), self.capacity)

    def take_tally(self) -> Tally:
        """On the CPU, every game comes in through `add`."""
        return Tally()

    def draw(self, generator: np.random.Generator, count: int) -> Samples:
        """The buffer must not be empty."""
        assert self._rows is not None and self._size
        while len(self._undrawn) < count:
            self._undrawn = np.concatenate([self._undrawn, generator.permutation(self._size).astype(np.int32)])
        slots, self._undrawn = self._undrawn[:count], self._undrawn[count:]
        return Samples(*(column.take(slots, axis=0) for column in self._rows.columns()))
