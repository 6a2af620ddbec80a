"""A plain NNUE in the quantised layout of the bullet trainer. docs/nnue.md describes the layout and its dialects."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from tdleaf.engine import constants as c
from tdleaf.engine.memory import Array
from tdleaf.errors import InputError
from tdleaf.nn.architectures import nnue
from tdleaf.nn.weights import Weights

SCALES = (c.ACTIVATION_ONE, nnue.OUTPUT_ONE)
_ALIGNMENT, _PADDING = 64, b"bullet"
_MAX_SHAPES_SHOWN = 6
_TRAINED_RATIO = 2.5  # trained weights are at least so many times as large as those that keep their first values


@dataclass(frozen=True)
class Dialect:
    """What a file does not say of itself. `output_order` is what its output weights are grouped by."""

    mirror: bool = True
    output_order: str = "bucket"
    scales: tuple[int, int] = SCALES


def _ones(scales: tuple[int, int]) -> dict[str, int]:
    """The tensors in the file's order, each with the integer that stands for 1."""
    hidden, output = scales
    return {"input": hidden, "hidden_bias": hidden, "output": output, "output_bias": hidden * output}


def _reordered(rows: Array, outer: int, inner: int) -> Array:
    """tdleaf orders its features by kind and then by side. bullet orders them by side and then by kind."""
    return rows.reshape(-1, outer, inner, 64, rows.shape[1]).swapaxes(1, 2).reshape(rows.shape)


def _by_square(rows: Array) -> Array:
    """A view as [king bucket, kind, own or enemy, rank, file, unit]."""
    return rows.reshape(-1, c.NO_KIND, 2, 8, 8, rows.shape[1])


def shown_mirroring(tensors: Mapping[str, Array]) -> bool | None:
    """Whether the inputs are mirrored, or None if the weights do not show it.

    A mirrored network never trains its own king on files e to h. No network trains a pawn on the first or last rank,
    so those weights show what an untrained one looks like. A square counts in the king bucket where it is largest.
    """
    sizes = np.sqrt(np.square(_by_square(tensors["input"])).mean(axis=-1)).max(axis=0)
    untrained, king = _TRAINED_RATIO * sizes[c.PAWN, :, [0, 7]].mean(), sizes[c.KING, 0]
    queenside, kingside = king[:, : c.KINGSIDE].mean(), king[:, c.KINGSIDE :].mean()
    if queenside <= untrained or sizes[c.PAWN, :, 1:7].mean() <= untrained:
        return None
    if kingside <= untrained / 2:
        return True
    return False if kingside > max(untrained, queenside / 2) else None


def encode_bullet(weights: Weights, source: str) -> bytes:
    if not isinstance(weights.shape, nnue.NnueShape):
        raise InputError(
            f"A .nnue file cannot hold {source}, whose architecture is {weights.architecture.name}. Make a plain NNUE "
            f"of it with `tdleaf distil {source} plain.safetensors`, and export that."
        )
    tensors = nnue.without_overflow(weights.tensors)
    tensors = {name: np.rint(tensors[name] * one) for name, one in _ones(SCALES).items()}
    if shown_mirroring(tensors) != weights.shape.mirror:  # the factoriser also moves weights that no position uses
        _by_square(tensors["input"])[:, c.PAWN, :, [0, 7]] = 0
        if weights.shape.mirror:
            _by_square(tensors["input"])[:, c.KING, 0, :, c.KINGSIDE :] = 0
    tensors["input"] = _reordered(tensors["input"], c.NO_KIND, 2)
    numbers = np.concatenate([tensor.ravel() for tensor in tensors.values()])
    if not np.array_equal(numbers, numbers.astype("<i2")):
        raise InputError(f"{source} has weights that do not fit 16 bits. Export it as .safetensors.")
    data = numbers.astype("<i2").tobytes()
    return data + (_PADDING * _ALIGNMENT)[: -len(data) % _ALIGNMENT]


def _file_sizes(hidden: int, buckets: int, king_buckets: int) -> tuple[int, int]:
    """In bytes, with the padding and without it."""
    size = 2 * ((king_buckets * c.FEATURES + 1) * hidden + buckets * (2 * hidden + 1))
    return math.ceil(size / _ALIGNMENT) * _ALIGNMENT, size


def _shapes_that_fit(size: int) -> str:
    shapes = [
        f"--hidden {hidden} --buckets {buckets}" + (f" with a --king_layout of {kings} buckets" if kings > 1 else "")
        for hidden in sorted(range(1, c.MAX_HIDDEN + 1), key=lambda hidden: hidden % 16)
        for buckets in range(1, c.MAX_BUCKETS + 1)
        if 0 < (kings := round((size / 2 / hidden - 1 - 2 * buckets) / c.FEATURES)) <= c.MAX_KING_BUCKETS
        and size in _file_sizes(hidden, buckets, kings)
    ]
    if not shapes:
        return "No plain NNUE of one hidden layer has that size. Give bullet's quantised.bin, without a header."
    return f"These shapes would fit: {'; '.join(shapes[:_MAX_SHAPES_SHOWN])}."


def decode_bullet(data: bytes, shape: nnue.NnueShape, dialect: Dialect, source: str) -> dict[str, Array]:
    """The tensors. The file does not say its shape, so only its size can be checked. `source` is the file's name."""
    if len(data) not in (sizes := _file_sizes(shape.hidden, shape.buckets, shape.king_buckets)):
        raise InputError(
            f"{source} has {len(data):,} bytes, but the flags need {sizes[0]:,}. {_shapes_that_fit(len(data))}"
        )
    numbers, tensors = np.frombuffer(data, "<i2"), {}
    for name, size in nnue.tensors(shape).items():
        part, numbers = np.split(numbers, [math.prod(size)])
        is_by_unit = name == "output" and dialect.output_order == "unit"
        tensor = part.reshape(size, order="F" if is_by_unit else "C") / _ones(dialect.scales)[name]
        tensors[name] = np.ascontiguousarray(tensor, np.float32)
    tensors["input"] = _reordered(tensors["input"], 2, c.NO_KIND)
    return tensors
