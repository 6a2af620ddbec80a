"""Trains a student network to give a teacher's values, on positions from the teacher's own games."""

import dataclasses
import secrets
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from tdleaf.agents.experience import Samples
from tdleaf.agents.networks import parameters_of
from tdleaf.agents.optimiser import LocalOptimiser
from tdleaf.agents.replay import ReplayBuffer
from tdleaf.agents.self_play import ChessSelfPlay
from tdleaf.config.settings import Config
from tdleaf.engine.constants import FEATURES, MAX_PIECES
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
_THINNING = 0.95
_PROBE_POSITIONS = 10_000
_LEAST_VARIANCE = 1e-7  # keeps a covariance invertible when a unit is dead, or is the copy of another
_BATCH_SIZE = 16_384
_USES_PER_SAMPLE = 2
_BUFFER_SAMPLES = 30_000_000
_LEARNING_RATE, _WEIGHT_DECAY = 1.2e-3, 0.02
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
        samples = Samples.from_values(positions, np.zeros(len(positions)), value_of(scores))
        # Random moves mostly lead to decided positions, which teach little. The more decided, the fewer are kept.
        samples = samples[self._generator.random(len(samples)) > _THINNING * np.abs(samples.targets)]
        self._buffer.add(samples)
        self._allowed_samples += _USES_PER_SAMPLE * len(samples)

    def gradient(self, flat: Array) -> Array:
        while self._allowed_samples < self._batch_size:
            self._add_games()
        self._allowed_samples -= self._batch_size
        return self._model.gradient(flat, *self._buffer.draw(self._generator, self._batch_size).columns())[0]


def _logits_by_unit(teacher: Weights) -> Array:
    """[positions, units]: what each hidden unit adds to the teacher's logits, in the teacher's own games."""
    inputs = teacher.chess_inputs(ChessSelfPlay(seed=0).play(teacher, _GAMES, _PROBE_POSITIONS).plies["leaf"])
    units = teacher.hidden_units(teacher.embeddings[0], inputs)
    outputs = teacher.tensors["output"][teacher.shape.bucket(teacher.shape.active_features(inputs))]
    return (units * outputs.reshape(units.shape)).sum(axis=1)


def hardest_to_replace(logits_by_unit: Array, count: int) -> Array:
    """The `count` units that are left after dropping, one at a time, the unit that the others predict best.

    On the diagonal of the inverse covariance, each unit has 1 over the variance that the other units cannot explain.
    """
    units = logits_by_unit.shape[1]
    precision = np.linalg.inv(np.cov(logits_by_unit.T) + _LEAST_VARIANCE * np.eye(units))
    for _ in range(units - count):
        dropped = precision.diagonal().argmax()
        # This gives the inverse covariance of the other units, and zeros for the dropped one.
        precision -= np.outer(precision[dropped], precision[dropped]) / precision[dropped, dropped]
    return np.argsort(-precision.diagonal())[:count]


def _counterparts(count: int, own: Array, theirs: Array) -> Array:
    """For each of the student's `count` buckets, the teacher's bucket in the first case for which it is chosen."""
    return theirs[[np.argmax(own == bucket) for bucket in range(count)]]


def parameters_from_teacher(teacher: Weights, parameters: Parameters) -> Array:
    """The student's last units begin as copies of the teacher's. Any others are a new network's."""
    shape, theirs, pieces = parameters.shape, teacher.tensors, np.arange(MAX_PIECES + 1)
    own = parameters.weights(parameters.initial(np.random.default_rng(0), theirs.get("linear"))).tensors
    units = hardest_to_replace(_logits_by_unit(teacher), shape.hidden)
    copies = slice(-len(units), None)

    inputs = own["input"].reshape(-1, FEATURES, shape.hidden)
    kings = _counterparts(len(inputs), shape.bucket_by_square, teacher.shape.bucket_by_square)
    inputs[..., copies] = theirs["input"].reshape(-1, FEATURES, teacher.shape.hidden)[kings][..., units]
    own["hidden_bias"][copies] = theirs["hidden_bias"][units]

    outputs = own["output"].reshape(-1, 2, shape.hidden)
    buckets = _counterparts(len(outputs), shape.bucket(pieces), teacher.shape.bucket(pieces))
    outputs[..., copies] = theirs["output"].reshape(-1, 2, teacher.shape.hidden)[buckets][..., units]
    own["output_bias"] = theirs["output_bias"][buckets]
    return parameters.fitted_to(own)


def distil(teacher: Weights, student: Config, cores: int, share_done: Callable[[int], float]) -> Weights:
    """`share_done` is told the samples so far, and says how much of the time is used. The rate falls to 0 by it."""
    parameters, optimiser = parameters_of(student), LocalOptimiser()
    flat = parameters_from_teacher(teacher, parameters)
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
