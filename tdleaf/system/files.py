"""Writes local files so that a crash or a full disk leaves whole contents and whole records, never a mix."""

import contextlib
import itertools
import math
import os
import stat
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, BinaryIO

import msgspec

from tdleaf.errors import Error, InputError

PARTIAL = ".partial"
_NEWEST_KEPT = 3


def write_whole(path: Path, data: bytes, mode: int | None = None) -> None:
    """A file that is replaced keeps its permissions, unless `mode` is given. A symbolic link is written through."""
    path = Path(os.path.realpath(path)) if path.is_symlink() else path
    if mode is None and path.exists():
        mode = stat.S_IMODE(path.stat().st_mode)
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(path.name + PARTIAL)
    try:
        partial.unlink(missing_ok=True)
        with open(partial, "xb", opener=lambda name, flags: os.open(name, flags, mode or 0o666)) as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        if mode:
            partial.chmod(mode)
        partial.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        partial.unlink(missing_ok=True)


def check_writable(path: Path) -> None:
    """Raises now what writing the file would raise after long work."""
    write_whole(trial := path.with_name(f"{path.name}{PARTIAL}"), b"")
    trial.unlink()


def json_bytes(value: Any) -> bytes:
    return msgspec.json.format(msgspec.json.encode(value), indent=1) + b"\n"


def unused_path(path: Path, suffix: str) -> Path:
    """`path` with `suffix`, and a number if that is taken."""
    names = (f"{path.name}{suffix}{'' if number == 1 else number}" for number in itertools.count(1))
    return next(path.with_name(name) for name in names if not path.with_name(name).exists())


def set_aside(path: Path, suffix: str) -> Path:
    """Renames a file or folder that is in the way, but may be the only copy of something."""
    return path.rename(unused_path(path, suffix))


def kept_updates(updates: list[int]) -> set[int]:
    """The newest few, and the first two or so of each doubling, so that the run's history stays in reach."""
    first_of_span = {math.floor(2 * math.log2(update + 1)): update for update in reversed(updates)}
    return {*updates[-_NEWEST_KEPT:], *first_of_span.values()}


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
