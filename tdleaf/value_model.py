"""The value network in TensorFlow: its head, loss and gradients.

`nn/architectures` describes the networks, and `nn/parameters.py` the vector that is trained.
"""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.core.protobuf.config_pb2 import CallableOptions

from tdleaf.engine.constants import LOWER, UPPER
from tdleaf.engine.embedding import EmbeddingLayer
from tdleaf.engine.memory import Array
from tdleaf.nn.architecture import Architecture, HeadInputs, Shape
from tdleaf.nn.parameters import Parameters
from tdleaf.nn.weights import Weights

_v1 = tf.compat.v1
_CHUNK_FLOATS = 1 << 17  # samples × hidden units in one pass: few enough to stay in the CPU's cache


@dataclass(frozen=True)
class Batch:
    """`inputs` are as the architecture makes them. Targets are values for the side to move, exact or one-sided."""

    inputs: Array
    targets: Array
    bounds: Array


class _TensorFlowOps:
    def dense(self, inputs: Any, weights: Any) -> Any:
        return tf.matmul(inputs, weights, transpose_b=True)

    def screlu(self, sums: Any) -> Any:
        return tf.square(tf.clip_by_value(sums, 0, 1))


def _loss(logits: Any, targets: Any, bounds: Any, kind: str) -> Any:
    """Summed over the samples. A bound that holds costs nothing.

    The slope of cross-entropy in a logit is half the value's error. That of the squared error fades near ±1.
    """
    errors = tf.tanh(logits / 2) - targets
    bounds = tf.cast(bounds, tf.int32)
    satisfied = (tf.equal(bounds, LOWER) & (errors > 0)) | (tf.equal(bounds, UPPER) & (errors < 0))
    losses = tf.square(errors) / 2 if kind == "squared" else tf.nn.softplus(logits) - logits * (targets + 1) / 2
    return tf.reduce_sum(losses * tf.cast(~satisfied, tf.float32))


def _floats(*size: int | None) -> Any:
    return _v1.placeholder(tf.float32, size)


class LossGraph:
    """From the embeddings' outputs to logits, loss and gradients."""

    def __init__(self, architecture: Architecture, shape: Shape, loss_kind: str) -> None:
        sizes, embeddings = architecture.tensors(shape), architecture.embeddings(shape)
        embedded = {name for each in embeddings for name in (each.rows, each.bias, each.linear)}
        self.head_names = [name for name in sizes if name not in embedded]
        with tf.Graph().as_default() as self.graph:
            linear = _floats(None)
            hidden = [_floats(None, 2 * sizes[embedding.bias][0]) for embedding in embeddings]
            head_weights = {name: _floats(*sizes[name]) for name in self.head_names}
            own_counts, other_counts = _floats(None, shape.counts), _floats(None, shape.counts)
            bucket = _v1.placeholder(tf.int32, [None])
            targets, bounds = _floats(None), _v1.placeholder(tf.int8, [None])

            outputs = architecture.head(_TensorFlowOps(), head_weights, HeadInputs(hidden, own_counts, other_counts))
            self.logits = tf.reduce_sum(outputs * tf.one_hot(bucket, shape.buckets), axis=1) + linear
            loss = _loss(self.logits, targets, bounds, loss_kind)

            differentiable = [linear, *hidden, *head_weights.values()]
            self.inputs = [*differentiable, own_counts, other_counts, bucket]
            self.targets = [targets, bounds]
            self.loss_and_gradients = [loss, *_v1.gradients(loss, differentiable)]


loss_graph = functools.cache(LossGraph)  # one that is built before a host forks is shared by its children


class ValueModel:
    """A learner's local copy of the network, in a session of its own.

    The sparse layers, and their transpose, are `engine.embedding`'s loops. TensorFlow does the rest.
    """

    def __init__(self, parameters: Parameters, loss_kind: str = "cross_entropy") -> None:
        self.parameters = parameters
        self._graph = graph = loss_graph(parameters.architecture, parameters.shape, loss_kind)
        # There is a worker for each core, so ops run in the caller's thread.
        one_thread = _v1.ConfigProto(intra_op_parallelism_threads=1, inter_op_parallelism_threads=-1)
        self._session = _v1.Session(graph=graph.graph, config=one_thread)
        self._logits = _callable(self._session, [graph.logits], graph.inputs)
        self._gradients = _callable(self._session, graph.loss_and_gradients, graph.inputs + graph.targets)

    def _feeds(self, weights: Weights, layers: list[EmbeddingLayer], inputs: Array) -> list[Array]:
        outputs = [layer.forward(each.lists(inputs)) for each, layer in zip(weights.embeddings, layers, strict=True)]
        hidden, linear = zip(*outputs, strict=True)
        head_weights = [weights.tensors[name] for name in self._graph.head_names]
        counts, buckets = weights.shape.counts_of(inputs), weights.shape.buckets_of(inputs).astype(np.int32)
        return [np.sum(linear, axis=0), *hidden, *head_weights, counts[:, 0], counts[:, 1], buckets]

    def logits(self, flat: Array, inputs: Array) -> Array:
        weights = self.parameters.weights(flat)
        return self._logits(*self._feeds(weights, _layers(weights), inputs))[0]

    def gradient(self, flat: Array, batch: Batch) -> tuple[Array, float]:
        """The gradient of the mean loss, as a flat vector, and that loss."""
        weights, count = self.parameters.weights(flat), len(batch.targets)
        layers, loss = _layers(weights), 0.0
        gradients = {name: np.zeros_like(weights.tensors[name]) for name in self._graph.head_names}
        step = max(_CHUNK_FLOATS // weights.shape.hidden, 1)
        for start in range(0, count, step):
            part = slice(start, start + step)
            feeds = self._feeds(weights, layers, batch.inputs[part])
            part_loss, by_linear, *rest = self._gradients(*feeds, batch.targets[part], batch.bounds[part])
            loss += float(part_loss)
            for layer, by_hidden in zip(layers, rest[: len(layers)], strict=True):
                layer.backward(by_hidden, by_linear)
            for name, by_weights in zip(self._graph.head_names, rest[len(layers) :], strict=True):
                gradients[name] += by_weights
        for embedding, layer in zip(weights.embeddings, layers, strict=True):
            gradients[embedding.rows], gradients[embedding.bias], gradients[embedding.linear or ""] = layer.gradients()
        return self.parameters.flat_gradient(gradients, 1 / count), loss / count


def _layers(weights: Weights) -> list[EmbeddingLayer]:
    tensors = weights.tensors
    return [
        EmbeddingLayer(tensors[each.rows], tensors[each.bias], tensors.get(each.linear or ""))
        for each in weights.embeddings
    ]


def _callable(session: Any, fetches: list[Any], feeds: list[Any]) -> Any:
    """`Session.run` and `make_callable` spend a millisecond in Python on each call, as long as the work takes."""
    options = CallableOptions(feed=[feed.name for feed in feeds], fetch=[fetch.name for fetch in fetches])
    return session._make_callable_from_options(options)
