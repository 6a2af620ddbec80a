"""A plain NNUE for chess, as other engines have it: mirrored king buckets, SCReLU units and output buckets.

It has nothing that the quantised layout of the bullet trainer cannot hold. `nn/bullet_file.py` reads and writes that.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from tdleaf.config.settings import Config
from tdleaf.engine import constants as c
from tdleaf.engine.memory import Array
from tdleaf.engine.quantised import Quantised
from tdleaf.errors import InputError
from tdleaf.nn.architecture import INPUT_LIMIT, Architecture, Block, Embedding, HeadInputs, Ops, Shape, Sharing
from tdleaf.nn.quantising import hidden_layer

OUTPUT_ONE = 64  # an output weight of 1, as an integer
OUTPUT_LIMIT = 127 / OUTPUT_ONE  # so that a unit times its weight fits 16 bits
_KING_SQUARES = 32
_OWN_KING = 64 * 2 * c.KING  # the first feature of the viewer's king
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
    if len(words) != _KING_SQUARES or not is_numbers:
        raise InputError(
            f"king_layout takes 32 numbers from 0 to 31, for files a to d of each rank from the first; not {text!r}."
        )
    return tuple(map(int, words))


@dataclass(frozen=True)
class NnueShape(Shape):
    """`king_layout` has the king bucket of files a to d, for each rank from the viewer's first."""

    king_layout: tuple[int, ...] = (0,) * _KING_SQUARES

    def __post_init__(self) -> None:
        if len(self.king_layout) != _KING_SQUARES or not set(self.king_layout) <= set(range(c.MAX_KING_BUCKETS)):
            raise ValueError("the king layout is not 32 buckets")

    @property
    def king_buckets(self) -> int:
        return max(self.king_layout) + 1

    @property
    def bucket_by_square(self) -> Array:
        return np.pad(np.reshape(self.king_layout, (8, 4)), ((0, 0), (0, 4)), "symmetric").ravel()

    def bucket(self, active: Array) -> Array:
        """As bullet's `MaterialCount` chooses."""
        return np.clip((active - 2) // -(-c.MAX_PIECES // self.buckets), 0, self.buckets - 1)

    def settings(self) -> dict[str, Any]:
        layout = ",".join(map(str, self.king_layout))
        return super().settings() | {"king_buckets": self.king_buckets, "king_layout": layout}


def shape_for(sizes: Shape, config: Config) -> NnueShape:
    layout = (
        parse_king_layout(config.king_layout) if config.king_layout else usual_king_layout(config.king_buckets or 1)
    )
    if config.king_buckets not in (None, max(layout) + 1):
        raise InputError(
            f"king_layout has {max(layout) + 1} buckets, not {config.king_buckets}. Leave king_buckets out."
        )
    return NnueShape(**vars(sizes), king_layout=layout)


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
    from tdleaf.engine.networks import two_view_screlu

    features = facade.list_inputs(two_view_screlu.list_inputs, packed, c.MAX_PIECES)
    kings = features[(features >= _OWN_KING) & (features < _OWN_KING + 64)].reshape(-1, 2, 1) - _OWN_KING
    offsets = (c.FEATURES * shape.bucket_by_square).astype(np.int16)[kings]
    return np.where(features == c.NO_FEATURE, features, features + offsets)


def quantise(shape: NnueShape, weights: Mapping[str, Array]) -> Quantised:
    """These are the integers of an exported file, so tdleaf and another engine give the same scores."""
    network = hidden_layer(c.NNUE_KERNEL, shape, weights, 32767 / c.ACTIVATION_ONE, least_step=1 / OUTPUT_ONE)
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
    limits={"input": INPUT_LIMIT, "hidden_bias": INPUT_LIMIT, "output": OUTPUT_LIMIT, "output_bias": 2},
    linear_prior=linear_prior,
    chess_inputs=chess_inputs,
    quantise=quantise,
    is_chess_only=True,
)
