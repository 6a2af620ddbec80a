"""`two-view-screlu`, and beside it a narrow layer that sees which side attacks or guards each piece.

A piece on a square has four states: whether the viewer's pieces attack that square, and whether the other's do. Each
pattern has a second weight, on both sides' counts together, so that it can be worth more to the side that is to move.
The kernel is `engine/networks/attack_states.py`.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from tdleaf.engine import constants as c
from tdleaf.engine.memory import Array
from tdleaf.engine.quantised import Quantised
from tdleaf.nn.architecture import (
    INPUT_LIMIT,
    Architecture,
    Block,
    Embedding,
    HeadInputs,
    Ops,
    Shape,
    Sharing,
    quantised_outputs,
)
from tdleaf.nn.architectures import two_view_screlu as base

_STATES = 4
_UNITS = c.LANES


def tensors(shape: base.PatternShape) -> dict[str, tuple[int, ...]]:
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


def blocks(shape: Shape, game: str) -> list[Block]:
    own = [
        Block("state_input", rate_factor=0.5, decays=True, spread=0.05),
        Block("state_input", Sharing.REGION, decays=True),
        Block("state_linear", decays=True),
        Block("state_linear", Sharing.REGION, rate_factor=2, decays=True),
        Block("state_input", Sharing.PLANE),
        Block("state_linear", Sharing.PLANE, rate_factor=3),
        Block("state_bias", mean=0.3),
        Block("state_output", outputs=True),
        Block("state_output", Sharing.BUCKETS, spread=0.02, outputs=True),
        Block("tempo_pattern", rate_factor=0.5),
        Block("tempo_pattern", Sharing.BUCKETS),
    ]
    return sorted(base.blocks(shape, game) + own, key=lambda block: not block.decays)


def chess_inputs(packed: Array, shape: base.PatternShape) -> Array:
    from tdleaf.engine import facade
    from tdleaf.engine.networks import attack_states

    return facade.list_inputs(attack_states.list_inputs, packed, 2 * c.MAX_PIECES + shape.patterns)


def quantise(shape: base.PatternShape, weights: Mapping[str, Array]) -> Quantised:
    from tdleaf.engine.networks import attack_states as kernel

    def fill(start: int, values: Array) -> None:
        network.record["spare"][start : start + values.size] = np.rint(values).ravel()

    network = base.quantise(shape, weights)
    network.record["kernel"] = c.ATTACK_STATES_KERNEL
    network.record["has_patterns"] = True  # the states need the attacks, even where the counts have no weights
    fill(kernel.ROWS, np.clip(weights["state_input"], -INPUT_LIMIT, INPUT_LIMIT) * c.ACTIVATION_ONE)
    fill(kernel.BIAS, np.clip(weights["state_bias"], -INPUT_LIMIT, INPUT_LIMIT) * c.ACTIVATION_ONE)
    outputs, network.record["spare_scale"] = quantised_outputs(weights["state_output"])
    fill(kernel.OUTPUT, outputs)
    fill(kernel.TEMPO, base.quantised_worths(weights["tempo_pattern"]))
    fill(kernel.LINEAR, base.quantised_worths(weights["state_linear"]))
    return network


ARCHITECTURE = Architecture(
    name="attack-states",
    shape_type=base.PatternShape,
    shape_for=base.shape_for,
    tensors=tensors,
    embeddings=embeddings,
    head=head,
    blocks=blocks,
    limits=base.LIMITS | {"state_input": INPUT_LIMIT, "state_bias": INPUT_LIMIT},
    linear_prior=base.linear_prior,
    chess_inputs=chess_inputs,
    quantise=quantise,
    is_chess_only=True,
)
