"""The learner turns episodes into an update of the network. It owns a replay buffer, and knows nothing of the ps."""

import functools
import time
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tdleaf.agents.episode import Episode, Samples
from tdleaf.agents.loop import Trained, Update
from tdleaf.agents.networks import parameters_of
from tdleaf.agents.optimiser import LocalOptimiser
from tdleaf.agents.replay import ReplayBuffer
from tdleaf.agents.schedule import Stage
from tdleaf.agents.user_rules import load_rule
from tdleaf.engine.memory import Array
from tdleaf.value_model import Batch, ValueModel

_SLACK = 1.2  # the buffer is copied to a new size only when that size differs by this factor
_LEAST_FILL = 1 / 8  # this bounds the positions that one round asks for

_value_model = functools.lru_cache(maxsize=1)(ValueModel)  # one model serves all networks of a population


@dataclass
class _Steps:
    """The steps since the last pull. `flat` is the local copy of the parameters, and `gradient` the latest."""

    trained: Trained
    flat: Array
    gradient: Array | None = None
    count: int = 0
    samples: int = 0
    summed_loss: float = 0
    cpu_seconds: float = 0


class ReplayLearner:
    """Each new position allows `samples_per_position` training samples. A step is due when they fill a batch."""

    def __init__(self, generator: np.random.Generator) -> None:
        self._generator = generator
        self._buffer = ReplayBuffer(1)
        self._optimiser = LocalOptimiser()
        self._allowed_samples = 0.0
        self._episodes: list[Episode] = []
        self._steps: _Steps | None = None
        self._has_stepped = False
        self._copies = 0

    def follow(self, stage: Stage) -> int:
        self._stage = stage
        if stage.copies != self._copies:  # the samples are those of a network that has been overwritten
            self._copies = stage.copies
            self._buffer.clear()
            self._allowed_samples = 0
        config = stage.config
        _value_model(parameters_of(config), config.loss)  # it is slow to build, so that must not happen under a lease
        if not config.replay:
            return 1
        if not stage.buffer_size / _SLACK <= self._buffer.capacity <= stage.buffer_size * _SLACK:
            self._buffer.resize(stage.buffer_size)
        assert config.samples_per_position
        missing_samples = stage.steps_per_push * self._batch_size - self._allowed_samples
        wanted = missing_samples / (config.samples_per_position * max(self.buffer_fill, _LEAST_FILL))
        return max(int(np.ceil(wanted)), 0 if len(self._buffer) else 1)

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
        if not episodes:
            return
        config = self._stage.config
        assert config.samples_per_position
        self._episodes += episodes
        rule = load_rule(config.rule)
        samples = Samples.joined([rule(episode, config) for episode in episodes])
        if not config.replay:
            self._buffer = ReplayBuffer(max(len(samples), 1))
        fill_before = self.buffer_fill
        self._buffer.add(samples)
        allowed = config.samples_per_position * sum(map(len, episodes)) * (fill_before + self.buffer_fill) / 2
        self._allowed_samples = self._allowed_samples + allowed if config.replay else len(samples)

    @property
    def is_due(self) -> bool:
        has_room = not self._steps or self._steps.count < self._stage.steps_per_push
        return has_room and len(self._buffer) > 0 and self._allowed_samples >= self._batch_size

    def start_from(self, trained: Trained) -> None:
        self._steps = _Steps(trained, trained.flat)
        self._optimiser.forget_momentum()

    def step(self) -> None:
        """Computes a batch's gradient. If the push is to hold several steps, the local copy also descends it."""
        steps, stage, started = self._steps, self._stage, time.thread_time()
        assert steps is not None
        parameters, samples = steps.trained.parameters, self._buffer.draw(self._generator, self._batch_size)
        batch = Batch(parameters.inputs(samples.positions), samples.targets, samples.bounds)
        with np.errstate(all="ignore"):  # the ps refuses and counts what is not finite
            gradient, loss = _value_model(parameters, stage.config.loss).gradient(steps.flat, batch)
            steps.gradient = gradient if stage.config.replay else gradient * len(samples)  # a game's errors add up
            if stage.steps_per_push > 1:
                steps.flat = self._optimiser.step(steps.flat, steps.gradient, parameters.decayed, stage)
        self._allowed_samples -= len(samples)
        steps.count += 1
        steps.samples += len(samples)
        steps.summed_loss += loss * len(samples)
        # The chief sizes the leases by this time. A process's first step is ten times slower than the later ones.
        steps.cpu_seconds += time.thread_time() - started if self._has_stepped else 0
        self._has_stepped = True

    def update(self) -> Update:
        episodes, steps, stage = self._episodes, self._steps, self._stage
        self._episodes, self._steps = [], None
        if not steps:
            return Update(episodes=episodes, buffer_fill=self.buffer_fill)
        is_local = stage.steps_per_push > 1
        return Update(
            episodes=episodes,
            vector=steps.flat - steps.trained.flat if is_local else steps.gradient,
            is_sum_of_steps=is_local,
            rates=(stage.learning_rate, stage.config.weight_decay or 0, stage.ema_step(steps.count)),
            samples=steps.samples,
            summed_loss=steps.summed_loss,
            cpu_seconds=steps.cpu_seconds,
            buffer_fill=self.buffer_fill,
        )
