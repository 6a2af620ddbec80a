"""Writes local files so that a crash or a full disk leaves the old contents or the new, never a mix."""

import contextlib
import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import filelock

from tdleaf.errors import InputError

PARTIAL = ".partial"
_LOCK_SECONDS = 3  # a trainer that was just killed takes a moment to let go


def write_whole(path: Path, data: bytes, mode: int = 0o666) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(path.name + PARTIAL)
    try:
        partial.unlink(missing_ok=True)
        with open(partial, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def json_bytes(value: Any) -> bytes:
    return json.dumps(value, indent=1, allow_nan=False).encode() + b"\n"


@contextlib.contextmanager
def sole_writer(folder: Path) -> Iterator[None]:
    """Holds the run's lock. Child processes inherit it, so it lasts until the last of them has gone."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock = filelock.FileLock(folder / "lock")
        lock.acquire(_LOCK_SECONDS)
    except filelock.Timeout as error:
        raise InputError(f"The run {folder.name} is already being trained. Stop that, or use another name.") from error
    except OSError as error:
        raise InputError(f"Cannot write to {folder}: {error.strerror}. Give another --runs_dir.") from error
    try:
        yield
    finally:
        lock.release()


def has_writer(folder: Path) -> bool:
    try:
        with filelock.FileLock(folder / "lock", timeout=0):
            return False
    except filelock.Timeout:
        return True
    except OSError:
        return False
