"""A study's own copy of the network that its runs begin as. The original may train on, or be replaced."""

import dataclasses
import hashlib
import logging
import shutil
from pathlib import Path

from tdleaf.nn.weights_file import encode_weights
from tdleaf.runs.checkpoints import Checkpoint, RunState, write_checkpoint
from tdleaf.runs.counters import Counters
from tdleaf.runs.description import Description, read_description, write_description
from tdleaf.runs.folder import DESCRIPTION_FILE, RunFolder
from tdleaf.runs.forks import Origin, find_origin
from tdleaf.runs.start_positions import START_POSITIONS_FILE
from tdleaf.system.files import PARTIAL, write_whole

_log = logging.getLogger(__name__)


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
