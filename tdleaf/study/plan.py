"""Which runs a study has. An arm is one choice of the varied settings, and has a run for each seed."""

import dataclasses
import hashlib
import itertools
import logging
import math
import re
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec

from tdleaf.config.settings import Config, Launch, overruled, split_settings
from tdleaf.errors import InputError
from tdleaf.nn.weights_file import encode_weights
from tdleaf.runs.checkpoints import Checkpoint, RunState, write_checkpoint
from tdleaf.runs.counters import Counters
from tdleaf.runs.description import Description, read_description, write_description
from tdleaf.runs.folder import DESCRIPTION_FILE, STUDY_FILE, RunFolder
from tdleaf.runs.forks import Origin, find_origin
from tdleaf.runs.opening import check_new_run
from tdleaf.runs.start_positions import START_POSITIONS_FILE
from tdleaf.system.files import PARTIAL, json_bytes, write_whole
from tdleaf.system.user_code import is_same_digest, is_user_code

_log = logging.getLogger(__name__)
JOB = "study"  # so that a run's checkpoint says how much of its budget is spent
_MAX_ARMS = 64
_CHECKPOINT_SECONDS = 3.0  # checkpoints are the points of the curves
_SAME_FOR_ALL = {
    "game": "Games have no common scale. Make a study for each.",
    "seed": "Give --seeds.",
    "minutes": "Arms get equal budgets, and the curves show shorter ones.",
    "positions": "Arms get equal budgets, and the curves show shorter ones.",
}
_NO_BEARING = ("runs_dir", "job", "verbose", "wait_seconds", "checkpoint_seconds", "suites", "engines", "testers")


def parent_copy(study_folder: Path, player: str) -> Path:
    """A run's folder if the parent has an optimiser's state, and otherwise a weights file."""
    folder = study_folder / "parents" / hashlib.sha256(player.encode(errors="surrogateescape")).hexdigest()[:12]
    return folder if folder.is_dir() else folder.with_suffix(".safetensors")


def _write_run(folder: Path, origin: Origin) -> None:
    assert origin.slots is not None
    partial = folder.with_name(folder.name + PARTIAL)
    shutil.rmtree(partial, ignore_errors=True)
    counters = Counters(inherited_positions=origin.parent.positions, inherited_updates=origin.optimiser_steps)
    state = RunState(counters={"main": counters})
    write_checkpoint(partial, Checkpoint(weights={"main": origin.weights}, slots={"main": origin.slots}, state=state))
    if origin.start_positions:
        write_whole(partial / START_POSITIONS_FILE, origin.start_positions)
    write_description(partial, Description(id=origin.parent.digest, epoch=origin.epoch, settings=origin.settings))
    partial.rename(folder)


def _as_the_earlier_runs_began(study_folder: Path, origin: Origin) -> Origin:
    """A study of run format 2 kept no copy of its parent. But each of its runs has the parent as its checkpoint 0."""
    runs = [RunFolder(path.parent) for path in sorted(study_folder.glob(f"*/{DESCRIPTION_FILE}"))]
    forks = [(run, parent) for run in runs if (parent := read_description(run).parent)]
    starts = [
        (find_origin(f"{run.root}@0", "", origin.game), parent)
        for run, parent in forks
        if parent.player == origin.parent.player
    ]
    if not starts:
        return origin
    start, parent = min(starts, key=lambda each: each[0].weights.shape.hidden)  # an arm may have been widened
    shape = start.weights.shape.settings() | {"architecture": start.weights.architecture.name}
    return dataclasses.replace(
        start,
        parent=dataclasses.replace(parent, digest=start.weights.digest),
        settings=origin.settings and origin.settings | shape,
        slots=origin.slots and start.slots,
        start_positions=origin.start_positions,
    )


def freeze_parent(study_folder: Path, player: str, runs_dir: str, game: str | None) -> None:
    origin, copy = find_origin(player, runs_dir, game), parent_copy(study_folder, player)
    if copy.exists():
        if find_origin(str(copy), runs_dir, game).parent.digest != origin.parent.digest:
            _log.warning("%s has changed since the study began. All runs still begin as it was then.", player)
        return
    origin = _as_the_earlier_runs_began(study_folder, origin)
    if origin.slots:
        _write_run(copy.with_suffix(""), origin)
    else:
        write_whole(copy, encode_weights(dataclasses.replace(origin.weights, positions=origin.parent.positions)))


def as_setting(name: str, value: Any) -> dict[str, Any]:
    """A varied name is that of a setting, or rule_args.NAME for one argument of the rule."""
    setting, _, argument = name.partition(".")
    return {setting: {argument: value}} if setting == "rule_args" and argument else {name: value}


def _checked_value(name: str, value: Any) -> Any:
    learned, where = split_settings(as_setting(name, value))
    (checked,) = (learned | where).values()
    checked = checked[name.partition(".")[2]] if "." in name else checked
    if isinstance(checked, dict):
        raise InputError("rule_args is varied one argument at a time, as rule_args.NAME.")
    if isinstance(checked, tuple):
        raise InputError(f"{name} is a list, and cannot be varied.")
    return checked


@dataclass(frozen=True)
class Arm:
    settings: dict[str, Any]

    @property
    def label(self) -> str:
        return ", ".join(f"{name}={value}" for name, value in self.settings.items())

    def run_name(self, seed: int) -> str:
        spelled = self.label.replace(", ", ",")
        plain = re.sub(r"[^\w=,.+-]", "-", spelled, flags=re.ASCII)[:100]
        digest = "" if plain == spelled else f",{hashlib.sha256(spelled.encode()).hexdigest()[:6]}"
        return f"{plain}{digest},seed={seed}"


@dataclass(frozen=True, kw_only=True)
class Study:
    """`settings` are those that the user gave for every run. `digests` are of the files that they name, by name."""

    folder: RunFolder
    settings: dict[str, Any]
    arms: list[Arm]
    seeds: range
    digests: dict[str, str] = field(default_factory=dict)

    @property
    def runs(self) -> list[tuple[Arm, int]]:
        """In the order of training: every arm gets its first seed before any gets a second."""
        return [(arm, seed) for seed in self.seeds for arm in self.arms]

    def run_folder(self, arm: Arm, seed: int) -> RunFolder:
        return RunFolder.named(arm.run_name(seed), self.folder.place)

    def settings_of(self, arm: Arm, seed: int) -> dict[str, Any]:
        settings: dict[str, Any] = self.settings | {"seed": seed}
        for name, value in arm.settings.items():
            settings = overruled(settings, by=as_setting(name, value))
        if "rule" in arm.settings and not is_user_code(settings["rule"]):  # the arguments are for the other arms
            settings.pop("rule_args", None)
        return settings

    def training_settings(self, arm: Arm, seed: int) -> dict[str, Any]:
        settings = self.settings_of(arm, seed)
        learned, where = split_settings(settings)
        needs_tester = Config(**learned).population > 1 or bool(where.get("suites") or where.get("engines"))
        usual = {"testers": int(needs_tester), "checkpoint_seconds": _CHECKPOINT_SECONDS}
        if parent := where.get("init_from"):
            settings["init_from"] = str(parent_copy(Path(self.folder.root), parent))
        return usual | settings | {"runs_dir": self.folder.place, "job": JOB}


def _arms(varied: Mapping[str, Sequence[Any]]) -> list[Arm]:
    if not varied:
        raise InputError(
            "A study needs something to compare. Give --vary SETTING=A,B, such as --vary td_lambda=0.5,0.9."
        )
    varied = {name: [_checked_value(name, value) for value in values] for name, values in varied.items()}
    for name, values in varied.items():
        if name in _SAME_FOR_ALL or name in _NO_BEARING:
            raise InputError(
                f"{name} cannot be varied. {_SAME_FOR_ALL.get(name, 'It has no bearing on what is learned.')}"
            )
        if len(values) < 2 or len(set(values)) < len(values):
            raise InputError(f"--vary {name} needs two or more values, all different, with commas between them.")
    if (count := math.prod(map(len, varied.values()))) > _MAX_ARMS:
        raise InputError(f"That makes {count:,} arms, past the limit of {_MAX_ARMS}. Vary less.")
    return [Arm(dict(zip(varied, values, strict=True))) for values in itertools.product(*varied.values())]


def plan_study(name: str, settings: Mapping[str, Any], varied: Mapping[str, Sequence[Any]], seeds: int) -> Study:
    """Raises whatever the training of any arm would at its start. Nothing is stored."""
    launch = Launch(**split_settings(settings)[1])
    folder = RunFolder.named(name, launch.runs_dir)
    if folder.is_remote:
        raise InputError("A study is kept in a folder on this machine. Give another --runs_dir.")
    if folder.exists(DESCRIPTION_FILE):
        raise InputError(f"{folder.place} is a run. Give the study another name.")
    if launch.minutes == math.inf and launch.positions is None:
        raise InputError("Arms need an equal budget, so --minutes cannot be inf. Give a number, or --positions.")
    first_seed = settings.get("seed", 0)
    shared = {key: value for key, value in settings.items() if key not in varied}
    study = Study(folder=folder, settings=shared, arms=_arms(varied), seeds=range(first_seed, first_seed + seeds))
    games = set()
    for arm in study.arms:
        try:
            learned, where = split_settings(study.settings_of(arm, first_seed))
            run = check_new_run(arm.run_name(first_seed), learned, Launch(**where))
        except InputError as error:
            raise InputError(f"With {arm.label}: {error}") from error
        games.add(run.config.game)
        study.digests.update({run.settings[name]: digest for name, digest in run.digests.items()})
    if len(games) > 1:
        raise InputError(f"The arms play different games. {_SAME_FOR_ALL['game']}")
    return study


def shared_settings(study: Study) -> dict[str, Any]:
    """Those that bear on the results, as JSON has them."""
    bearing = {name: value for name, value in study.settings.items() if name not in (*_NO_BEARING, "seed")}
    return msgspec.json.decode(msgspec.json.encode(bearing))


def store_plan(study: Study) -> None:
    """A study may be resumed with more seeds or values, but its runs must have had the same settings and files."""
    settings, earlier = shared_settings(study), study.folder.read_json(STUDY_FILE, dict[str, Any])
    digests = (earlier or {}).pop("digests", {})
    for name in (earlier.keys() | settings.keys()) if earlier is not None else ():
        if earlier and earlier.get(name) == settings.get(name):
            continue
        was = f"with {name} = {earlier[name]!r}" if earlier and name in earlier else f"without {name}"
        raise InputError(f"The study {study.folder.name} was begun {was}. Keep that, or give it another name.")
    for file, digest in study.digests.items():
        if not is_same_digest(digests.get(file, digest), digest):
            raise InputError(f"{file} has changed since the study began. Restore it, or give the study another name.")
    for arm in study.arms:
        settings_of_arm = study.settings_of(arm, 0)
        if parent := settings_of_arm.get("init_from"):
            runs_dir = settings_of_arm.get("runs_dir", Launch.runs_dir)
            freeze_parent(Path(study.folder.root), parent, runs_dir, settings_of_arm.get("game"))
    write_whole(Path(study.folder.root) / STUDY_FILE, json_bytes(settings | {"digests": digests | study.digests}))
