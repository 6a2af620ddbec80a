"""Takes hold of a run for training: checks all that the user gave, and keeps its copy in object storage current."""

import contextlib
import dataclasses
import signal
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from tdleaf.agents.schedule import POSITIONS_PER_CORE_MINUTE
from tdleaf.config.settings import Config, Launch
from tdleaf.envs.checks import check_game
from tdleaf.envs.game import BUILT_IN, load_game
from tdleaf.envs.trust import remember, remembered, trusted_game
from tdleaf.errors import Error, InputError
from tdleaf.evaluation.rating_jobs import RatingRunner
from tdleaf.host.supervisor import Child, Supervisor
from tdleaf.runs import mirror
from tdleaf.runs.description import save_config, settle_config
from tdleaf.runs.files import write_whole
from tdleaf.runs.folder import RunFolder, is_remote
from tdleaf.runs.start_positions import STARTS_FILE, settle_starts
from tdleaf.system.processes import stop_on_signals, usable_cores

_LAST_UPLOAD_SECONDS = 20


def _budget(launch: Launch, cores: int) -> float:
    """In core-minutes."""
    by_positions = launch.positions and launch.positions / POSITIONS_PER_CORE_MINUTE
    return min(limit for limit in (launch.minutes and launch.minutes * cores, by_positions) if limit)


@dataclasses.dataclass(frozen=True)
class OpenRun:
    """A run that this process holds, checked and ready to train."""

    run: RunFolder
    folder: Path
    config: Config
    launch: Launch
    changes: dict[str, Any]
    starts: bytes
    examiner: RatingRunner
    workers: int
    core_minutes: float


@contextlib.contextmanager
def open_run(name: str, given: Mapping[str, Any], launch: Launch, listens: bool) -> Iterator[OpenRun]:
    """Everything that the user gave is checked before anything is stored."""
    run = RunFolder.named(name, launch.runs_dir)
    workers = usable_cores() if launch.workers is None else launch.workers
    core_minutes = _budget(launch, max(min(workers, usable_cores()), 1) * (2 if listens else 1))
    with mirror.held(run) as folder:
        config, changes = settle_config(RunFolder(str(folder)), given, core_minutes)
        if not listens and (workers == 0 or (config.mode == "replay" and launch.trainers == 0)):
            raise InputError(
                "Nothing would be learned without workers and trainers. To let others join, use `tdleaf chief`."
            )
        if config.game not in BUILT_IN:
            trusted_game(config.game, given.get("game") or remembered(config.game), f"The run {name}")
            check_game(load_game(config.game))
            remember(config.game)
        examiner = RatingRunner.with_files(config.game, launch.suites, launch.engines)
        if starts := settle_starts(folder, config.start_positions, "start_positions" in given):
            write_whole(folder / STARTS_FILE, starts)
        save_config(folder, config)
        yield OpenRun(run, folder, config, launch, changes, starts, examiner, workers, core_minutes)


def _follow_store(place: str, folder: Path, wait_seconds: float) -> None:
    mirror.Mirror(RunFolder(place), folder).follow(stop_on_signals(signal.SIGTERM), wait_seconds)


@contextlib.contextmanager
def mirroring(run: RunFolder, folder: Path, wait_seconds: float) -> Iterator[Supervisor]:
    """A supervisor that, for a run in object storage, keeps the store up to date until the very end."""
    with Supervisor() as supervisor:
        if is_remote(run.place):
            supervisor.start(Child("mirror", partial(_follow_store, run.place, folder, wait_seconds)))
        try:
            yield supervisor
        finally:
            supervisor.kill(*(name for name in supervisor.names if name != "mirror"))
            if "mirror" in supervisor.names and supervisor.stop("mirror", wait_seconds + _LAST_UPLOAD_SECONDS) != 0:
                raise Error(f"{run.place} is not up to date. Resume the run on this machine to upload the rest.")
