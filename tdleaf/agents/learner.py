"""The learner turns games into gradients. It holds the replay ratio, and knows nothing of the ps."""

import math
from collections.abc import Collection
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from tdleaf.agents.experience import Games, Samples
from tdleaf.agents.rules import td_errors
from tdleaf.agents.schedule import LAG_SHARE, Stage
from tdleaf.agents.user_rules import load_rule
from tdleaf.engine.memory import Array
from tdleaf.nn.parameters import Parameters

_SLACK = 1.2  # the buffer is copied to a new size only when that size differs by this factor
_LEAST_RATIO_SHARE = 1 / 4  # at this share of the replay ratio, even a nearly empty buffer is not learned by heart
_LEAST_LAG_PUSHES, _MOST_LAG_PUSHES = 16, 64


class Trained(NamedTuple):
    """The trained parameters of a network, as one flat vector and its layout."""

    flat: Array
    parameters: Parameters


class Tally(NamedTuple):
    """What some games add to the run's counters."""

    episodes: int
    positions: int
    td_error_ppm: int

    @classmethod
    def of(cls, games: Games) -> "Tally":
        td_error = np.abs(td_errors(games.episodes.values, games.episodes)).sum()
        return cls(len(games), games.positions, round(1e6 * float(td_error)))


@dataclass(frozen=True, kw_only=True)
class Gradient:
    """What a learner pushes. `vector` is the sum of `count` batches' gradients, or one sum of local steps."""

    vector: Array
    count: int = 1
    samples: int
    summed_loss: float
    seconds: float
    norm: float = math.nan  # of the last batch's gradient, if that is known


class Buffer(Protocol):
    """A sample's `source` is the volunteer who sent it, or empty."""

    capacity: int

    def __len__(self) -> int: ...

    def clear(self) -> None: ...

    def resize(self, capacity: int) -> None: ...

    def add(self, samples: Samples, source: str = "") -> None: ...

    def remove(self, sources: Collection[str]) -> None: ...


class Descent(Protocol):
    """A replay buffer and a local copy of the network, on the CPU (`descent.py`) or on a card (`gpu/descent.py`)."""

    @property
    def buffer(self) -> Buffer: ...

    def gradient(self, trained: Trained, stage: Stage, steps: int, batch_size: int) -> Gradient: ...


class Learner:
    """Each new position allows `samples_per_position` training samples. A gradient is due when they fill a batch."""

    def __init__(self, descent: Descent) -> None:
        self._descent = descent
        self._buffer = descent.buffer
        self._allowed_samples = 0.0
        self._copies = 0

    def follow(self, stage: Stage) -> None:
        """Adopts the settings for how far the network's training has come."""
        self._stage = stage
        if stage.copies != self._copies:  # the samples are those of a network that has been overwritten
            self._copies = stage.copies
            self._buffer.clear()
            self._allowed_samples = 0
        self._buffer.remove(stage.set_aside)
        has_its_size = stage.buffer_size / _SLACK <= self._buffer.capacity <= stage.buffer_size * _SLACK
        if stage.config.replay and not has_its_size:
            self._buffer.resize(stage.buffer_size)
        # A buffer that is refilling allows fewer samples. Otherwise the network would overfit its first few games.
        self._replay_ratio = stage.replay_ratio * max(self.buffer_fill, _LEAST_RATIO_SHARE)

    @property
    def wanted_positions(self) -> int:
        """How many more the next push needs."""
        if not self._stage.config.replay:
            return 1
        missing_samples = self._stage.steps_per_push * self._batch_size - self._allowed_samples
        return max(math.ceil(missing_samples / self._replay_ratio), 0 if len(self._buffer) else 1)

    @property
    def buffer_fill(self) -> float:
        """From 0 to 1: how full the buffer is, compared with one that has been there for the whole run."""
        stage = self._stage
        expected = min(self._buffer.capacity / _SLACK**2, int(stage.positions * stage.share))
        return min(len(self._buffer) / expected, 1) if expected and stage.config.replay else 1

    @property
    def _batch_size(self) -> int:
        config = self._stage.config
        return config.batch_size if config.replay else len(self._buffer)

    def add(self, games: Games, source: str = "") -> None:
        config = self._stage.config
        samples = load_rule(config.rule)(games.episodes, config)
        if config.replay:
            self.allow(games.positions)
        else:
            self._buffer.clear()
            self._buffer.resize(max(len(samples), 1))
            self._allowed_samples = len(samples)
        self._buffer.add(samples, source)

    def allow(self, positions: int) -> None:
        """Counts new positions. A card calls this for the games that it has put into its buffer itself."""
        self._allowed_samples += self._replay_ratio * positions

    @property
    def is_due(self) -> bool:
        return len(self._buffer) > 0 and self._allowed_samples >= self._batch_size

    @property
    def is_far_behind(self) -> bool:
        """Whether learning lags so far behind the games that no more should be played."""
        stage = self._stage
        samples_per_push = stage.steps_per_push * self._batch_size
        lag = LAG_SHARE * stage.share * stage.positions * self._replay_ratio / samples_per_push
        return self._allowed_samples >= samples_per_push * min(max(lag, _LEAST_LAG_PUSHES), _MOST_LAG_PUSHES)

    def gradient(self, trained: Trained) -> Gradient:
        stage, due = self._stage, int(self._allowed_samples // self._batch_size)
        # A learner that is behind catches up by halves, because the other members of its round must wait for it.
        steps = min(due, stage.steps_per_push) if stage.config.pushes_steps else max((due - 1) // 2, 1)
        self._allowed_samples -= steps * self._batch_size
        return self._descent.gradient(trained, self._stage, steps, self._batch_size)
