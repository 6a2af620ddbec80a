"""Adds games or positions to a user's file. A failed write leaves only whole records."""

import contextlib
import os
from collections.abc import Callable, Iterator
from typing import BinaryIO

from tdleaf.errors import Error, InputError


def _missing_gap(file: BinaryIO, path: str, gap: str) -> str:
    if not (gap and file.seekable() and (size := file.seek(0, os.SEEK_END))):
        return ""
    with open(file.name, "rb") as earlier:
        if b"\0" in earlier.read(64):
            raise InputError(f"{path} is not plain UTF-8 text, so nothing can be added to it. Give another path.")
        earlier.seek(max(size - 2 * len(gap), 0))
        return "" if earlier.read().replace(b"\r", b"").endswith(gap.encode()) else gap


def _add(file: BinaryIO, path: str, record: str | bytes) -> None:
    """The record goes out in one write, so that it does not mix with those of another command."""
    data, written = record.encode(errors="replace") if isinstance(record, str) else record, 0
    try:
        while written < len(data):
            written += file.write(data[written:])
    except BrokenPipeError:
        raise
    except OSError as error:
        if written and file.seekable():
            file.truncate(file.tell() - written)
        raise Error(f"Cannot write {path}: {error.strerror}. It holds all records before this one, whole.") from error


@contextlib.contextmanager
def appending(path: str, gap: str = "\n\n") -> Iterator[Callable[[str | bytes], None]]:
    """Gives a function that adds one record. What the file held is first ended with `gap`: for PGN, a blank line."""
    with contextlib.ExitStack() as stack:
        try:
            file = stack.enter_context(open(os.path.expanduser(path), "ab", buffering=0))
            missing = _missing_gap(file, path, gap)
        except OSError as error:
            raise InputError(f"Cannot write {path}: {error.strerror}. Give another path.") from error
        _add(file, path, missing)
        yield lambda record: _add(file, path, record)
