"""Reads a run's folder, wherever fsspec can reach it. docs/formats.md describes what is in it."""

import contextlib
import logging
import os
import re
import threading
from collections.abc import Iterator, Sequence
from typing import Any, TypeVar

import fsspec
import msgspec

from tdleaf.errors import Error, InputError, suggest

_log = logging.getLogger(__name__)
Value = TypeVar("Value")
DESCRIPTION_FILE = "run.json"
STUDY_FILE = "study.json"
_MAX_NAME_BYTES = 200
_SLOW_SECONDS = 9
_S3_OPTIONS = {
    # The defaults would retry for minutes. A store may take 15 s over its first write.
    "connect_timeout": 4,
    "read_timeout": 25,
    "retries": {"total_max_attempts": 2},
    # Some S3-compatible stores reject the checksums that are otherwise sent.
    "request_checksum_calculation": "when_required",
    "response_checksum_validation": "when_required",
}


class Damaged(InputError):
    """A stored file is cut short, or not of its shape."""


def is_remote(place: str) -> bool:
    return "://" in place


def check_name(name: str, what: str = "run") -> None:
    """A run's name is one folder's name, and `@` starts the rest of a PLAYER."""
    plain = name.isprintable() and name == name.strip() and not re.search(r"[/\\@]|^[.-]", name)
    if not plain or not 0 < len(name.encode()) <= _MAX_NAME_BYTES:
        raise InputError(
            f"{name[:_MAX_NAME_BYTES]!r} cannot name a {what}. Use up to {_MAX_NAME_BYTES} characters without "
            "/ \\ or @, and no leading dot or dash. To keep runs elsewhere, give --runs_dir."
        )


def _file_system(place: str) -> tuple[Any, str]:
    if not is_remote(place):
        return fsspec.filesystem("file"), os.path.abspath(os.path.expanduser(place))
    if not place.startswith("s3://"):
        raise InputError(f"Runs are kept in a folder or under s3://, not at {place}.")
    try:
        store = fsspec.filesystem("s3", use_listings_cache=False, config_kwargs=_S3_OPTIONS)
    except ImportError as error:
        raise InputError("s3:// needs an extra package. Run: pip install 'tdleaf[s3]'") from error
    store.retries = 1
    logging.getLogger("asyncio").setLevel(logging.CRITICAL)  # it prints a traceback for each request that is cut off
    return store, place.removeprefix("s3://").rstrip("/")


def _is_wrong_call(error: Exception) -> bool:
    """Wrong keys will stay wrong. An expired token is worth another start, which fetches a new one."""
    return isinstance(error, PermissionError) and not re.search("expired|refresh", str(error), re.IGNORECASE)


class RunFolder:
    """`place` is the folder as the user knows it. Paths given to methods are relative to it."""

    def __init__(self, place: str | os.PathLike[str], shown_as: str | None = None) -> None:
        place = os.fspath(place).rstrip("/") or "/"
        self.files, self.root = _file_system(place)
        self.is_remote = is_remote(place)
        self.place = shown_as or place
        self.name = os.path.basename(shown_as or self.root)

    @classmethod
    def named(cls, name: str, runs_dir: str) -> "RunFolder":
        check_name(name)
        return cls(f"{(runs_dir or '.').rstrip('/')}/{name}")

    @classmethod
    def find(cls, run: str, runs_dir: str, other_names: Sequence[str] = ()) -> "RunFolder":
        """An existing run, by its name or its folder. The error may suggest one of the `other_names`."""
        places = [run] if "/" in run or os.sep in run else [f"{runs_dir.rstrip('/')}/{run}", run]
        for place in filter(None, places):
            if (folder := cls(place)).exists(DESCRIPTION_FILE):
                return folder
        known = [*cls(runs_dir).children(""), *other_names] if len(places) > 1 else []
        hint = suggest(run, known, otherwise="Train one with `tdleaf train RUN`, or give --runs_dir.")
        raise InputError(f"There is no run at {places[0]}. {hint}")

    @contextlib.contextmanager
    def reaching(self) -> Iterator[None]:
        """Turns the store's many kinds of failure into one message."""
        slow = threading.Timer(_SLOW_SECONDS, _log.info, ["Waiting for %s.", self.place])
        try:
            if self.is_remote:
                slow.start()
            yield
        except (Error, FileNotFoundError):
            raise
        except Exception as error:
            if not self.is_remote:
                raise
            raise (InputError if _is_wrong_call(error) else Error)(
                f"Cannot use {self.place}: {str(error) or 'no answer'}. Check the bucket, AWS_ACCESS_KEY_ID, "
                "AWS_SECRET_ACCESS_KEY and AWS_ENDPOINT_URL."
            ) from error
        finally:
            slow.cancel()

    def exists(self, path: str) -> bool:
        with self.reaching():
            try:
                return self.files.info(f"{self.root}/{path}")["type"] == "file"
            except (FileNotFoundError, NotADirectoryError):
                return False

    def read(self, path: str) -> bytes:
        with self.reaching():
            return self.files.cat_file(f"{self.root}/{path}")

    def children(self, path: str) -> list[str]:
        with self.reaching():
            try:
                found = self.files.ls(f"{self.root}/{path}".rstrip("/") + "/", detail=False)
            except (FileNotFoundError, NotADirectoryError):
                return []
        return sorted(os.path.basename(child.rstrip("/")) for child in found)

    def read_json(self, path: str, kind: type[Value]) -> Value | None:
        """None if there is no such file."""
        try:
            return msgspec.json.decode(self.read(path), type=kind)
        except FileNotFoundError:
            return None
        except (msgspec.MsgspecError, UnicodeError, RecursionError) as error:
            raise Damaged(f"{self.place}/{path} is damaged ({error}).") from error
