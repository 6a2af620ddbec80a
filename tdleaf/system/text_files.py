"""Reads text as people save it: any usual encoding and line ending, plain or in a .gz or .zip."""

import codecs
import contextlib
import gzip
import io
import os
import zipfile
import zlib
from collections.abc import Iterator
from typing import IO, Any

import rich.console
import rich.progress

from tdleaf.errors import InputError

Lines = Iterator[tuple[int, str]]  # numbered from 1, without surrounding space
MAX_LINE_CHARACTERS = 1 << 20
_PROGRESS_BYTES = 4 << 20
_OTHER_ARCHIVES = {b"BZh9": "bzip2", b"\x28\xb5\x2f\xfd": "zstd", b"\xfd7zX": "xz", b"7z\xbc\xaf": "7z", b"Rar!": "rar"}
_INVISIBLE = str.maketrans({"\ufeff": None, "\u200b": None, "\xa0": " ", "\u202f": " "})


def _as_western(error: Any) -> tuple[str, int]:
    return error.object[error.start : error.end].decode("cp1252", "replace"), error.end


codecs.register_error("tdleaf-western", _as_western)


def _encoding(start: bytes) -> tuple[str, str]:
    """The codec, and what to do with bytes that it cannot read."""
    if start.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        return "utf-32", "replace"
    if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16", "replace"
    if start.count(0) > len(start) / 3:
        return "utf-16-le" if start[1::2].count(0) > start[::2].count(0) else "utf-16-be", "replace"
    return "utf-8-sig", "tdleaf-western"


def decode(data: bytes) -> str:
    return data.decode(*_encoding(data[:256])).replace("\r\n", "\n").replace("\r", "\n")


@contextlib.contextmanager
def _reading(path: str) -> Iterator[None]:
    try:
        yield
    except (gzip.BadGzipFile, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, UnicodeError) as error:
        raise InputError(f"Cannot unpack {path}: {error}. Copy it again, or unpack it first.") from error
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from error


def _lines(stream: Any, name: str) -> Lines:
    with _reading(name):
        text = io.TextIOWrapper(stream, *_encoding(stream.peek(256)[:256]))
        for number, line in enumerate(iter(lambda: text.readline(MAX_LINE_CHARACTERS + 1), ""), 1):
            if len(line) > MAX_LINE_CHARACTERS:
                raise InputError(f"{name}:{number} is past the limit of {MAX_LINE_CHARACTERS:,} characters a line.")
            yield number, (line if line.isascii() else line.translate(_INVISIBLE)).strip().strip("\x1a\0")


def _is_clutter(member: zipfile.ZipInfo) -> bool:
    return member.is_dir() or any(part.startswith((".", "__MACOSX")) for part in member.filename.split("/"))


def read_texts(path: str, suffixes: tuple[str, ...]) -> Iterator[tuple[str, Lines]]:
    """The name and lines of each text in a file. In a .zip, files with these `suffixes` win over the others."""
    with _reading(path), contextlib.ExitStack() as stack:
        plain = stack.enter_context(open(os.path.expanduser(path), "rb"))
        magic, size = plain.peek(4)[:4], os.fstat(plain.fileno()).st_size
        if magic in _OTHER_ARCHIVES:
            raise InputError(f"{path} is a {_OTHER_ARCHIVES[magic]} archive. Unpack it, or use .gz or .zip.")
        file: IO[bytes] = plain
        if size > _PROGRESS_BYTES:
            bar = stack.enter_context(rich.progress.Progress(console=rich.console.Console(stderr=True)))
            file = io.BufferedReader(bar.wrap_file(plain, size, description="Reading"), 1 << 16)  # type: ignore[type-var]
        if magic.startswith(b"PK\x03\x04"):
            archive = stack.enter_context(zipfile.ZipFile(file))
            members = [member for member in archive.infolist() if not _is_clutter(member)]
            for member in [each for each in members if each.filename.lower().endswith(suffixes)] or members:
                name = f"{path}/{member.filename}"
                yield name, _lines(io.BufferedReader(archive.open(member)), name)
        else:
            yield path, _lines(gzip.GzipFile(fileobj=file) if magic.startswith(b"\x1f\x8b") else file, path)
