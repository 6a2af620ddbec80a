"""A plain NNUE for chess, as other engines have it: king buckets, SCReLU units and output buckets.

It has nothing that the quantised layout of the bullet trainer cannot hold. `nn/bullet_file.py` reads and writes that.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tdleaf.config.settings import Config
from tdleaf.engine import constants as c
from tdleaf.engine.memory import Array
from tdleaf.engine.quantised import Quantised
from tdleaf.errors import InputError
from tdleaf.nn.architecture import (
    INPUT_LIMIT,
    Architecture,
    Block,
    Embedding,
    HeadInputs,
    Ops,
    Shape,
    Sharing,
    hidden_layer,
)

OUTPUT_ONE = 64  # an output weight of 1, as an integer
OUTPUT_LIMIT = 127 / OUTPUT_ONE  # so that a unit times its weight fits 16 bits
OUTPUT_BIAS_LIMIT = 32767 / (c.ACTIVATION_ONE * OUTPUT_ONE)
_KING_SQUARES = 32
# Kings are mostly on the first two ranks. These are the ranks, and then the first rank's files, where a bucket begins.
_SPLITS = [(1, 0), (0, 2), (2, 0), (0, 1), (1, 2), (0, 3), (4, 0), (1, 1), (1, 3), (3, 0), (2, 2), (6, 0)]
_PRIOR_UNITS, _PRIOR_BIAS, _PRIOR_LOGITS_PER_UNIT = 8, 0.5, 15


def usual_king_layout(king_buckets: int) -> tuple[int, ...]:
    """Buckets are runs of squares, and are smallest near the king's own corner."""
    firsts = list(dict.fromkeys([4 * rank + file for rank, file in _SPLITS] + list(range(1, _KING_SQUARES))))
    return tuple(sum(first <= square for first in firsts[: king_buckets - 1]) for square in range(_KING_SQUARES))


def parse_king_layout(text: str) -> tuple[int, ...]:
    words = text.strip("[] ").replace(",", " ").split()
    is_numbers = all(word.isdecimal() and len(word) < 3 and int(word) < c.MAX_KING_BUCKETS for word in words)
    if len(words) not in (_KING_SQUARES, 64) or not is_numbers:
        raise InputError(
            "king_layout takes numbers from 0 to 31, rank by rank from the first: 32 for files a to d, or 64 for "
            f"all files; not {text!r}."
        )
    return tuple(map(int, words))


@dataclass(frozen=True)
class NnueShape(Shape):
    """`king_layout` has the king bucket of files a to d, or of all files, for each rank from the viewer's first."""

    king_layout: tuple[int, ...] = (0,) * _KING_SQUARES
    mirror: bool = field(default=True, repr=False)  # stored runs hold digests that were made from the repr

    def __post_init__(self) -> None:
        layout = self.king_layout
        if len(layout) not in (_KING_SQUARES, 64) or not set(layout) <= set(range(c.MAX_KING_BUCKETS)):
            raise ValueError("the king layout is not 32 or 64 buckets")

    @property
    def mirrored_files(self) -> int:
        return c.KINGSIDE if self.mirror else 0

    @property
    def king_buckets(self) -> int:
        return max(self.king_layout) + 1

    @property
    def bucket_by_square(self) -> Array:
        ranks = np.reshape(self.king_layout, (8, -1))
        return np.hstack([ranks, ranks[:, ::-1]])[:, :8].ravel()

    def bucket(self, active: Array) -> Array:
        """As bullet's `MaterialCount` chooses."""
        return np.clip((active - 2) // -(-c.MAX_PIECES // self.buckets), 0, self.buckets - 1)

    def settings(self) -> dict[str, Any]:
        layout = ",".join(map(str, self.king_layout))
        return super().settings() | {"king_buckets": self.king_buckets, "king_layout": layout, "mirror": self.mirror}


def shape_for(sizes: Shape, config: Config) -> NnueShape:
    layout = (
        parse_king_layout(config.king_layout) if config.king_layout else usual_king_layout(config.king_buckets or 1)
    )
    if config.king_buckets not in (None, max(layout) + 1):
        raise InputError(
            f"king_layout has {max(layout) + 1} buckets, not {config.king_buckets}. Leave king_buckets out."
        )
    return NnueShape(**vars(sizes), king_layout=layout, mirror=config.mirror)


def tensors(shape: NnueShape) -> dict[str, tuple[int, ...]]:
    return {
        "input": (shape.king_buckets * shape.features, shape.hidden),
        "hidden_bias": (shape.hidden,),
        "output": (shape.buckets, 2 * shape.hidden),
        "output_bias": (shape.buckets,),
    }


def embeddings(shape: Shape) -> list[Embedding]:
    return [Embedding("input", "hidden_bias", linear=None, first_column=0, max_active=shape.max_active)]


def head(ops: Ops, weights: Mapping[str, Any], inputs: HeadInputs) -> Any:
    return ops.dense(inputs.hidden[0], weights["output"]) + weights["output_bias"]


def blocks(shape: NnueShape, game: str) -> list[Block]:
    """What all king buckets share is learned in the factoriser. Each bucket's own weights see less data."""
    kings = shape.king_buckets
    return [
        *([Block("input", rate_factor=0.25, decays=True)] if kings > 1 else []),
        Block("input", rate_factor=0.5, decays=True, spread=0.05, king_buckets=kings),
        Block("input", Sharing.REGION, decays=True, king_buckets=kings),
        Block("input", Sharing.PLANE, king_buckets=kings),
        Block("hidden_bias", mean=0.3),
        Block("output", outputs=True),
        Block("output", Sharing.BUCKETS, spread=0.02, outputs=True),
        Block("output_bias"),
    ]


def linear_prior(shape: NnueShape, logits: Array) -> dict[str, Array]:
    """A few units count material. The two views give (b + x)² - (b - x)² = 4bx, which is linear in the lead x."""
    units = min(_PRIOR_UNITS, shape.hidden)
    prior = {name: np.zeros(size) for name, size in tensors(shape).items()}
    prior["input"][:, :units] = np.tile(logits, shape.king_buckets)[:, None] / _PRIOR_LOGITS_PER_UNIT
    prior["hidden_bias"][:units] = _PRIOR_BIAS
    weight = _PRIOR_LOGITS_PER_UNIT / (4 * _PRIOR_BIAS * units)
    prior["output"][:, :units] = weight
    prior["output"][:, shape.hidden : shape.hidden + units] = -weight
    return prior


def chess_inputs(packed: Array, shape: NnueShape) -> Array:
    from tdleaf.engine import facade
    from tdleaf.engine.networks.accumulators import list_nnue_inputs

    return facade.list_inputs(list_nnue_inputs, packed, c.MAX_PIECES, shape.bucket_by_square, shape.mirrored_files)


def overflowing_units(weights: Mapping[str, Array]) -> Array:
    """For each unit, whether some position could take its sum past 16 bits.

    The bound lets each side have a king and 15 other pieces, each of the kind that adds most on its square.
    """
    rows = np.rint(weights["input"] * c.ACTIVATION_ONE).reshape(-1, c.NO_KIND, 2, 64, len(weights["hidden_bias"]))
    bias, overflows = np.rint(weights["hidden_bias"] * c.ACTIVATION_ONE), []
    for direction in (1, -1):
        by_square = (direction * rows[:, : c.KING]).max(axis=1).clip(0)
        others = np.sort(by_square, axis=2)[:, :, 1 - c.MAX_PIECES // 2 :].sum(axis=(1, 2))
        kings = (direction * rows[:, c.KING]).max(axis=2).sum(axis=1)
        overflows.append((direction * bias + others + kings).max(axis=0) > np.iinfo(np.int16).max)
    return overflows[0] | overflows[1]


def without_overflow(weights: Mapping[str, Array]) -> dict[str, Array]:
    """The weights as they are, but clipped in any unit whose sum could overflow."""
    names = ("input", "hidden_bias")
    if all(np.abs(weights[name]).max() <= INPUT_LIMIT for name in names):
        return dict(weights)
    limits = np.where(overflowing_units(weights), INPUT_LIMIT, np.inf).astype(np.float32)
    return dict(weights) | {name: np.clip(weights[name], -limits, limits) for name in names}


def quantise(shape: NnueShape, weights: Mapping[str, Array]) -> Quantised:
    """These are the integers of an exported file, so tdleaf and another engine give the same scores."""
    network = hidden_layer(c.NNUE_KERNEL, shape, without_overflow(weights), np.inf, least_step=1 / OUTPUT_ONE)
    network.record["mirrored_files"] = shape.mirrored_files
    network.record["king_bucket"] = shape.bucket_by_square
    return network


ARCHITECTURE = Architecture(
    name="nnue",
    shape_type=NnueShape,
    shape_for=shape_for,
    tensors=tensors,
    embeddings=embeddings,
    head=head,
    blocks=blocks,
    limits={"output": OUTPUT_LIMIT, "output_bias": OUTPUT_BIAS_LIMIT},
    linear_prior=linear_prior,
    chess_inputs=chess_inputs,
    quantise=quantise,
    is_chess_only=True,
)
