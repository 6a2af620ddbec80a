"""The weights file: safetensors, with a header that names the format, the architecture and the game."""

import json

import msgspec
import numpy as np
import safetensors
import safetensors.numpy

from tdleaf.engine.constants import MAX_BUCKETS, MAX_HIDDEN
from tdleaf.errors import InputError
from tdleaf.nn.architectures import ARCHITECTURES
from tdleaf.nn.architectures.two_view_screlu import PatternShape
from tdleaf.nn.weights import Weights

FORMAT_VERSION = 3
_NOTES = ("game_fingerprint", "source", "imported_from")
MAX_FILE_BYTES = 256 << 20


def encode_weights(weights: Weights) -> bytes:
    """The same weights always give the same bytes."""
    header = {
        "format_version": str(FORMAT_VERSION),
        "architecture": weights.architecture.name,
        "game": weights.game,
        "features": str(weights.shape.features),
        "max_active": str(weights.shape.max_active),
        "shape": msgspec.json.encode(weights.shape).decode(),
        **{name: getattr(weights, name) for name in _NOTES if getattr(weights, name)},
    }
    if weights.positions is not None:
        header["positions"] = str(weights.positions)
    data = safetensors.numpy.save(weights.tensors, metadata=header)
    end = _header_end(data)
    in_order = msgspec.json.encode(json.loads(data[8:end]), order="sorted")  # safetensors shuffles the metadata
    return data[:8] + in_order.ljust(end - 8) + data[end:]


def _header_end(data: bytes) -> int:
    return 8 + int.from_bytes(data[:8], "little")


def _parse(data: bytes, source: str) -> Weights:
    header = json.loads(data[8 : _header_end(data)])["__metadata__"]
    if int(header["format_version"]) > FORMAT_VERSION:
        raise InputError(
            f"{source} has weight format {header['format_version']}, and this tdleaf reads up to "
            f"{FORMAT_VERSION}. Upgrade tdleaf."
        )
    architecture = header.get("architecture", "two-view-screlu")
    if architecture not in ARCHITECTURES:
        raise InputError(f"{source} has the unknown architecture {architecture!r}. Upgrade tdleaf.")
    tensors = {name: tensor.astype(np.float32) for name, tensor in safetensors.numpy.load(data).items()}
    if "shape" in header:
        shape = msgspec.json.decode(header["shape"], type=ARCHITECTURES[architecture].shape_type)
    else:  # format 1
        features, hidden = tensors["input"].shape
        shape = PatternShape(features, int(header["max_active"]), hidden, *tensors["pattern"].shape)
    return Weights(
        game=header["game"],
        architecture=ARCHITECTURES[architecture],
        shape=shape,
        tensors=tensors,
        positions=max(int(header["positions"]), 0) if "positions" in header else None,
        **{name: header.get(name, "") for name in _NOTES},
    )


def decode_weights(data: bytes, source: str) -> Weights:
    """Reads and checks a weights file; `source` names it in errors."""
    try:
        weights = _parse(data, source)
    except (
        safetensors.SafetensorError,
        msgspec.MsgspecError,
        ValueError,
        KeyError,
        TypeError,
        RecursionError,
    ) as error:
        raise InputError(
            f"{source} is not a tdleaf weights file, or is damaged. Write one with `tdleaf export`, "
            "or convert a .nnue file with `tdleaf import`."
        ) from error
    shape, architecture = weights.shape, weights.architecture
    sizes = {name: tensor.shape for name, tensor in weights.tensors.items()}
    if type(shape) is not architecture.shape_type or sizes != architecture.tensors(shape):
        raise InputError(f"{source} is damaged: its tensors do not fit together. Export it again.")
    if not (0 < shape.hidden <= MAX_HIDDEN and 0 < shape.buckets <= MAX_BUCKETS and shape.max_active > 0):
        raise InputError(f"{source} is past the limit of {MAX_HIDDEN} hidden units and {MAX_BUCKETS} buckets.")
    if not all(np.isfinite(tensor).all() for tensor in weights.tensors.values()):
        raise InputError(f"{source} holds weights that are not finite. Use an earlier checkpoint.")
    return weights
