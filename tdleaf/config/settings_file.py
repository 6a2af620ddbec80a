"""Settings as a TOML file."""

import os
import tomllib
from collections.abc import Mapping
from typing import Any

import tomli_w

from tdleaf.config.settings import split_settings
from tdleaf.errors import InputError
from tdleaf.system.text_files import decoded

MAX_BYTES = 1 << 20


def read_settings(path: str) -> dict[str, Any]:
    """Checked settings. A file that they name is looked for beside the settings file first."""
    try:
        with open(os.path.expanduser(path), "rb") as file:
            data = file.read(MAX_BYTES + 1)
        if len(data) > MAX_BYTES:
            raise InputError(f"it is past the limit of {MAX_BYTES >> 20} MB for a settings file.")
        learned, launch = split_settings(tomllib.loads(decoded(data)))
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
