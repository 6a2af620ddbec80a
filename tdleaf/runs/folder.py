"""Reads a run's folder, on disk or in object storage. docs/formats.md describes what is in it."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import TypeVar

import msgspec

from tdleaf.errors import InputError, suggest
from tdleaf.runs.s3.store import Store

Value = TypeVar("Value")
INVITATIONS_FILE = "invitations.json"
DESCRIPTION_FILE = "run.json"
STUDY_FILE = "study.json"
_MAX_NAME_BYTES = 200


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


class RunFolder:
    """`place` is the folder as the user knows it. Paths given to methods are relative to it."""

    def __init__(self, place: str | os.PathLike[str], shown_as: str | None = None) -> None:
        place = os.fspath(place).rstrip("/") or "/"
        self.is_remote = is_remote(place)
        if self.is_remote and not place.startswith("s3://"):
            raise InputError(f"Runs are kept in a folder or under s3://, not at {place}.")
        self.root = place if self.is_remote else os.path.abspath(os.path.expanduser(place))
        self.store = Store(place)  # used only if the run is remote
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
            if folder.exists(STUDY_FILE):
                runs = [name for name in folder.children("") if folder.exists(f"{name}/{DESCRIPTION_FILE}")]
                example = f", such as {place}/{runs[0]}" if runs else ""
                raise InputError(f"{place} is a study, and not a run. Name one of its runs{example}.")
        known = [name for name in [*cls(runs_dir).children(""), *other_names] if len(places) > 1 and name != run]
        hint = suggest(run, known, otherwise="Train one with `tdleaf train RUN`, or give --runs_dir.")
        raise InputError(f"There is no run at {places[0]}. {hint}")

    def exists(self, path: str) -> bool:
        return path in self.store.etags(path) if self.is_remote else os.path.isfile(f"{self.root}/{path}")

    def read(self, path: str) -> bytes:
        if not self.is_remote:
            return Path(self.root, path).read_bytes()
        if found := self.store.get(path):
            return found[0]
        raise FileNotFoundError(f"{self.place}/{path}")

    def children(self, path: str) -> list[str]:
        try:
            return sorted(self.store.children(path) if self.is_remote else os.listdir(f"{self.root}/{path}"))
        except (FileNotFoundError, NotADirectoryError):
            return []

    def read_json(self, path: str, kind: type[Value]) -> Value | None:
        """None if there is no such file."""
        try:
            return msgspec.json.decode(self.read(path), type=kind)
        except FileNotFoundError:
            return None
        except (msgspec.MsgspecError, UnicodeError, RecursionError) as error:
            raise Damaged(f"{self.place}/{path} is damaged ({error}).") from error
