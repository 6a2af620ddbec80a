"""From episodes to gradients. Workers and trainers learn through this one class."""

import numpy as np

from tdleaf.agents.episode import Episode
from tdleaf.agents.replay import ReplayBuffer
from tdleaf.agents.rules import RULES
from tdleaf.agents.schedule import network_shape, prior_logits
from tdleaf.agents.self_play import SelfPlay
from tdleaf.config.settings import Config
from tdleaf.nn.parameters import Parameters
from tdleaf.nn.weights import Array
from tdleaf.value_model import Batch


def parameters_of(config: Config) -> Parameters:
    return Parameters(config.game, network_shape(config), on_board=config.game == "chess")


def initial_parameters(config: Config, network: int) -> Array:
    generator = np.random.default_rng([config.seed, network])
    return parameters_of(config).initial(generator, prior_logits(config.game) * config.piece_values)


class Learner:
    """Keeps one network's recent samples, and the number of them that new positions have earned a draw of."""

    def __init__(self, arena: SelfPlay, generator: np.random.Generator, config: Config) -> None:
        self._arena, self._generator = arena, generator
        self.buffer = ReplayBuffer(config.buffer_size or 1)
        self.owed = 0.0

    def share_buffer(self, capacity: int) -> None:
        """Follows this learner's share of the fleet's buffer, unless it has changed only a little."""
        if not 0.8 * capacity <= self.buffer.capacity <= 1.25 * capacity:
            self.buffer.resize(capacity)

    def add(self, episode: Episode, config: Config) -> None:
        samples = RULES[config.rule](episode, config)
        if len(samples):
            self.buffer.add(samples)
        if len(self.buffer):
            self.owed += (config.samples_per_position or 1) * len(episode)

    def draw(self, size: int) -> Batch:
        self.owed -= size
        samples = self.buffer.sample(self._generator, size)
        return Batch(self._arena.features(samples.positions), samples.targets, samples.bounds)
