"""The replay buffer on the card. Self-play's kernels write to it, and the learner's kernels draw from it."""

from collections.abc import Collection

import numpy as np

from tdleaf.agents.experience import Samples
from tdleaf.agents.learner import Tally
from tdleaf.gpu.card import Card, CardArray

BYTES_PER_SAMPLE = 32 + 4
SAMPLES, POSITIONS, GAMES, NODES, TD_ERROR_PPM = range(5)  # as in `games.cuh`


class CardBuffer:
    """The ring has room for `slots` samples, of which only the newest `capacity` are drawn."""

    def __init__(self, card: Card, slots: int) -> None:
        self.capacity = self._slots = slots
        self.boards, self.targets = card.zeros(4 * slots, np.uint64), card.zeros(slots, np.float32)
        self.counts = np.zeros(TD_ERROR_PPM + 1, np.int64)  # as they were last read
        self._card = card
        self._counts = card.upload(self.counts)
        self._tallied = self.counts
        self._cleared_at = 0
        self._sources: set[str] = set()

    @property
    def arguments(self) -> tuple[CardArray, CardArray, int, CardArray]:
        """The buffer as a kernel takes it."""
        return self.boards, self.targets, self._slots, self._counts

    def read_counts(self) -> None:
        """Waits for the kernels that have been launched."""
        self.counts = self._card.download(self._counts)

    def take_tally(self) -> Tally:
        """The games that self-play has stored since the last call."""
        new, self._tallied = (self.counts - self._tallied).tolist(), self.counts
        return Tally(episodes=new[GAMES], positions=new[POSITIONS], td_error_ppm=new[TD_ERROR_PPM])

    def __len__(self) -> int:
        return min(int(self.counts[SAMPLES]) - self._cleared_at, self.capacity)

    def clear(self) -> None:
        self._cleared_at = int(self.counts[SAMPLES])

    def resize(self, capacity: int) -> None:
        self.capacity = min(capacity, self._slots)

    def remove(self, sources: Collection[str]) -> None:
        """The ring does not say where a sample came from, so all of them go. A card refills it in seconds."""
        if self._sources.intersection(sources):
            self._sources.clear()
            self.clear()

    def add(self, samples: Samples, source: str = "") -> None:
        """For samples that were made on the CPU."""
        self._sources.add(source)
        samples = samples[-self._slots :]
        if count := len(samples):
            positions, targets = self._card.upload(samples.positions), self._card.upload(samples.targets)
            self._card.launch("add_samples", count, count, positions, targets, *self.arguments)
