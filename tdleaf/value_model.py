"""The value network in TensorFlow: its forward pass, loss and gradients.

`network.py` describes the architecture, and `parameters.py` the vector that is trained.
"""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.core.protobuf.config_pb2 import CallableOptions

from tdleaf.engine import embedding
from tdleaf.engine.constants import LOWER, UPPER
from tdleaf.nn.parameters import Parameters
from tdleaf.nn.weights import NO_FEATURE, Array, Shape, Weights

_v1 = tf.compat.v1
_CHUNK_FLOATS = 1 << 17  # samples × hidden units in one pass: few enough to stay in the CPU's cache
_LAST_LAYER = ("output", "output_bias", "pattern")
_SCALE = 6  # the first layer's sums come in times 6, so that the clip to [0, 1] is one relu6


@dataclass(frozen=True)
class Batch:
    """`features` are as `network` describes. Targets are values for the side to move, exact or one-sided."""

    features: Array
    targets: Array
    bounds: Array


@functools.cache
class LossGraph:
    """From the first layer's sums to logits, loss and gradients. Built before a host forks, it is shared."""

    def __init__(self, shape: Shape) -> None:
        with tf.Graph().as_default() as self.graph:
            sums = _v1.placeholder(tf.float32, [None, 2 * shape.hidden])
            linear = _v1.placeholder(tf.float32, [None, 2])
            output = _v1.placeholder(tf.float32, shape.tensors()["output"])
            output_bias = _v1.placeholder(tf.float32, [shape.buckets])
            pattern = _v1.placeholder(tf.float32, shape.tensors()["pattern"])
            leads = _v1.placeholder(tf.float32, [None, shape.patterns])
            bucket, bounds = _v1.placeholder(tf.int32, [None]), _v1.placeholder(tf.int8, [None])
            targets = _v1.placeholder(tf.float32, [None])

            hidden = tf.square(tf.nn.relu6(sums))
            every_bucket = tf.matmul(hidden, output / _SCALE**2, transpose_b=True) + output_bias
            every_bucket += tf.matmul(leads, pattern, transpose_b=True)
            logits = tf.reduce_sum(every_bucket * tf.one_hot(bucket, shape.buckets), axis=1)
            logits += tf.reduce_sum(linear * [0.5, -0.5], axis=1)
            loss = _loss(logits, targets, bounds)

            weighed = [sums, linear, output, output_bias, pattern]
            self.inputs, self.targets = [*weighed, leads, bucket], [targets, bounds]
            self.logits, self.gradients_and_loss = logits, [*_v1.gradients(loss, weighed), loss]


class ValueModel:
    """A worker's local copy of the network, in a session of its own.

    The sparse sums of the first layer, and their transpose, are `engine.embedding`'s loops. TensorFlow does the rest.
    """

    def __init__(self, parameters: Parameters) -> None:
        embedding.prepare()
        self.parameters = parameters
        built = LossGraph(parameters.shape)
        self._session = _v1.Session(graph=built.graph, config=_single_thread())
        self._logits = _callable(self._session, [built.logits], built.inputs)
        self._gradients = _callable(self._session, built.gradients_and_loss, built.inputs + built.targets)

    def _feeds(self, weights: Weights, layer: embedding.Layer, features: Array) -> list[Array]:
        lists = weights.shape.lists(features)
        bucket = weights.shape.bucket(np.count_nonzero(lists[:, 0] != NO_FEATURE, axis=1)).astype(np.int32)
        last_layer = [weights.tensors[name] for name in _LAST_LAYER]
        return [*layer.forward(lists), *last_layer, weights.shape.leads(features), bucket]

    def logits(self, flat: Array, features: Array) -> Array:
        weights = self.parameters.weights(flat)
        return self._logits(*self._feeds(weights, embedding.Layer(weights, _SCALE), features))[0]

    def gradient(self, flat: Array, batch: Batch) -> tuple[Array, float]:
        """The gradient of the mean loss, as a flat vector, and that loss."""
        weights, count = self.parameters.weights(flat), len(batch.targets)
        layer = embedding.Layer(weights, _SCALE)
        totals: list[Any] = [0.0] * (len(_LAST_LAYER) + 1)
        step = max(_CHUNK_FLOATS // weights.shape.hidden, 1)
        for part in (slice(start, start + step) for start in range(0, count, step)):
            feeds = self._feeds(weights, layer, batch.features[part])
            by_sums, by_terms, *rest = self._gradients(*feeds, batch.targets[part], batch.bounds[part])
            layer.backward(weights.shape.lists(batch.features[part]), by_sums, by_terms)
            totals = [total + more for total, more in zip(totals, rest, strict=True)]
        gradients = layer.gradients() | dict(zip(_LAST_LAYER, totals[:-1], strict=True))
        return self.parameters.flat_gradient(gradients) / np.float32(count), float(totals[-1]) / count


def _loss(logits: Any, targets: Any, bounds: Any) -> Any:
    """Summed cross-entropy, whose slope in a logit is half the value's error. A bound that holds costs nothing."""
    errors = tf.stop_gradient(tf.tanh(logits / 2)) - targets
    bounds = tf.cast(bounds, tf.int32)
    satisfied = (tf.equal(bounds, LOWER) & (errors > 0)) | (tf.equal(bounds, UPPER) & (errors < 0))
    entropy = tf.nn.softplus(logits) - logits * (targets + 1) / 2
    return tf.reduce_sum(entropy * tf.cast(~satisfied, tf.float32))


def _callable(session: Any, fetches: list[Any], feeds: list[Any]) -> Any:
    """`Session.run` and `make_callable` spend a millisecond in Python on each call, as long as the work takes."""
    options = CallableOptions(feed=[feed.name for feed in feeds], fetch=[fetch.name for fetch in fetches])
    return session._make_callable_from_options(options)


def _single_thread() -> Any:
    """There is a worker for each core, so ops run in the caller's thread."""
    return _v1.ConfigProto(intra_op_parallelism_threads=1, inter_op_parallelism_threads=-1)
