"""A network as an ONNX model."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from tdleaf.errors import InputError
from tdleaf.nn.architecture import CENTIPAWNS_PER_LOGIT, HeadInputs
from tdleaf.nn.weights import Weights
from tdleaf.version import __version__

_OPSET, _IR_VERSION = 17, 8


@dataclass(frozen=True)
class _Value:
    """A node's output. Arithmetic on it adds nodes."""

    graph: "_Graph"
    name: str

    def __add__(self, other: Any) -> "_Value":
        return self.graph.node("Add", self, other)

    def __sub__(self, other: Any) -> "_Value":
        return self.graph.node("Sub", self, other)

    def __mul__(self, other: Any) -> "_Value":
        return self.graph.node("Mul", self, other)


class _Graph:
    """Collects nodes, and is the `Ops` of a head."""

    def __init__(self, onnx: Any) -> None:
        self._onnx = onnx
        self.nodes: list[Any] = []
        self.constants: list[Any] = []

    def _name(self, value: Any) -> str:
        if isinstance(value, _Value):
            return value.name
        array = np.asarray(np.float32(value) if isinstance(value, float) else value)
        self.constants.append(self._onnx.numpy_helper.from_array(array, f"constant{len(self.constants)}"))
        return self.constants[-1].name

    def node(self, kind: str, *inputs: Any, name: str = "", **attributes: Any) -> _Value:
        name = name or f"{kind}{len(self.nodes)}"
        self.nodes.append(
            self._onnx.helper.make_node(kind, [self._name(each) for each in inputs], [name], **attributes)
        )
        return _Value(self, name)

    def dense(self, inputs: _Value, weights: Any) -> Any:
        if not weights.size:  # a network without patterns
            return np.zeros(len(weights), np.float32)
        return self.node("MatMul", inputs, weights.T)

    def screlu(self, sums: _Value) -> _Value:
        clipped = self.node("Clip", sums, 0.0, 1.0)
        return clipped * clipped

    def view(self, values: _Value, index: int) -> _Value:
        return self.node("Gather", values, np.int64(index), axis=1)


def _add_network(graph: _Graph, weights: Weights, int64: int) -> int:
    """Adds the nodes from `features` to `value` and `centipawns`, and returns the number of input columns."""
    shape, tensors, features = weights.shape, weights.tensors, _Value(graph, "features")
    hidden, linear_terms, column = [], [], 0
    for embedding in weights.embeddings:
        rows = tensors[embedding.rows]
        flags = graph.node("Slice", features, [column], [column + len(rows)], [2])
        column += len(rows)
        hidden.append(graph.node("Flatten", graph.screlu(graph.node("MatMul", flags, rows) + tensors[embedding.bias])))
        if embedding.linear:
            lead = graph.view(flags, 0) - graph.view(flags, 1)
            linear_terms.append(graph.dense(lead, tensors[embedding.linear][None] / 2))
    counts = graph.node("Slice", features, [column], [column + shape.counts], [2])
    head_inputs = HeadInputs(hidden, graph.view(counts, 0), graph.view(counts, 1))
    every_bucket = weights.architecture.head(graph, tensors, head_inputs)

    first_rows = len(tensors[weights.embeddings[0].rows])
    game_flags = graph.view(graph.node("Slice", features, [0], [first_rows], [2]), 0)
    active = graph.node("Cast", graph.dense(game_flags, np.ones((1, first_rows), np.float32)), to=int64)
    bucket = graph.node("Gather", shape.bucket(np.arange(shape.features + 1)), active)
    logits = graph.node("GatherElements", every_bucket, bucket, axis=1)
    logits = graph.node("Reshape", sum(linear_terms, logits), [-1])
    graph.node("Tanh", logits * 0.5, name="value")
    graph.node("Mul", logits, float(CENTIPAWNS_PER_LOGIT), name="centipawns")
    return column + shape.counts


def onnx_bytes(weights: Weights) -> bytes:
    """The input `features` is what `Weights.dense_inputs` makes."""
    try:
        import onnx
    except ImportError as error:
        raise InputError("ONNX needs an extra package. Run: pip install 'tdleaf[onnx]'") from error
    helper, graph = onnx.helper, _Graph(onnx)
    columns = _add_network(graph, weights, onnx.TensorProto.INT64)
    features = helper.make_tensor_value_info("features", onnx.TensorProto.FLOAT, ["positions", 2, columns])
    outputs = [
        helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, ["positions"]) for name in ("value", "centipawns")
    ]
    model = helper.make_model(
        helper.make_graph(graph.nodes, "tdleaf", [features], outputs, graph.constants),
        opset_imports=[helper.make_opsetid("", _OPSET)],
        ir_version=_IR_VERSION,
        producer_name="tdleaf",
        producer_version=__version__,
    )
    helper.set_model_props(
        model, {"game": weights.game, "source": weights.source, "imported_from": weights.imported_from}
    )
    return model.SerializeToString()
