"""The errors that a user is meant to read: each names the cause and the fix."""

import difflib
from collections.abc import Iterable


class Error(Exception):
    """An expected failure. The command line prints it without a traceback and exits 1."""

    exit_status = 1


class InputError(Error):
    """A wrong call or a bad file. The command line exits 2."""

    exit_status = 2


class Stopped(BaseException):
    """The user has asked to stop before any work began."""


def explained(error: OSError) -> Error:
    place = f"{error.filename}: " if error.filename else ""
    return Error(f"{place}{error.strerror or error}. Check the path, its permissions and the disk's space.")


def suggest(name: str, known: Iterable[str], otherwise: str = "") -> str:
    """A sentence that offers the nearest of the `known` names, or `otherwise`, or else a list of the names."""
    names = sorted(known)
    spellings = {each.lower(): each for each in names}
    if nearest := difflib.get_close_matches(name.lower()[:100], spellings, n=1):
        return f"Did you mean {spellings[nearest[0]]!r}?"
    return otherwise or f"Choose from: {', '.join(names)}."
