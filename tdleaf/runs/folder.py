"""Reads a run's folder, wherever fsspec can reach it. docs/formats.md describes what is in it."""

import contextlib
import json
import logging
import os
import re
import threading
from collections.abc import Iterator
from typing import Any

import fsspec

from tdleaf.config.settings import Config
from tdleaf.errors import Error, InputError, suggest

_log = logging.getLogger(__name__)
FORMAT_VERSION = 1
_MAX_NAME_BYTES = 200
_SLOW_SECONDS = 9
# The defaults would retry for minutes. A store may take 15 s over its first write.
_S3_OPTIONS = {"connect_timeout": 4, "read_timeout": 25, "retries": {"total_max_attempts": 2}}


def is_remote(place: str) -> bool:
    return "://" in place


def check_name(name: str) -> None:
    """A run's name is one folder's name, and `@` starts the rest of a PLAYER."""
    plain = name.isprintable() and name == name.strip() and not re.search(r"[/\\@]|^[.-]", name)
    if not plain or not 0 < len(name.encode()) <= _MAX_NAME_BYTES:
        raise InputError(
            f"{name[:_MAX_NAME_BYTES]!r} cannot name a run. Use up to {_MAX_NAME_BYTES} characters without / \\ or @, "
            "and no leading dot or dash. To keep runs elsewhere, give --runs_dir."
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
    return store, place.removeprefix("s3://").rstrip("/")


class RunFolder:
    """`place` is the folder as the user knows it. Paths given to methods are relative to it."""

    def __init__(self, place: str) -> None:
        self.place = place.rstrip("/") or "/"
        self.files, self.root = _file_system(self.place)
        self.name = os.path.basename(self.root)

    @classmethod
    def named(cls, name: str, runs_dir: str) -> "RunFolder":
        check_name(name)
        return cls(f"{(runs_dir or '.').rstrip('/')}/{name}")

    @classmethod
    def find(cls, run: str, runs_dir: str) -> "RunFolder":
        """An existing run, by its name or its folder."""
        places = [run] if "/" in run or os.sep in run else [f"{runs_dir.rstrip('/')}/{run}", run]
        for place in filter(None, places):
            if (folder := cls(place)).exists("run.json"):
                return folder
        known = cls(runs_dir).children("") if len(places) > 1 else []
        hint = suggest(run, known) if known else "Train one with `tdleaf train RUN`, or give --runs_dir."
        raise InputError(f"There is no run at {places[0]}. {hint}")

    @contextlib.contextmanager
    def reaching(self) -> Iterator[None]:
        """Turns the store's many kinds of failure into one message."""
        slow = threading.Timer(_SLOW_SECONDS, _log.info, ["Waiting for %s.", self.place])
        try:
            if is_remote(self.place):
                slow.start()
            yield
        except (Error, FileNotFoundError):
            raise
        except Exception as error:
            if not is_remote(self.place):
                raise
            raise (InputError if isinstance(error, PermissionError) else Error)(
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
                found = self.files.ls(f"{self.root}/{path}".rstrip("/"), detail=False)
            except (FileNotFoundError, NotADirectoryError):
                return []
        return sorted(os.path.basename(child.rstrip("/")) for child in found)

    def read_json(self, path: str, default: Any = None) -> Any:
        try:
            return json.loads(self.read(path))
        except FileNotFoundError:
            return default
        except ValueError as error:
            raise InputError(f"{self.place}/{path} is damaged: {error}. Restore it from a copy.") from error

    def description(self) -> dict[str, Any]:
        """The contents of run.json."""
        described = self.read_json("run.json")
        if not isinstance(described, dict) or not isinstance(described.get("format_version"), int):
            raise InputError(f"{self.place}/run.json does not describe a tdleaf run. Restore it from a copy.")
        if described["format_version"] > FORMAT_VERSION:
            raise InputError(
                f"{self.place} has run format {described['format_version']}, and this tdleaf reads up to "
                f"{FORMAT_VERSION}. Upgrade tdleaf."
            )
        return described

    def config(self) -> Config:
        try:
            return Config(**self.description()["settings"])
        except (KeyError, TypeError) as error:
            raise InputError(f"{self.place}/run.json has unknown settings: {error}. Upgrade tdleaf.") from error
