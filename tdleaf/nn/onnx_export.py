"""A network as an ONNX model."""

from typing import Any

import numpy as np

from tdleaf.errors import InputError
from tdleaf.nn.weights import CENTIPAWNS_PER_LOGIT, Weights
from tdleaf.version import __version__

_OPSET, _IR_VERSION = 17, 8


def onnx_bytes(weights: Weights) -> bytes:
    """The input `features` is [positions, 2, features + patterns], as `Shape.dense` makes it."""
    try:
        from onnx import TensorProto, helper, numpy_helper
    except ImportError as error:
        raise InputError("ONNX needs an extra package. Run: pip install 'tdleaf[onnx]'") from error
    shape, tensors = weights.shape, weights.tensors
    nodes: list[Any] = []
    constants: list[Any] = []

    def node(kind: str, *inputs: Any, name: str = "", **attributes: Any) -> str:
        names = []
        for each in inputs:
            if not isinstance(each, str):
                constants.append(numpy_helper.from_array(np.asarray(each), f"constant{len(constants)}"))
            names.append(each if isinstance(each, str) else constants[-1].name)
        nodes.append(helper.make_node(kind, names, [name or f"{kind}{len(nodes)}"], **attributes))
        return nodes[-1].output[0]

    width = shape.features + shape.patterns
    spans = (0, shape.features), (shape.features, width)
    flags, counts = (node("Slice", "features", [first], [end], [2]) for first, end in spans)
    sums = node("Add", node("MatMul", flags, tensors["input"]), tensors["hidden_bias"])
    clipped = node("Flatten", node("Clip", sums, np.float32(0), np.float32(1)))
    outputs = node("Gemm", node("Mul", clipped, clipped), tensors["output"], tensors["output_bias"], transB=1)
    if shape.patterns:
        leads = np.concatenate([tensors["pattern"].T, -tensors["pattern"].T])
        outputs = node("Add", outputs, node("MatMul", node("Flatten", counts), leads))
    both = node("Flatten", flags)
    active = node("MatMul", both, np.repeat(np.array([1, 0], np.float32), shape.features)[:, None])
    bucket = node("Gather", shape.bucket(np.arange(shape.features + 1)), node("Cast", active, to=TensorProto.INT64))
    linear = node("MatMul", both, np.concatenate([tensors["linear"], -tensors["linear"]])[:, None] / 2)
    logit = node("Reshape", node("Add", node("GatherElements", outputs, bucket, axis=1), linear), [-1])
    node("Tanh", node("Mul", logit, np.float32(0.5)), name="value")
    node("Mul", logit, np.float32(CENTIPAWNS_PER_LOGIT), name="centipawns")

    features = helper.make_tensor_value_info("features", TensorProto.FLOAT, ["positions", 2, width])
    results = [
        helper.make_tensor_value_info(name, TensorProto.FLOAT, ["positions"]) for name in ("value", "centipawns")
    ]
    model = helper.make_model(
        helper.make_graph(nodes, "tdleaf", [features], results, constants),
        opset_imports=[helper.make_opsetid("", _OPSET)],
        ir_version=_IR_VERSION,
        producer_name="tdleaf",
        producer_version=__version__,
    )
    helper.set_model_props(model, {"game": weights.game})
    return model.SerializeToString()
