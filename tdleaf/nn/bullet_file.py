"""A plain NNUE in the quantised layout of the bullet trainer. docs/nnue.md describes the layout."""

import hashlib
import math

import numpy as np

from tdleaf.config.settings import DEFAULT_GAME
from tdleaf.engine import constants as c
from tdleaf.engine.memory import Array
from tdleaf.errors import InputError
from tdleaf.nn.architectures import nnue
from tdleaf.nn.weights import Weights

# The tensors in the file's order, each with the integer that stands for 1.
_SCALES = {
    "input": c.ACTIVATION_ONE,
    "hidden_bias": c.ACTIVATION_ONE,
    "output": nnue.OUTPUT_ONE,
    "output_bias": c.ACTIVATION_ONE * nnue.OUTPUT_ONE,
}
_ALIGNMENT, _PADDING = 64, b"bullet"
_MAX_SHAPES_SHOWN = 6


def _file_bytes(hidden: int, buckets: int, king_buckets: int) -> int:
    numbers = (king_buckets * c.FEATURES + 1) * hidden + buckets * (2 * hidden + 1)
    return math.ceil(2 * numbers / _ALIGNMENT) * _ALIGNMENT


def _reordered(rows: Array, outer: int, inner: int) -> Array:
    """tdleaf orders its features by kind and then by side. bullet orders them by side and then by kind."""
    return rows.reshape(-1, outer, inner, 64, rows.shape[1]).swapaxes(1, 2).reshape(rows.shape)


def encode_bullet(weights: Weights, source: str) -> bytes:
    if weights.architecture is not nnue.ARCHITECTURE:
        raise InputError(
            f"{source} is a {weights.architecture.name} network, which a .nnue file cannot hold. "
            "Train with --architecture nnue, or export it as .safetensors."
        )
    tensors = weights.tensors | {"input": _reordered(weights.tensors["input"], c.NO_KIND, 2)}
    numbers = np.concatenate([np.rint(tensors[name] * scale).ravel() for name, scale in _SCALES.items()])
    if not np.array_equal(numbers, numbers.astype("<i2")):
        raise InputError(f"{source} has weights that do not fit 16 bits. Export it as .safetensors.")
    data = numbers.astype("<i2").tobytes()
    return data + (_PADDING * _ALIGNMENT)[: -len(data) % _ALIGNMENT]


def _shapes_that_fit(size: int) -> str:
    shapes = [
        f"--hidden {hidden} --buckets {buckets}" + (f" with a --king_layout of {kings} buckets" if kings > 1 else "")
        for hidden in sorted(range(1, c.MAX_HIDDEN + 1), key=lambda hidden: hidden % 16)
        for buckets in range(1, c.MAX_BUCKETS + 1)
        if 0 < (kings := round((size / 2 / hidden - 1 - 2 * buckets) / c.FEATURES)) <= c.MAX_KING_BUCKETS
        and _file_bytes(hidden, buckets, kings) == size
    ]
    if not shapes:
        return "No plain NNUE of one hidden layer has that size. Give bullet's quantised.bin, without a header."
    return f"These shapes would fit: {'; '.join(shapes[:_MAX_SHAPES_SHOWN])}."


def decode_bullet(data: bytes, shape: nnue.NnueShape, source: str) -> Weights:
    """The file does not say its shape, so only its size can be checked. `source` is the file's name."""
    if len(data) != (expected := _file_bytes(shape.hidden, shape.buckets, shape.king_buckets)):
        raise InputError(
            f"{source} has {len(data):,} bytes, but the flags need {expected:,}. {_shapes_that_fit(len(data))}"
        )
    numbers, tensors = np.frombuffer(data, "<i2"), {}
    for name, size in nnue.tensors(shape).items():
        part, numbers = np.split(numbers, [math.prod(size)])
        tensors[name] = (part.reshape(size) / _SCALES[name]).astype(np.float32)
    tensors["input"] = _reordered(tensors["input"], 2, c.NO_KIND)
    if np.abs(tensors["output"]).max() > nnue.OUTPUT_LIMIT:
        raise InputError(
            f"{source} has output weights beyond ±127, which the engine cannot hold. "
            "Check the flags, and that it was quantised with the scales 255 and 64."
        )
    return Weights(
        game=DEFAULT_GAME,
        architecture=nnue.ARCHITECTURE,
        shape=shape,
        tensors=tensors,
        imported_from=f"{source} (SHA-256 {hashlib.sha256(data).hexdigest()[:16]})",
    )
