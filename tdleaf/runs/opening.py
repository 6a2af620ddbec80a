"""Opens a run for training: creates it, or checks new settings against those that it has.

Everything that the user gave is checked before anything is stored.
"""

import dataclasses
import logging
import secrets
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tdleaf.agents import schedule
from tdleaf.agents.game_kinds import kind_of
from tdleaf.agents.networks import parameters_of
from tdleaf.agents.user_rules import check_arguments, load_rule
from tdleaf.config.settings import Config, Launch, names_in_scope
from tdleaf.envs.checks import check_game
from tdleaf.envs.game import check_fingerprint, fingerprint, load_game
from tdleaf.errors import InputError
from tdleaf.gpu.requirements import check_settings
from tdleaf.matches.players import RESERVED_NAMES
from tdleaf.ratings.jobs import RatingRunner
from tdleaf.runs import forks
from tdleaf.runs.checkpoints import (
    Checkpoint,
    random_checkpoint,
    read_checkpoint,
    resumed_checkpoint,
    set_aside_newer,
    stored_updates,
    write_checkpoint,
)
from tdleaf.runs.description import Description, read_description, write_description
from tdleaf.runs.folder import DESCRIPTION_FILE, STUDY_FILE, RunFolder
from tdleaf.runs.lock import HeldFolder
from tdleaf.runs.start_positions import START_POSITIONS_FILE, encoded_start_positions, start_positions_digest
from tdleaf.system.files import set_aside, write_whole
from tdleaf.system.user_code import (
    is_same_digest,
    is_user_code,
    remember,
    remembered,
    same_name,
    source_digest,
    source_files,
    trusted,
)

_log = logging.getLogger(__name__)
CODE_FOLDER = "code"
_TRIAL_PLIES = 12


@dataclass(frozen=True, kw_only=True)
class Opened:
    """A run as this launch will have it. `changes` are the settings that differ from the last launch's."""

    description: Description
    checkpoint: Checkpoint
    is_new: bool
    changes: dict[str, Any] = field(default_factory=dict)
    start_positions: bytes = b""


def _check_user_code(config: Config, given: Mapping[str, Any], source: str) -> None:
    """A stored run never chooses code to import: this user must have named it, now or before."""
    if is_user_code(config.game):
        trusted("game", config.game, given.get("game") or remembered(config.game), source)
        check_game(load_game(config.game))
    load_game(config.game)
    if is_user_code(config.rule):
        trusted("rule", config.rule, given.get("rule") or remembered(config.rule), source)
        check_arguments(config)


def _try_rule(config: Config, checkpoint: Checkpoint) -> None:
    """Finds a wrong rule on one short game, before any process starts."""
    trial = schedule.scheduled(config.member(0), 0).changed({"max_plies": _TRIAL_PLIES, "depth": 1})
    games = kind_of(config.game).self_play(seed=0).play(next(iter(checkpoint.weights.values())), trial, positions=1)
    load_rule(config.rule)(games.episodes, trial)


def _new_run(name: str, given: Mapping[str, Any], launch: Launch) -> Opened:
    if name in RESERVED_NAMES:
        raise InputError(f"A run cannot be named {name!r}, as that is another player's name. Choose another.")
    if launch.roll_back is not None:
        raise InputError(f"There is no run {name} to roll back. Check its name, or leave --roll_back out.")
    origin = forks.find_origin(launch.init_from, launch.runs_dir, given.get("game")) if launch.init_from else None
    if origin:
        config = forks.fork_config(origin, given)
    else:
        config = schedule.for_new_run(Config(**given), launch.planned_positions())
    _check_user_code(config, given, launch.init_from or f"The run {name}")
    parameters_of(config)
    description = Description(
        id=secrets.token_hex(8),
        epoch=origin.epoch if origin else 0,
        settings=dataclasses.asdict(config),
        parent=origin.parent if origin else None,
        game_fingerprint=fingerprint(config.game),
    )
    before = origin.settings if origin else {}
    return Opened(
        description=description,
        checkpoint=forks.fork_checkpoint(origin, config) if origin else random_checkpoint(config),
        is_new=True,
        changes={key: value for key, value in description.settings.items() if value != before.get(key, value)},
        start_positions=origin.start_positions if origin and "start_positions" not in given else b"",
    )


def _changed_config(name: str, saved: Config, given: Mapping[str, Any]) -> tuple[Config, dict[str, Any]]:
    """The settings to go on with, and those among them that differ from the saved ones."""
    config = saved.changed(given)
    before, after = dataclasses.asdict(saved), dataclasses.asdict(config)
    changes = {key: value for key, value in after.items() if value != before[key]}
    if "networks" in changes and config.network_names() != saved.network_names():
        raise InputError(f"{name} has the networks {', '.join(saved.network_names())}. Keep those names.")
    for key in names_in_scope("run"):
        if key in changes and not (key == "game" and same_name(saved.game, config.game)):
            raise InputError(
                f"{name} was started with {key} = {before[key]!r}, which cannot change to {after[key]!r}. "
                f"Leave {key} out, or start a run with another name, perhaps with --init_from {name}."
            )
    for key, value in changes.items():
        _log.info("Setting %s changes from %r to %r.", key, before[key], value)
    return config, changes


def _earlier_checkpoint(run: RunFolder, update: int) -> Checkpoint:
    if update not in (updates := stored_updates(run)):
        raise InputError(f"{run.name} has no checkpoint at update {update}. It has: {', '.join(map(str, updates))}.")
    return read_checkpoint(run, update)


def _resumed_run(run: RunFolder, given: Mapping[str, Any], launch: Launch) -> Opened:
    description = read_description(run)
    config, changes = _changed_config(run.name, description.config, given)
    _check_user_code(config, given, f"The run {run.name}")
    check_fingerprint(description.game_fingerprint, config.game, run.name)
    if launch.init_from and not forks.is_same_parent(
        description.parent, launch.init_from, launch.runs_dir, config.game
    ):
        raise InputError(
            f"{run.name} exists already, so it cannot begin as {launch.init_from}. "
            "Give the fork a new name, or leave --init_from out to resume."
        )
    if launch.roll_back is None:
        checkpoint = resumed_checkpoint(run, description)
    else:
        checkpoint = _earlier_checkpoint(run, launch.roll_back)
    description = dataclasses.replace(
        description.with_config(config),
        game_fingerprint=fingerprint(config.game),
        changed_at=description.changed_at | dict.fromkeys(changes, checkpoint.state.total.updates),
    )
    return Opened(description=description, checkpoint=checkpoint, is_new=False, changes=changes)


def _check_can_learn(opened: Opened, launch: Launch, listens: bool) -> None:
    config = opened.description.config
    lacks_trainer = config.workers_only_play and launch.trainers == 0
    if launch.gpus:
        check_settings(config)
    elif not listens and (launch.worker_count() == 0 or lacks_trainer):
        raise InputError(
            "Nothing would be learned without workers and trainers. To let others join, use `tdleaf chief`."
        )
    if is_user_code(config.rule):
        _try_rule(config, opened.checkpoint)


def _with_inputs(opened: Opened, folder: Path, given: Mapping[str, Any]) -> Opened:
    """Reads the start positions, and notes the digests of the user's files. An edited file is refused."""
    config = opened.description.config
    named_now = "start_positions" in given
    starts = opened.start_positions or encoded_start_positions(folder, config.start_positions, named_now)
    digests = {"rule": source_digest(config.rule, "rule"), "start_positions": start_positions_digest(starts)}
    for name, digest in opened.description.digests.items():
        if name not in opened.changes and not is_same_digest(digest, digests[name]):
            copy = f" Its copy is {CODE_FOLDER}/{digest}.py in the run's folder." if name == "rule" else ""
            copy += f" The modules that it imports are in {CODE_FOLDER}/{digest}/." if "-" in digest else ""
            raise InputError(
                f"{getattr(config, name)} has changed since the run trained with it. Restore it, or go on in a "
                f"new run with --init_from.{copy}"
            )
    description = dataclasses.replace(opened.description, digests={name: own for name, own in digests.items() if own})
    return dataclasses.replace(opened, description=description, start_positions=starts)


def _with_mode(given: Mapping[str, Any], launch: Launch) -> Mapping[str, Any]:
    return {"mode": "gpu", **given} if launch.gpus else given


def check_new_run(name: str, given: Mapping[str, Any], launch: Launch) -> Description:
    """Raises what `tdleaf train` would for a new run, and stores nothing."""
    opened = _with_inputs(_new_run(name, _with_mode(given, launch), launch), Path(), given)
    _check_can_learn(opened, launch, listens=False)
    RatingRunner.for_launch(opened.description.config.game, launch)
    return opened.description


def open_run(held: HeldFolder, run: RunFolder, given: Mapping[str, Any], launch: Launch, listens: bool) -> Opened:
    """Checks everything, and stores nothing. `held` is the local folder of `run`.

    `given` are the settings of `Config` that the user gave. A run that `listens` lets other hosts join.
    """
    local = held.run
    given = _with_mode({key: value for key, value in given.items() if value is not None}, launch)
    if local.exists(STUDY_FILE):
        raise InputError(f"{run.place} is a study. Give the run another name, or go on with `tdleaf compare`.")
    if local.exists(DESCRIPTION_FILE):
        opened = _resumed_run(local, given, launch)
    elif any(folder.partition(".")[0] != "0" for folder in local.children("checkpoints")):
        raise InputError(f"{run.place} has checkpoints but no run.json. Restore it, or use another name.")
    else:
        opened = _new_run(run.name, given, launch)
    _check_can_learn(opened, launch, listens)
    return _with_inputs(opened, held.path, given)


def _keep_code(folder: Path, name: str, kind: str) -> None:
    if digest := source_digest(name, kind):
        (_, text), *imported = source_files(name).items()
        write_whole(folder / CODE_FOLDER / f"{digest}.py", text.encode())
        for path, text in imported:
            write_whole(folder / CODE_FOLDER / digest / path, text.encode())


def store_run(folder: Path, opened: Opened) -> None:
    """run.json comes last: with it, the run exists."""
    description = opened.description
    if opened.start_positions:
        write_whole(folder / START_POSITIONS_FILE, opened.start_positions)
    _keep_code(folder, description.config.game, "game")
    _keep_code(folder, description.config.rule, "rule")
    if (update := opened.checkpoint.state.total.updates) < max(stored_updates(RunFolder(folder)), default=0):
        _log.info("Rolling back to update %d. The later checkpoints are kept, with .abandoned in their names.", update)
        set_aside_newer(folder, update, ".abandoned")
    if opened.is_new and (folder / "checkpoints" / "0").exists():  # of a first launch that was cut short
        set_aside(folder / "checkpoints" / "0", ".unused")
    write_checkpoint(folder, opened.checkpoint)
    write_description(folder, description)
    for code in filter(is_user_code, (description.config.game, description.config.rule)):
        remember(code)
    if opened.is_new and (parent := description.parent):
        _log.info("Beginning as %s%s.", parent.player, "" if parent.update is None else f", at update {parent.update}")
        _log.info("The schedules go on from %s positions.", f"{parent.positions:,}")
