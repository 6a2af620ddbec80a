"""The value network in TensorFlow: its head, loss and gradients.

`nn/architectures` describes the networks, and `nn/parameters.py` the vector that is trained.
"""

import functools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.core.protobuf.config_pb2 import CallableOptions

from tdleaf.engine.constants import LOWER, UPPER
from tdleaf.engine.embedding import EmbeddingLayer
from tdleaf.engine.memory import Array
from tdleaf.nn.architecture import Architecture, Embedding, HeadInputs, Shape
from tdleaf.nn.parameters import Parameters

_v1 = tf.compat.v1
_CHUNK_FLOATS = 1 << 17  # samples × hidden units in one pass: few enough to stay in the CPU's cache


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
    """From the embeddings' outputs to the loss and its gradients, for samples that all have the same output bucket."""

    def __init__(self, architecture: Architecture, shape: Shape, loss_kind: str) -> None:
        sizes, embeddings = architecture.tensors(shape), architecture.embeddings(shape)
        embedded = {name for each in embeddings for name in (each.rows, each.bias, each.linear)}
        self.head_names = [name for name in sizes if name not in embedded]
        with tf.Graph().as_default() as self.graph:
            linear = _floats(None)
            hidden = [_floats(None, 2 * sizes[embedding.bias][0]) for embedding in embeddings]
            head_weights = {name: _floats(1, *sizes[name][1:]) for name in self.head_names}
            own_counts, other_counts = _floats(None, shape.counts), _floats(None, shape.counts)
            targets, bounds = _floats(None), _v1.placeholder(tf.int8, [None])

            outputs = architecture.head(_TensorFlowOps(), head_weights, HeadInputs(hidden, own_counts, other_counts))
            loss = _loss(tf.squeeze(outputs, axis=1) + linear, targets, bounds, loss_kind)

            differentiable = [linear, *hidden, *head_weights.values()]
            self.feeds = [*differentiable, own_counts, other_counts, targets, bounds]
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
        # `Session.run` and `make_callable` spend a millisecond in Python on each call, as long as the work takes.
        feeds, fetches = ([each.name for each in tensors] for tensors in (graph.feeds, graph.loss_and_gradients))
        self._run = self._session._make_callable_from_options(CallableOptions(feed=feeds, fetch=fetches))

    def gradient(self, flat: Array, positions: Array, targets: Array, bounds: Array) -> tuple[Array, float]:
        """The gradient of the mean loss, as a flat vector, and that loss.

        The targets are values for the side to move. Their `bounds` say whether they are exact or one-sided.
        """
        weights, inputs = self.parameters.weights(flat), self.parameters.inputs(positions)
        tensors, embeddings, head_names = weights.tensors, weights.embeddings, self._graph.head_names
        layers = [_layer(tensors, embedding) for embedding in embeddings]
        gradients, loss = {name: np.zeros_like(tensors[name]) for name in head_names}, 0.0

        for bucket, chunk in _chunks(weights.shape, inputs):
            own_inputs = inputs[chunk]
            outputs = [layer.forward(each.lists(own_inputs)) for each, layer in zip(embeddings, layers, strict=True)]
            hidden, linear = zip(*outputs, strict=True)
            head_weights = [tensors[name][bucket, None] for name in head_names]
            counts = weights.shape.counts_of(own_inputs)
            chunk_loss, by_linear, *rest = self._run(
                sum(linear), *hidden, *head_weights, counts[:, 0], counts[:, 1], targets[chunk], bounds[chunk]
            )
            loss += float(chunk_loss)
            for layer, by_hidden in zip(layers, rest[: len(layers)], strict=True):
                layer.backward(by_hidden, by_linear)
            for name, by_weights in zip(head_names, rest[len(layers) :], strict=True):
                gradients[name][bucket] += by_weights[0]

        for embedding, layer in zip(embeddings, layers, strict=True):
            gradients[embedding.rows], gradients[embedding.bias], gradients[embedding.linear or ""] = layer.gradients()
        return self.parameters.flat_gradient(gradients, 1 / len(inputs)), loss / len(inputs)


def _layer(tensors: dict[str, Array], embedding: Embedding) -> EmbeddingLayer:
    return EmbeddingLayer(tensors[embedding.rows], tensors[embedding.bias], tensors.get(embedding.linear or ""))


def _chunks(shape: Shape, inputs: Array) -> Iterator[tuple[int, Array]]:
    """Each chunk's output bucket, and its samples' indices. Sorting by length makes the sparse loops predictable."""
    active = shape.active_features(inputs)
    order = np.argsort(active)
    buckets = shape.bucket(active[order])
    for bucket in np.unique(buckets):
        samples = order[buckets == bucket]
        for chunk in np.array_split(samples, math.ceil(len(samples) * shape.hidden / _CHUNK_FLOATS)):
            yield bucket, chunk
