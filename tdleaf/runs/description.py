"""run.json: what a run is, and the settings that it trains with."""

import dataclasses
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tdleaf.config.settings import Config
from tdleaf.errors import InputError
from tdleaf.runs import old_formats
from tdleaf.runs.folder import DESCRIPTION_FILE, Damaged, RunFolder
from tdleaf.system.files import json_bytes, write_whole
from tdleaf.version import __version__

FORMAT_VERSION = 4


@dataclass(frozen=True, kw_only=True)
class Parent:
    """What a fork began as. `digest` is of the parent's weights. A run as the parent has `run_id` and `update` too."""

    player: str
    positions: int
    digest: str = ""
    run_id: str | None = None
    update: int | None = None


@dataclass(frozen=True, kw_only=True)
class Description:
    id: str
    epoch: int = 0  # a number that each launch and recovery raises, which keeps their games apart
    format_version: int = FORMAT_VERSION
    package_version: str = __version__
    settings: dict[str, Any]
    parent: Parent | None = None
    game_fingerprint: str = ""
    digests: dict[str, str] = field(default_factory=dict)  # of the user's rule and start positions
    changed_at: dict[str, int] = field(default_factory=dict)  # the update at which the user last changed each setting
    writers: list[str] = field(default_factory=list)  # the latest launches on S3, by which copies are compared

    @property
    def config(self) -> Config:
        return Config.from_stored(old_formats.settings(self.settings))

    def with_config(self, config: Config) -> "Description":
        return dataclasses.replace(self, settings=dataclasses.asdict(config))


@dataclass(frozen=True)
class _Version:
    format_version: int


def read_description(run: RunFolder) -> Description:
    try:
        version = run.read_json(DESCRIPTION_FILE, _Version)
        if version and version.format_version > FORMAT_VERSION:
            raise InputError(
                f"{run.place} has run format {version.format_version}, and this tdleaf reads up to "
                f"{FORMAT_VERSION}. Upgrade tdleaf."
            )
        description = run.read_json(DESCRIPTION_FILE, Description)
    except Damaged as damage:
        raise Damaged(f"{damage} Restore it from a copy, or fork the run's newest checkpoint's weights.") from damage
    if not description:
        raise InputError(f"{run.place} has no {DESCRIPTION_FILE}. Restore it from a copy.")
    try:
        config = description.config
    except (TypeError, InputError) as error:
        raise InputError(
            f"{run.place}/{DESCRIPTION_FILE} has settings that cannot be used: {error} Mend it, or upgrade tdleaf."
        ) from error
    if missing := [name for name in ("hidden", "buckets", "learning_rate", "buffer_size") if not getattr(config, name)]:
        raise Damaged(f"{run.place}/{DESCRIPTION_FILE} has lost the setting {missing[0]}. Restore it from a copy.")
    return description


def write_description(folder: Path, description: Description) -> None:
    current = dataclasses.replace(description, format_version=FORMAT_VERSION, package_version=__version__)
    write_whole(folder / DESCRIPTION_FILE, json_bytes(current))
