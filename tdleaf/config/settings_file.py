"""Settings as a TOML file."""

import json
import os
import re
import tomllib
from collections.abc import Mapping
from typing import Any

from tdleaf.config.settings import split_settings
from tdleaf.errors import InputError
from tdleaf.system.text_files import decode

MAX_BYTES = 1 << 20


def read_settings(path: str) -> dict[str, Any]:
    """Checked settings. A file that they name is looked for beside the settings file first."""
    try:
        with open(os.path.expanduser(path), "rb") as file:
            data = file.read(MAX_BYTES + 1)
        if len(data) > MAX_BYTES:
            raise InputError(f"it is past the limit of {MAX_BYTES >> 20} MB for a settings file.")
        settings = tomllib.loads(re.sub("[\ufeff\x1a\u200b]", "", decode(data)).replace("\xa0", " "))
        learned, launch = split_settings(settings)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    except (tomllib.TOMLDecodeError, UnicodeError, RecursionError) as error:
        raise InputError(f'{path} is not TOML: {error}. Write each setting as name = 0.5 or name = "text".') from error
    except InputError as error:
        raise InputError(f"{path}: {error}") from error

    def found(name: Any) -> Any:
        beside = os.path.join(os.path.dirname(path), name) if isinstance(name, str) else ""
        return beside if os.path.isfile(beside) else name

    files = {"start_positions": found(learned["start_positions"])} if "start_positions" in learned else {}
    files |= {"suites": tuple(map(found, launch["suites"]))} if "suites" in launch else {}
    return learned | launch | files


def settings_text(settings: Mapping[str, Any]) -> str:
    """The inverse of `read_settings`."""

    def written(value: Any) -> str:
        if isinstance(value, Mapping):
            return "{" + ", ".join(f"{key} = {written(each)}" for key, each in value.items() if each is not None) + "}"
        if isinstance(value, tuple | list):
            return "[" + ", ".join(map(written, value)) + "]"
        return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")

    return "".join(f"{key} = {written(value)}\n" for key, value in settings.items() if value is not None)
