"""Settings as a TOML file."""

import os
import re
import tomllib
from collections.abc import Mapping
from typing import Any

import tomli_w

from tdleaf.config.settings import split_settings
from tdleaf.errors import InputError
from tdleaf.system.text_files import decoded

MAX_BYTES = 1 << 20


_BACKSLASH_ADVICE = (
    "Between double quotes, a backslash begins an escape. Put a Windows path in single quotes: 'C:\\book.epd'."
)


def _parsed(text: str) -> dict[str, Any]:
    try:
        settings = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        line = re.search(r"line (\d+)", str(error))
        if re.search(r'"[^"]*\\', text.split("\n")[int(line[1]) - 1 if line else -1]):
            raise InputError(f"{error}. {_BACKSLASH_ADVICE}") from error
        raise
    for name, value in settings.items():
        for text in value if isinstance(value, list) else [value]:
            if isinstance(text, str) and name != "king_layout" and re.search(r"[\b\t\n\f\r]", text):
                raise InputError(f"{name} reads as {text!r}, with a control character. {_BACKSLASH_ADVICE}")
    return settings


def read_settings(path: str) -> dict[str, Any]:
    """Checked settings. A file that they name is looked for beside the settings file first."""
    try:
        with open(os.path.expanduser(path), "rb") as file:
            data = file.read(MAX_BYTES + 1)
        if len(data) > MAX_BYTES:
            raise InputError(f"it is past the limit of {MAX_BYTES >> 20} MB for a settings file.")
        learned, launch = split_settings(_parsed(decoded(data)))
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f'{path} is not TOML: {error}. Write each setting as name = 0.5 or name = "text".') from error
    except InputError as error:
        raise InputError(f"{path}: {error}") from error

    def found(name: Any) -> Any:
        beside = os.path.join(os.path.dirname(path), name) if isinstance(name, str) else ""
        return beside if os.path.isfile(beside) else name

    settings = learned | launch
    for key in ("start_positions", "init_from"):
        if key in settings:
            settings[key] = found(settings[key])
    if "suites" in settings:
        settings["suites"] = tuple(map(found, settings["suites"]))
    return settings


def _given(settings: Mapping[str, Any]) -> dict[str, Any]:
    """TOML has no None."""
    return {key: value for key, value in settings.items() if value is not None}


def settings_text(settings: Mapping[str, Any]) -> str:
    """The inverse of `read_settings`."""
    given = _given(settings)
    if "networks" in given:
        given["networks"] = [_given(own) for own in given["networks"]]
    return tomli_w.dumps(given)
