"""Trains a study's runs one after another, each on all of this machine's cores."""

import functools
import logging
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from tdleaf.config.settings import Launch, split_settings
from tdleaf.errors import Error, InputError
from tdleaf.host.child_training import train_in_child
from tdleaf.runs.checkpoints import newest_checkpoint
from tdleaf.runs.description import read_description
from tdleaf.runs.folder import DESCRIPTION_FILE, RunFolder
from tdleaf.runs.metrics import Record
from tdleaf.study.plan import JOB, Study
from tdleaf.system.console import ProgressLine, duration
from tdleaf.system.files import set_aside

_log = logging.getLogger(__name__)


def has_spent_its_budget(run: RunFolder, settings: Mapping[str, Any]) -> bool:
    launch, checkpoint = Launch(**split_settings(settings)[1]), newest_checkpoint(run)
    if not checkpoint or checkpoint.state.job.name != JOB:
        return False
    job, positions = checkpoint.state.job, checkpoint.state.total.positions
    out_of_time = launch.minutes is not None and job.seconds >= 60 * launch.minutes
    return out_of_time or (launch.positions is not None and positions - job.first_position >= launch.positions)


def _show(progress: ProgressLine, show: Callable[[str], None], heading: str, record: Record) -> None:
    if record["kind"] == "warning":
        _log.warning("%s: %s", heading, record["text"])
    elif record["kind"] == "progress":
        left = "" if record.get("seconds_left") is None else f", {duration(record['seconds_left'])} left"
        show(line := f"{heading}: {record['positions']:,} positions{left}")
        progress.show(lambda: line)


def _check_inputs(study: Study, run: RunFolder) -> None:
    """A file may also be edited while the study runs."""
    description = read_description(run)
    for name, digest in description.digests.items():
        if study.digests.get(file := description.settings[name], digest) != digest:
            set_aside(Path(run.root), ".changed")
            raise InputError(f"{file} has changed since the study began. Restore it, or give the study another name.")


def train_study(study: Study, show: Callable[[str], None]) -> None:
    """`show` is told from time to time what the study is doing."""
    progress = ProgressLine()
    for number, (arm, seed) in enumerate(study.runs, 1):
        run, settings = study.run_folder(arm, seed), study.training_settings(arm, seed)
        heading = f"Run {number} of {len(study.runs)} ({arm.label}, seed {seed})"
        if has_spent_its_budget(run, settings):
            _log.info("%s is trained already.", heading)
            continue
        _log.info("%s.", heading)
        show(heading)
        if run.exists(DESCRIPTION_FILE):  # resumed, it would make fewer updates while its replay buffer refills
            aside = set_aside(Path(run.root), ".interrupted")
            _log.info("It was interrupted, so it begins again. What it had learned is kept in %s.", aside)
        train_in_child(run.name, settings, functools.partial(_show, progress, show, heading))
        progress.clear()
        _check_inputs(study, run)
        finished = newest_checkpoint(run)
        if not (finished and finished.state.total.updates):
            raise InputError(
                f"{heading} ended before its first update, so there is nothing to compare. "
                "Give a larger budget, and the study another name."
            )
        if not has_spent_its_budget(run, settings):
            raise Error(f"{heading} was stopped before its budget was spent. Give the same command to go on.")
