"""`two-view-screlu`, and beside it a narrow layer that sees which side attacks or guards each piece.

A piece on a square has four states: whether the viewer's men bear on that square, and whether the other's do. Each
pattern has a second weight, on both sides' counts together, so that it can be worth more to the side that is to move.
The kernel is `engine/networks/attack_states.py`.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from tdleaf.engine import constants as c
from tdleaf.engine.memory import Array
from tdleaf.nn.architecture import INPUT_LIMIT, Architecture, Block, Embedding, HeadInputs, Ops, Shape, Sharing
from tdleaf.nn.architectures import two_view_screlu as base

_STATES = 4
_UNITS = c.LANES


def tensors(shape: Shape) -> dict[str, tuple[int, ...]]:
    return base.tensors(shape) | {
        "state_input": (_STATES * shape.features, _UNITS),
        "state_bias": (_UNITS,),
        "state_output": (shape.buckets, 2 * _UNITS),
        "state_linear": (_STATES * shape.features,),
        "tempo_pattern": (shape.buckets, shape.patterns),
    }


def embeddings(shape: Shape) -> list[Embedding]:
    states = Embedding("state_input", "state_bias", "state_linear", shape.max_active, shape.max_active)
    return [*base.embeddings(shape), states]


def head(ops: Ops, weights: Mapping[str, Any], inputs: HeadInputs) -> Any:
    tempo = ops.dense(inputs.own_counts + inputs.other_counts, weights["tempo_pattern"])
    return base.head(ops, weights, inputs) + ops.dense(inputs.hidden[1], weights["state_output"]) + tempo


def blocks(is_chess: bool) -> list[Block]:
    own = [
        Block("state_input", pace=0.5, decays=True, spread=0.05),
        Block("state_input", Sharing.REGION, decays=True),
        Block("state_linear", decays=True),
        Block("state_linear", Sharing.REGION, pace=2, decays=True),
        Block("state_input", Sharing.PLANE),
        Block("state_linear", Sharing.PLANE, pace=3),
        Block("state_bias", mean=0.3),
        Block("state_output", outputs=True),
        Block("state_output", Sharing.BUCKETS, spread=0.02, outputs=True),
        Block("tempo_pattern", pace=0.5),
        Block("tempo_pattern", Sharing.BUCKETS),
    ]
    return sorted(base.blocks(is_chess) + own, key=lambda block: not block.decays)


def chess_inputs(packed: Array, shape: Shape) -> Array:
    from tdleaf.engine import facade
    from tdleaf.engine.networks import attack_states

    return facade.list_inputs(attack_states.list_inputs, packed, 2 * c.MAX_PIECES + shape.patterns)


def quantise(shape: Shape, weights: Mapping[str, Array], state: Any) -> None:
    from tdleaf.engine.networks import attack_states as kernel
    from tdleaf.engine.networks import dispatch

    def fill(start: int, values: Array) -> None:
        state["spare"][start : start + values.size] = np.rint(values).ravel()

    state["pattern"] = 0
    state["spare"] = 0
    base.quantise(shape, weights, state)
    state["kernel"] = dispatch.KERNELS.index(kernel)
    state["has_patterns"] = True  # the states need the attacks, even where the counts have no weights
    fill(kernel.ROWS, np.clip(weights["state_input"], -INPUT_LIMIT, INPUT_LIMIT) * c.ACTIVATION_ONE)
    fill(kernel.BIAS, np.clip(weights["state_bias"], -INPUT_LIMIT, INPUT_LIMIT) * c.ACTIVATION_ONE)
    outputs, state["spare_scale"] = base.quantised_outputs(weights["state_output"])
    fill(kernel.OUTPUT, outputs)
    fill(kernel.TEMPO, base.quantised_worths(weights["tempo_pattern"]))
    fill(kernel.LINEAR, base.quantised_worths(weights["state_linear"]))


ARCHITECTURE = Architecture(
    name="attack-states",
    tensors=tensors,
    embeddings=embeddings,
    head=head,
    blocks=blocks,
    chess_patterns=c.PATTERNS,
    chess_inputs=chess_inputs,
    quantise=quantise,
    is_chess_only=True,
)
