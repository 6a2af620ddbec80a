"""One NNUE layer over the game's features, for each side's view, and in chess a linear sum of patterns.

The number of active features picks one of several output layers, which weigh the hidden units and the mover's lead
in each pattern. The kernel is `engine/networks/two_view_screlu.py`.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from tdleaf.config.settings import DEFAULT_GAME, Config
from tdleaf.engine import constants as c
from tdleaf.engine.memory import Array
from tdleaf.engine.quantised import Quantised
from tdleaf.nn.architecture import (
    CENTIPAWNS_PER_LOGIT,
    FINE_PER_LOGIT,
    INPUT_LIMIT,
    MAX_LOGITS,
    Architecture,
    Block,
    Embedding,
    HeadInputs,
    Ops,
    Shape,
    Sharing,
    hidden_layer,
)

LIMITS = {"input": INPUT_LIMIT, "hidden_bias": INPUT_LIMIT}


@dataclass(frozen=True)
class PatternShape(Shape):
    patterns: int = 0

    def __post_init__(self) -> None:
        if self.patterns not in (0, c.PATTERNS):
            raise ValueError(f"a network has {c.PATTERNS} patterns or none")

    @property
    def counts(self) -> int:
        return self.patterns

    def settings(self) -> dict[str, Any]:
        return super().settings() | {"patterns": bool(self.patterns)}


def shape_for(sizes: Shape, config: Config) -> PatternShape:
    return PatternShape(**vars(sizes), patterns=c.PATTERNS if config.patterns and config.game == DEFAULT_GAME else 0)


def linear_prior(shape: Shape, logits: Array) -> dict[str, Array]:
    return {"linear": logits}


def tensors(shape: PatternShape) -> dict[str, tuple[int, ...]]:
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


def blocks(shape: Shape, game: str) -> list[Block]:
    """In chess, parameters that have much data each learn faster."""
    if game != DEFAULT_GAME:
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
        Block("input", rate_factor=0.75, decays=True, spread=0.05),
        Block("input", Sharing.REGION, rate_factor=1.5, decays=True),
        Block("hidden_bias", mean=0.3),
        Block("output", rate_factor=2, outputs=True),
        Block("output_bias"),
        Block("pattern", rate_factor=1.5),
        Block("linear", rate_factor=2.5),
        Block("linear", Sharing.REGION, rate_factor=5),
        Block("input", Sharing.PLANE, rate_factor=3),
        Block("linear", Sharing.PLANE, rate_factor=5),
        Block("output", Sharing.BUCKETS, rate_factor=2, spread=0.02, outputs=True),
        Block("pattern", Sharing.BUCKETS, rate_factor=1.5),
    ]


def chess_inputs(packed: Array, shape: PatternShape) -> Array:
    from tdleaf.engine import facade
    from tdleaf.engine.networks import two_view_screlu

    return facade.list_inputs(two_view_screlu.list_inputs, packed, c.MAX_PIECES + shape.patterns)


def quantised_worths(logits: Array) -> Array:
    """In 1/32 centipawn."""
    return np.clip(np.rint(logits * (CENTIPAWNS_PER_LOGIT << c.PATTERN_SHIFT)), -32767, 32767)


def quantise(shape: PatternShape, weights: Mapping[str, Array]) -> Quantised:
    network = hidden_layer(c.TWO_VIEW_KERNEL, shape, weights, INPUT_LIMIT)
    record = network.record
    record["linear"][: c.FEATURES] = np.rint(np.clip(weights["linear"], -MAX_LOGITS, MAX_LOGITS) * FINE_PER_LOGIT)
    record["has_patterns"] = shape.patterns > 0
    record["pattern"][: shape.buckets, : shape.patterns] = quantised_worths(weights["pattern"])
    return network


ARCHITECTURE = Architecture(
    name="two-view-screlu",
    shape_type=PatternShape,
    shape_for=shape_for,
    tensors=tensors,
    embeddings=embeddings,
    head=head,
    blocks=blocks,
    limits=LIMITS,
    linear_prior=linear_prior,
    chess_inputs=chess_inputs,
    quantise=quantise,
)
