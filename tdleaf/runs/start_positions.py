"""A run's own copy of its start positions, so that it resumes, and reaches workers, without the user's file."""

from pathlib import Path

import safetensors
import safetensors.numpy

from tdleaf.engine.constants import CASTLING_SHIFT
from tdleaf.engine.memory import Array
from tdleaf.envs.chess.position_files import read_start_positions

START_POSITIONS_FILE = "starts.safetensors"
# Run format 1 had a bit for each corner's castling right. These are the bits of those rooks' files.
_FORMAT_1_RIGHTS = {8: CASTLING_SHIFT + 7, 9: CASTLING_SHIFT, 10: CASTLING_SHIFT + 15, 11: CASTLING_SHIFT + 8}


def decode_start_positions(data: bytes) -> Array | None:
    if not data:
        return None
    positions = safetensors.numpy.load(data)["positions"].copy()
    details = positions[:, -1]
    for old_bit, new_bit in _FORMAT_1_RIGHTS.items():
        has_right = details >> old_bit & 1
        details ^= has_right << old_bit | has_right << new_bit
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
