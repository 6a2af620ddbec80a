"""From episodes to batches. Workers and trainers learn through this one class."""

import numpy as np

from tdleaf.agents.episode import Episode, Samples
from tdleaf.agents.replay import ReplayBuffer
from tdleaf.agents.user_rules import load_rule
from tdleaf.config.settings import Config

_SLACK = 1.2  # the buffer is copied to a new size only when that differs by this factor


class Learner:
    """Keeps one network's recent samples, and the number of draws that new positions have earned."""

    def __init__(self, generator: np.random.Generator) -> None:
        self._generator = generator
        self.buffer = ReplayBuffer(1)
        self.owed = 0.0
        self._expected_size = 0.0

    def size_buffer(self, capacity: int, run_share: int) -> None:
        """`run_share` is how many samples this learner would have had, had it been there for the whole run."""
        if not capacity / _SLACK <= self.buffer.capacity <= capacity * _SLACK:
            self.buffer.resize(capacity)
        self._expected_size = min(self.buffer.capacity / _SLACK**2, run_share)

    def learn_from(self, episode: Episode, config: Config) -> Samples:
        """Returns the episode's samples, for `add`.

        A buffer that is refilling, after a resume or a fork, earns fewer draws. Else its first few games would be
        trained on again and again, and the network would get weaker.
        """
        assert config.samples_per_position
        fill = min(len(self.buffer) / self._expected_size, 1) if self._expected_size else 1
        self.owed += config.samples_per_position * len(episode) * fill
        return load_rule(config.rule)(episode, config)

    def add(self, samples: Samples) -> None:
        if len(samples):
            self.buffer.add(samples)

    def has_earned(self, size: int) -> bool:
        return self.owed >= size and len(self.buffer) > 0

    def draw(self, size: int) -> Samples:
        self.owed -= size
        return self.buffer.draw(self._generator, size)

    def start_afresh(self) -> None:
        self.owed = 0
        self.buffer.clear()
