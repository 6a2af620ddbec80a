"""Opens a run for training: creates it, or checks new settings against those that it has."""

import dataclasses
import logging
import secrets
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tdleaf.agents.schedule import sized_for
from tdleaf.config.settings import Config, names_in_scope
from tdleaf.envs.game import same_game
from tdleaf.errors import InputError
from tdleaf.runs.files import json_bytes, write_whole
from tdleaf.runs.folder import FORMAT_VERSION, RunFolder
from tdleaf.version import __version__

_log = logging.getLogger(__name__)


def settle_config(run: RunFolder, given: Mapping[str, Any], core_minutes: float) -> tuple[Config, dict[str, Any]]:
    """The settings to train with, and those among them that differ from the run's saved ones."""
    if not run.exists("run.json"):
        if run.children("checkpoints"):
            raise InputError(f"{run.place} has checkpoints but no run.json. Restore it, or use another name.")
        return sized_for(Config(**given), core_minutes), {}
    saved = run.config()
    config = saved.changed({key: value for key, value in given.items() if value is not None})
    before, after = dataclasses.asdict(saved), dataclasses.asdict(config)
    changes = {key: value for key, value in after.items() if value != before[key]}
    if "networks" in changes and config.network_names() != saved.network_names():
        raise InputError(f"{run.name} has the networks {', '.join(saved.network_names())}. Keep those names.")
    for key in names_in_scope("run"):
        if key in changes and not (key == "game" and same_game(saved.game, config.game)):
            raise InputError(
                f"{run.name} was started with {key} = {before[key]!r}, which cannot change to {after[key]!r}. "
                f"Leave {key} out, or start a run with another name."
            )
    for key, value in changes.items():
        _log.info("Setting %s changes from %r to %r.", key, before[key], value)
    return config, changes


def save_config(folder: Path, config: Config) -> None:
    earlier = RunFolder(str(folder)).read_json("run.json", {"id": secrets.token_hex(8), "epoch": 0})
    current = {"format_version": FORMAT_VERSION, "package_version": __version__}
    write_whole(folder / "run.json", json_bytes(earlier | current | {"settings": dataclasses.asdict(config)}))


def next_epoch(folder: Path) -> int:
    """A number that no earlier start or recovery of this run has had. It keeps their games apart."""
    described = RunFolder(str(folder)).description()
    described["epoch"] += 1
    write_whole(folder / "run.json", json_bytes(described))
    return described["epoch"]
