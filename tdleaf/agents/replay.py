"""A learner's memory of recent samples."""

import numpy as np

from tdleaf.agents.episode import Samples


class ReplayBuffer:
    """A ring: the oldest samples give way. Memory is taken only as it fills."""

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._rows: Samples | None = None
        self._next = self._size = 0

    def __len__(self) -> int:
        return self._size

    def clear(self) -> None:
        self._next = self._size = 0

    def resize(self, capacity: int) -> None:
        """Keeps the newest samples that fit."""
        rows, kept = self._rows, min(self._size, capacity)
        newest = None if rows is None else rows[(self._next - kept + np.arange(kept)) % self._capacity]
        self._capacity, self._rows = capacity, None
        self.clear()
        if newest is not None:
            self.add(newest)

    @property
    def capacity(self) -> int:
        return self._capacity

    def add(self, samples: Samples) -> None:
        samples = samples[-self._capacity :]
        if self._rows is None:
            self._rows = Samples(
                *(np.empty((self._capacity, *column.shape[1:]), column.dtype) for column in vars(samples).values())
            )
        slots = (self._next + np.arange(len(samples))) % self._capacity
        for name, column in vars(samples).items():
            getattr(self._rows, name)[slots] = column
        self._next = (self._next + len(samples)) % self._capacity
        self._size = min(self._size + len(samples), self._capacity)

    def sample(self, generator: np.random.Generator, count: int) -> Samples:
        """Uniformly, with replacement. The buffer must not be empty."""
        assert self._rows is not None
        slots = generator.integers(self._size, size=count)
        return Samples(*(column.take(slots, axis=0) for column in vars(self._rows).values()))
