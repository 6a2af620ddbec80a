"""Trains a student network to give a teacher's values, on positions from the teacher's own games."""

import dataclasses
import secrets
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from tdleaf.agents.experience import Samples
from tdleaf.agents.networks import initial_parameters, parameters_of
from tdleaf.agents.optimiser import LocalOptimiser
from tdleaf.agents.replay import ReplayBuffer
from tdleaf.agents.self_play import ChessSelfPlay
from tdleaf.config.settings import Config
from tdleaf.engine.facade import Engine
from tdleaf.engine.memory import Array, new_table
from tdleaf.engine.search_params import TRAINING
from tdleaf.nn.architecture import value_of
from tdleaf.nn.parameters import Parameters
from tdleaf.nn.weights import Weights
from tdleaf.search.score_scale import params_for
from tdleaf.value_model import ValueModel

_GAMES = Config(depth=2)
_WALK_STEPS = 10
_BATCH_SIZE = 16_384
_USES_PER_SAMPLE = 3
_BUFFER_SAMPLES = 30_000_000
_LEARNING_RATE, _WEIGHT_DECAY = 2e-3, 0.02
_WARM_UP_STEPS = 50
_MAX_THREADS = 8  # more would mostly wait for Python's global lock


class _Helper:
    """One thread's games, replay buffer and copy of the student."""

    def __init__(self, teacher: Weights, parameters: Parameters, share: float) -> None:
        self._teacher = teacher
        self._model = ValueModel(parameters)
        self._self_play = ChessSelfPlay(secrets.randbits(62))
        self._walker = Engine(teacher, new_table(0.25), params_for(teacher, TRAINING))
        self._walker.set_randomness(secrets.randbits(62))
        self._buffer = ReplayBuffer(round(share * _BUFFER_SAMPLES))
        self._generator = np.random.default_rng()
        self._batch_size = round(share * _BATCH_SIZE)
        self._allowed_samples = 0

    def _add_games(self) -> None:
        """A game's position costs ten times as much as one that is a few random moves away from it."""
        plies = self._self_play.play(self._teacher, _GAMES, self._batch_size // _WALK_STEPS).plies
        positions, scores = self._walker.walk_from(np.concatenate([plies["root"], plies["leaf"]]), _WALK_STEPS)
        self._buffer.add(Samples.from_values(positions, np.zeros(len(positions)), value_of(scores)))
        self._allowed_samples += _USES_PER_SAMPLE * len(positions)

    def gradient(self, flat: Array) -> Array:
        while self._allowed_samples < self._batch_size:
            self._add_games()
        self._allowed_samples -= self._batch_size
        return self._model.gradient(flat, *self._buffer.draw(self._generator, self._batch_size).columns())[0]


def distil(teacher: Weights, student: Config, cores: int, share_done: Callable[[int], float]) -> Weights:
    """`share_done` is told the samples so far, and says how much of the time is used. The rate falls to 0 by it."""
    parameters, flat, optimiser = parameters_of(student), initial_parameters(student, 0), LocalOptimiser()
    threads = min(cores, _MAX_THREADS)
    helpers = [_Helper(teacher, parameters, 1 / threads) for _ in range(threads)]
    steps = 0
    with ThreadPoolExecutor(threads) as pool:
        while (done := share_done(steps * _BATCH_SIZE)) < 1:
            steps += 1
            gradient = np.mean(list(pool.map(_Helper.gradient, helpers, [flat] * threads)), axis=0)
            rate = _LEARNING_RATE * min(steps / _WARM_UP_STEPS, 1) * (1 - done)
            flat = optimiser.step(flat, gradient, parameters.decayed, rate, _WEIGHT_DECAY)
    return dataclasses.replace(parameters.weights(flat, teacher.positions), imported_from=teacher.imported_from)
