"""A run's own copy of its start positions, so that it resumes, and reaches workers, without the user's file."""

from pathlib import Path

import safetensors.numpy

from tdleaf.envs.chess.position_files import read_starts
from tdleaf.nn.weights import Array

STARTS_FILE = "starts.safetensors"


def decode_starts(data: bytes) -> Array | None:
    return safetensors.numpy.load(data)["positions"] if data else None


def settle_starts(folder: Path, path: str, named_now: bool) -> bytes:
    """Reads the user's file if this start names it, or if the run has no copy."""
    if not path:
        return b""
    if (folder / STARTS_FILE).exists() and not named_now:
        return (folder / STARTS_FILE).read_bytes()
    return safetensors.numpy.save({"positions": read_starts(path)})
