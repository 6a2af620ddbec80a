"""A run's own copy of its start positions, so that it resumes, and reaches workers, without the user's file."""

import hashlib
from pathlib import Path

import numpy as np
import safetensors
import safetensors.numpy

from tdleaf.engine.memory import Array
from tdleaf.envs.chess.position_files import read_start_positions
from tdleaf.runs import old_formats

START_POSITIONS_FILE = "starts.safetensors"


def decode_start_positions(data: bytes) -> Array | None:
    if not data:
        return None
    positions = safetensors.numpy.load(data)["positions"].copy()
    old_formats.move_castling_bits(positions)
    return positions


def encoded_start_positions(folder: Path, path: str, named_now: bool) -> bytes:
    """Reads the user's file if this start names it, or if the run has no whole copy."""
    if not path:
        return b""
    if not named_now:
        try:
            stored = (folder / START_POSITIONS_FILE).read_bytes()
            if decode_start_positions(stored) is not None:
                return stored
        except (FileNotFoundError, safetensors.SafetensorError, KeyError):
            pass
    return safetensors.numpy.save({"positions": read_start_positions(path)})


def start_positions_digest(data: bytes) -> str:
    positions = decode_start_positions(data)
    return "" if positions is None else hashlib.sha256(np.unique(positions, axis=0).tobytes()).hexdigest()[:16]
