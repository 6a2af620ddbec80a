"""The learner turns episodes into an update of the network. It holds the replay ratio, and knows nothing of the ps."""

import dataclasses
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from tdleaf.agents.episode import Episode, Samples
from tdleaf.agents.loop import Tally, Trained, Update
from tdleaf.agents.schedule import Stage
from tdleaf.agents.user_rules import load_rule
from tdleaf.engine.memory import Array

_SLACK = 1.2  # the buffer is copied to a new size only when that size differs by this factor
_LEAST_FILL = 1 / 8  # this bounds the positions that one round asks for


@dataclass(frozen=True, kw_only=True)
class Steps:
    """What the steps since the last pull have made. `vector` is a gradient, or the sum of the steps."""

    vector: Array
    is_sum_of_steps: bool
    summed_loss: float
    seconds: float


class Buffer(Protocol):
    capacity: int

    def __len__(self) -> int: ...

    def clear(self) -> None: ...

    def resize(self, capacity: int) -> None: ...

    def add(self, samples: Samples) -> None: ...

    def take_tally(self) -> Tally:
        """The games that have come in by another way than `add`, since the last call."""


class Descent(Protocol):
    """A replay buffer and a local copy of the network, on the CPU (`descent.py`) or on a card (`gpu/descent.py`)."""

    @property
    def buffer(self) -> Buffer: ...

    def prepare(self, stage: Stage) -> None:
        """Does what must not happen under a lease."""

    def start_from(self, trained: Trained) -> None: ...

    def step(self, stage: Stage, batch_size: int) -> None: ...

    def finish(self) -> Steps: ...


class ReplayLearner:
    """Each new position allows `samples_per_position` training samples. A step is due when they fill a batch."""

    def __init__(self, descent: Descent) -> None:
        self._descent = descent
        self._buffer = descent.buffer
        self._allowed_samples = 0.0
        self._episodes: list[Episode] = []
        self._tally = Tally()
        self._steps = 0
        self._copies = 0

    def follow(self, stage: Stage) -> int:
        self._stage = stage
        self._descent.prepare(stage)
        if stage.copies != self._copies:  # the samples are those of a network that has been overwritten
            self._copies = stage.copies
            self._buffer.clear()
            self._allowed_samples = 0
        config = stage.config
        if not config.replay:
            return 1
        if not stage.buffer_size / _SLACK <= self._buffer.capacity <= stage.buffer_size * _SLACK:
            self._buffer.resize(stage.buffer_size)
        assert config.samples_per_position
        missing_samples = stage.steps_per_push * self._batch_size - self._allowed_samples
        wanted = missing_samples / (config.samples_per_position * max(self.buffer_fill, _LEAST_FILL))
        return max(math.ceil(wanted), 0 if len(self._buffer) else 1)

    @property
    def buffer_fill(self) -> float:
        """From 0 to 1: how full the buffer is, compared with one that has been there for the whole run."""
        stage = self._stage
        expected = min(self._buffer.capacity / _SLACK**2, int(stage.positions * stage.share))
        return min(len(self._buffer) / expected, 1) if expected and stage.config.replay else 1

    @property
    def _batch_size(self) -> int:
        config = self._stage.config
        assert config.batch_size
        return config.batch_size if config.replay else len(self._buffer)

    def add(self, episodes: Sequence[Episode]) -> None:
        """A buffer that is refilling allows fewer samples. Otherwise the network would overfit its first few games."""
        config, fill_before = self._stage.config, self.buffer_fill
        assert config.samples_per_position
        self._episodes += episodes
        self._tally = self._buffer.take_tally()
        if episodes:
            rule = load_rule(config.rule)
            samples = Samples.joined([rule(episode, config) for episode in episodes])
            if not config.replay:
                self._buffer.clear()
                self._buffer.resize(max(len(samples), 1))
                self._allowed_samples = len(samples)
            self._buffer.add(samples)
        if config.replay:
            positions = sum(map(len, episodes)) + self._tally.positions
            self._allowed_samples += config.samples_per_position * positions * (fill_before + self.buffer_fill) / 2

    @property
    def is_due(self) -> bool:
        has_room = self._steps < self._stage.steps_per_push
        return has_room and len(self._buffer) > 0 and self._allowed_samples >= self._batch_size

    def start_from(self, trained: Trained) -> None:
        self._descent.start_from(trained)

    def step(self) -> None:
        self._descent.step(self._stage, self._batch_size)
        self._allowed_samples -= self._batch_size
        self._steps += 1

    def update(self) -> Update:
        stage, count = self._stage, self._steps
        games = Update(episodes=self._episodes, tally=self._tally, buffer_fill=self.buffer_fill)
        self._episodes, self._tally, self._steps = [], Tally(), 0
        if not count:
            return games
        rates = stage.learning_rate, stage.weight_decay, stage.ema_step(count)
        return dataclasses.replace(games, rates=rates, samples=count * self._batch_size, **vars(self._descent.finish()))
