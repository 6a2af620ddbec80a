"""Reads text as people save it: UTF-8, UTF-16 or Windows-1252, with any line ending, plain, compressed or in a .zip."""

import codecs
import contextlib
import io
import lzma
import os
import zipfile
import zlib
from collections.abc import Iterator
from typing import IO, Any

import rich.console
import rich.progress
import xopen

from tdleaf.errors import InputError

Lines = Iterator[tuple[int, str]]  # numbered from 1, without surrounding space
MAX_LINE_CHARACTERS = 1 << 20
_PROGRESS_BYTES = 4 << 20
_INVISIBLE = str.maketrans({"\ufeff": None, "\u200b": None, "\xa0": " ", "\u202f": " "})
_PARALLEL_ZSTD = b"\x50\x2a\x4d\x18"  # as Lichess packs its games; xopen does not know it
_UNREAD_ARCHIVES = {b"7z\xbc\xaf": "7z", b"Rar!": "RAR"}


def _as_windows_1252(error: Any) -> tuple[str, int]:
    return error.object[error.start : error.end].decode("cp1252", "replace"), error.end


codecs.register_error("windows-1252", _as_windows_1252)


def _codec(start: bytes) -> tuple[str, str]:
    """The encoding and the error handler: UTF-16 after its mark, or else UTF-8, with stray bytes as Windows-1252."""
    is_utf_16 = start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return ("utf-16", "replace") if is_utf_16 else ("utf-8-sig", "windows-1252")


def decoded(data: bytes) -> str:
    return io.TextIOWrapper(io.BytesIO(data), *_codec(data)).read()


@contextlib.contextmanager
def _reading(path: str) -> Iterator[None]:
    try:
        yield
    except (
        OSError,
        zipfile.BadZipFile,
        zlib.error,
        lzma.LZMAError,
        xopen.zstd.ZstdError,
        EOFError,
        RuntimeError,
    ) as error:
        if reason := getattr(error, "strerror", None):
            raise InputError(f"Cannot read {path}: {reason}. Check the path.") from error
        raise InputError(f"Cannot unpack {path}: {error}. Copy it again, or unpack it first.") from error


def _lines(stream: Any, name: str, packing: str | None = None) -> Lines:
    with _reading(name):
        buffered = io.BufferedReader(xopen.xopen(stream, "rb", threads=0, format=packing))  # type: ignore[type-var]
        text = io.TextIOWrapper(buffered, *_codec(buffered.peek(2)))
        for number, line in enumerate(iter(lambda: text.readline(MAX_LINE_CHARACTERS + 1), ""), 1):
            if len(line) > MAX_LINE_CHARACTERS:
                raise InputError(f"{name}:{number} is past the limit of {MAX_LINE_CHARACTERS:,} characters a line.")
            visible = line if line.isascii() else line.translate(_INVISIBLE)
            yield number, visible.strip().strip("\x1a\0")


def _is_clutter(member: zipfile.ZipInfo) -> bool:
    return member.is_dir() or any(part.startswith((".", "__MACOSX")) for part in member.filename.split("/"))


def read_texts(path: str, suffixes: tuple[str, ...]) -> Iterator[tuple[str, Lines]]:
    """The name and lines of each text in a file. In a .zip, files with these `suffixes` win over the others."""
    with _reading(path), contextlib.ExitStack() as stack:
        # A file that is opened by its descriptor has no name, so xopen goes by its contents, which cannot lie.
        plain = stack.enter_context(open(os.open(os.path.expanduser(path), os.O_RDONLY), "rb"))
        magic, size = plain.peek(4)[:4], os.fstat(plain.fileno()).st_size
        if magic in _UNREAD_ARCHIVES:
            raise InputError(f"{path} is a {_UNREAD_ARCHIVES[magic]} archive. Unpack it first.")
        file: IO[bytes] = plain
        if size > _PROGRESS_BYTES:
            bar = stack.enter_context(rich.progress.Progress(console=rich.console.Console(stderr=True)))
            file = bar.wrap_file(plain, size, description="Reading")
        if magic == b"PK\x03\x04":
            archive = stack.enter_context(zipfile.ZipFile(file))
            members = [member for member in archive.infolist() if not _is_clutter(member)]
            for member in [each for each in members if each.filename.lower().endswith(suffixes)] or members:
                name = f"{path}/{member.filename}"
                yield name, _lines(archive.open(member), name)
        else:
            yield path, _lines(file, path, "zst" if magic == _PARALLEL_ZSTD else None)
