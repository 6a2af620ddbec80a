"""A study's own copy of the network that its runs begin as. The original may train on, or be replaced."""

import dataclasses
import hashlib
import logging
import shutil
from pathlib import Path

from tdleaf.nn.weights_file import encode_weights
from tdleaf.runs.checkpoints import Checkpoint, RunState, write_checkpoint
from tdleaf.runs.counters import Counters
from tdleaf.runs.description import Description, write_description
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


def freeze_parent(study_folder: Path, player: str, runs_dir: str, game: str | None) -> None:
    origin, copy = find_origin(player, runs_dir, game), parent_copy(study_folder, player)
    if copy.exists():
        if find_origin(str(copy), runs_dir, game).parent.digest != origin.parent.digest:
            _log.warning("%s has changed since the study began. All runs still begin as it was then.", player)
    elif origin.slots:
        _write_run(copy.with_suffix(""), origin)
    else:
        write_whole(copy, encode_weights(dataclasses.replace(origin.weights, positions=origin.parent.positions)))
