"""One NNUE layer over the game's features, for each side's view, and in chess a linear sum of patterns.

The number of active features picks one of several output layers, which weigh the hidden units and the mover's lead
in each pattern. The kernel is `engine/networks/two_view_screlu.py`.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from tdleaf.engine import constants as c
from tdleaf.engine.memory import Array
from tdleaf.nn.architecture import (
    CENTIPAWNS_PER_LOGIT,
    INPUT_LIMIT,
    Architecture,
    Block,
    Embedding,
    HeadInputs,
    Ops,
    Shape,
    Sharing,
)

_FINE = CENTIPAWNS_PER_LOGIT << c.LINEAR_SHIFT
_MAX_LOGITS = 1e3


def tensors(shape: Shape) -> dict[str, tuple[int, ...]]:
    return {
        "input": (shape.features, shape.hidden),
        "hidden_bias": (shape.hidden,),
        "output": (shape.buckets, 2 * shape.hidden),
        "output_bias": (shape.buckets,),
        "pattern": (shape.buckets, shape.patterns),
        "linear": (shape.features,),
    }


def embeddings(shape: Shape) -> list[Embedding]:
    return [Embedding("input", "hidden_bias", "linear", first_column=0, max_active=shape.max_active)]


def head(ops: Ops, weights: Mapping[str, Any], inputs: HeadInputs) -> Any:
    patterns = ops.dense(inputs.own_counts - inputs.other_counts, weights["pattern"])
    return ops.dense(inputs.hidden[0], weights["output"]) + weights["output_bias"] + patterns


def blocks(is_chess: bool) -> list[Block]:
    """The linear and pattern weights have much data each, so in chess they learn faster."""
    if not is_chess:
        return [
            Block("input", decays=True, spread=0.05),
            Block("hidden_bias", mean=0.3),
            Block("output", outputs=True),
            Block("output_bias"),
            Block("pattern"),
            Block("linear"),
            Block("output", Sharing.BUCKETS, spread=0.02, outputs=True),
        ]
    return [
        Block("input", pace=0.5, decays=True, spread=0.05),
        Block("input", Sharing.REGION, decays=True),
        Block("hidden_bias", mean=0.3),
        Block("output", outputs=True),
        Block("output_bias"),
        Block("pattern", pace=3),
        Block("linear", pace=2.5),
        Block("linear", Sharing.REGION, pace=5),
        Block("input", Sharing.PLANE),
        Block("linear", Sharing.PLANE, pace=5),
        Block("output", Sharing.BUCKETS, spread=0.02, outputs=True),
        Block("pattern", Sharing.BUCKETS, pace=3),
    ]


def chess_inputs(packed: Array, shape: Shape) -> Array:
    from tdleaf.engine import facade
    from tdleaf.engine.networks import two_view_screlu

    return facade.list_inputs(two_view_screlu.list_inputs, packed, c.MAX_PIECES + shape.patterns)


def quantised_outputs(weights: Array) -> tuple[Array, int]:
    """Output weights that fit 8 bits, and the fixed-point factor that turns their sum into 1/256 centipawn."""
    step = max(float(np.abs(weights).max()), 1e-3) / 127
    return np.rint(weights / step), round(min(step, 1) * _FINE / c.ACTIVATION_ONE**2 * 2**c.OUTPUT_SHIFT)


def quantised_worths(logits: Array) -> Array:
    """In 1/32 centipawn."""
    return np.clip(np.rint(logits * (CENTIPAWNS_PER_LOGIT << c.PATTERN_SHIFT)), -32767, 32767)


def quantise(shape: Shape, weights: Mapping[str, Array], state: Any) -> None:
    """The hidden layer is padded to whole vectors."""
    from tdleaf.engine.networks import dispatch, two_view_screlu

    width = -(-shape.hidden // c.LANES) * c.LANES

    def fill(name: str, rows: Array) -> None:
        padded = state[name][: len(rows) * width].reshape(len(rows), width)
        padded[:, : shape.hidden] = np.rint(rows)
        padded[:, shape.hidden :] = 0

    state["kernel"] = dispatch.KERNELS.index(two_view_screlu)
    state["hidden"] = width
    fill("input", np.clip(weights["input"], -INPUT_LIMIT, INPUT_LIMIT) * c.ACTIVATION_ONE)
    fill("hidden_bias", np.clip(weights["hidden_bias"][None], -INPUT_LIMIT, INPUT_LIMIT) * c.ACTIVATION_ONE)
    outputs, state["output_scale"] = quantised_outputs(weights["output"])
    fill("output", outputs.reshape(-1, shape.hidden))
    state["output_bias"][: shape.buckets] = np.rint(np.clip(weights["output_bias"], -_MAX_LOGITS, _MAX_LOGITS) * _FINE)
    state["linear"] = np.rint(np.clip(weights["linear"], -_MAX_LOGITS, _MAX_LOGITS) * _FINE)
    state["has_patterns"] = shape.patterns > 0
    state["pattern"][: shape.buckets, : shape.patterns] = quantised_worths(weights["pattern"])
    state["bucket"] = shape.bucket(np.arange(c.MAX_PIECES + 1))


ARCHITECTURE = Architecture(
    name="two-view-screlu",
    tensors=tensors,
    embeddings=embeddings,
    head=head,
    blocks=blocks,
    chess_patterns=c.PATTERNS,
    chess_inputs=chess_inputs,
    quantise=quantise,
)
