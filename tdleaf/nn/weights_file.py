"""The weights file: safetensors, with a header that names the format, the architecture and the game."""

import json

import numpy as np
import safetensors
import safetensors.numpy

from tdleaf.engine.constants import MAX_BUCKETS, MAX_HIDDEN
from tdleaf.errors import InputError
from tdleaf.nn.architecture import Shape
from tdleaf.nn.architectures import ARCHITECTURES
from tdleaf.nn.weights import Weights

FORMAT_VERSION = 1
MAX_FILE_BYTES = 256 << 20


def encode_weights(weights: Weights) -> bytes:
    header = {
        "format_version": str(FORMAT_VERSION),
        "architecture": weights.architecture.name,
        "game": weights.game,
        "features": str(weights.shape.features),
        "max_active": str(weights.shape.max_active),
    }
    if weights.positions is not None:
        header["positions"] = str(weights.positions)
    if weights.game_fingerprint:
        header["game_fingerprint"] = weights.game_fingerprint
    return safetensors.numpy.save(weights.tensors, metadata=header)


def _parse(data: bytes, source: str) -> Weights:
    header = json.loads(data[8 : 8 + int.from_bytes(data[:8], "little")])["__metadata__"]
    if int(header["format_version"]) > FORMAT_VERSION:
        raise InputError(
            f"{source} has weight format {header['format_version']}, and this tdleaf reads up to "
            f"{FORMAT_VERSION}. Upgrade tdleaf."
        )
    architecture = header.get("architecture", "two-view-screlu")
    if architecture not in ARCHITECTURES:
        raise InputError(f"{source} has the unknown architecture {architecture!r}. Upgrade tdleaf.")
    tensors = {name: tensor.astype(np.float32) for name, tensor in safetensors.numpy.load(data).items()}
    features, hidden = tensors["input"].shape
    return Weights(
        game=header["game"],
        architecture=ARCHITECTURES[architecture],
        shape=Shape(features, int(header["max_active"]), hidden, *tensors["pattern"].shape),
        tensors=tensors,
        positions=max(int(header["positions"]), 0) if "positions" in header else None,
        game_fingerprint=header.get("game_fingerprint", ""),
    )


def decode_weights(data: bytes, source: str) -> Weights:
    """Reads and checks a weights file; `source` names it in errors."""
    try:
        weights = _parse(data, source)
    except (safetensors.SafetensorError, ValueError, KeyError, TypeError, RecursionError) as error:
        raise InputError(
            f"{source} is not a tdleaf weights file, or is damaged. Write one with `tdleaf export`."
        ) from error
    shape, architecture = weights.shape, weights.architecture
    sizes = {name: tensor.shape for name, tensor in weights.tensors.items()}
    if sizes != architecture.tensors(shape) or shape.patterns not in (0, architecture.chess_patterns):
        raise InputError(f"{source} is damaged: its tensors do not fit together. Export it again.")
    if not (0 < shape.hidden <= MAX_HIDDEN and 0 < shape.buckets <= MAX_BUCKETS and shape.max_active > 0):
        raise InputError(f"{source} is past the limit of {MAX_HIDDEN} hidden units and {MAX_BUCKETS} buckets.")
    if not all(np.isfinite(tensor).all() for tensor in weights.tensors.values()):
        raise InputError(f"{source} holds weights that are not finite. Use an earlier checkpoint.")
    return weights
