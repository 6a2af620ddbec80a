"""Checkpoints: the networks that play, and all else that a run needs to go on. One exists when its manifest does."""

import contextlib
import dataclasses
import hashlib
import logging
import shutil
from dataclasses import dataclass, field
from pathlib import Path

import msgspec
import safetensors
import safetensors.numpy

from tdleaf.agents.networks import initial_parameters, parameters_of
from tdleaf.agents.schedule import Tuned
from tdleaf.config.settings import Config
from tdleaf.engine.memory import Array
from tdleaf.errors import InputError
from tdleaf.nn.training_state import SLOTS, NamedSlots, Slots, cold_slots, flat_slots, named_slots
from tdleaf.nn.weights import Weights
from tdleaf.nn.weights_file import decode_weights, encode_weights
from tdleaf.runs import old_formats
from tdleaf.runs.counters import Counters
from tdleaf.runs.description import Description
from tdleaf.runs.folder import Damaged, RunFolder
from tdleaf.system.files import PARTIAL, json_bytes, kept_updates, set_aside, write_whole

_log = logging.getLogger(__name__)
MANIFEST = "manifest.json"
_LATER_STATE = "later.json"  # the run's state, if more games have been played since the checkpoint but no update made


@dataclass(frozen=True, kw_only=True)
class JobProgress:
    """How much of its limits a scheduler's job has used."""

    name: str = ""
    seconds: float = 0
    first_position: int = 0  # the run's count of positions when the job began


@dataclass(frozen=True, kw_only=True)
class RunState:
    """state.json. `counters` and `tuned` are keyed by network name."""

    counters: dict[str, Counters]
    tuned: dict[str, Tuned] = field(default_factory=dict)
    job: JobProgress = field(default_factory=JobProgress)
    volunteers: dict[str, int] = field(default_factory=dict)  # the positions that each has played

    @property
    def total(self) -> Counters:
        return Counters.total(self.counters.values())


@dataclass(frozen=True, kw_only=True)
class Checkpoint:
    weights: dict[str, Weights]
    slots: dict[str, NamedSlots]
    state: RunState


def _numbered_folders(run: RunFolder) -> list[int]:
    return sorted(int(name) for name in run.children("checkpoints") if name.isascii() and name.isdigit())


def stored_updates(run: RunFolder) -> list[int]:
    return [update for update in _numbered_folders(run) if run.exists(f"checkpoints/{update}/{MANIFEST}")]


def _slots_of(network: str, stored: dict[str, Array], weights: Weights) -> NamedSlots:
    """The tensors of optimizer.state are named NETWORK/SLOT/BLOCK."""
    if f"{network}/parameters" in stored:
        return old_formats.named_slots({slot: stored[f"{network}/{slot}"] for slot in SLOTS}, weights)
    return {
        slot: {
            name.rpartition("/")[2]: block for name, block in stored.items() if name.startswith(f"{network}/{slot}/")
        }
        for slot in SLOTS
    }


def read_checkpoint(run: RunFolder, update: int) -> Checkpoint:
    folder = f"checkpoints/{update}"
    try:
        files = {}
        for name, digest in msgspec.json.decode(run.read(f"{folder}/{MANIFEST}"), type=dict[str, str]).items():
            files[name] = run.read(f"{folder}/{name}")
            if hashlib.sha256(files[name]).hexdigest() != digest:
                raise ValueError(f"{name} does not match its hash")
        state = msgspec.json.decode(files["state.json"], type=RunState)
        stored = safetensors.numpy.load(files["optimizer.state"])
        weights = {
            name: decode_weights(files[f"{name}.safetensors"], f"{run.place}/{folder}") for name in state.counters
        }
        slots = {name: _slots_of(name, stored, own) for name, own in weights.items()}
        return Checkpoint(weights=weights, slots=slots, state=state)
    except (FileNotFoundError, ValueError, KeyError, msgspec.MsgspecError, safetensors.SafetensorError) as error:
        reason = "a file is missing" if isinstance(error, FileNotFoundError) else error
        raise Damaged(f"Checkpoint {update} of {run.place} is damaged ({reason}).") from error


def _with_later_state(run: RunFolder, checkpoint: Checkpoint) -> Checkpoint:
    with contextlib.suppress(Damaged):
        later = run.read_json(f"checkpoints/{checkpoint.state.total.updates}/{_LATER_STATE}", RunState)
        if later and later.counters.keys() == checkpoint.state.counters.keys():
            return dataclasses.replace(checkpoint, state=later)
    return checkpoint


def newest_checkpoint(run: RunFolder) -> Checkpoint | None:
    """The newest whole one, with a warning for each that is passed over. None if there never was one."""
    folders = _numbered_folders(run)
    for update in reversed(folders):
        try:
            if not run.is_remote or run.exists(f"checkpoints/{update}/{MANIFEST}"):  # else it is on its way up
                return _with_later_state(run, read_checkpoint(run, update))
        except Damaged as damage:
            _log.warning("%s Falling back to the one before.", damage)
    if folders:
        raise Damaged(f"Every checkpoint of {run.place} is damaged. Restore one from a copy, or start a new run.")
    return None


def write_checkpoint(folder: Path, checkpoint: Checkpoint) -> None:
    """Appears whole or not at all. Then older checkpoints are thinned."""
    parent = folder / "checkpoints"
    final, partial = parent / str(checkpoint.state.total.updates), parent / f"new{PARTIAL}"
    if (final / MANIFEST).exists():  # no update since: the same network, which a rewrite would only put at risk
        if RunFolder(final).read_json("state.json", RunState) != checkpoint.state:
            write_whole(final / _LATER_STATE, json_bytes(checkpoint.state))
        return
    blocks = {
        f"{network}/{slot}/{name}": block
        for network, slots in checkpoint.slots.items()
        for slot, named in slots.items()
        for name, block in named.items()
    }
    files = {f"{name}.safetensors": encode_weights(weights) for name, weights in checkpoint.weights.items()}
    files["optimizer.state"] = safetensors.numpy.save(blocks)
    files["state.json"] = json_bytes(checkpoint.state)
    files[MANIFEST] = json_bytes({name: hashlib.sha256(data).hexdigest() for name, data in files.items()})
    shutil.rmtree(partial, ignore_errors=True)
    try:
        for name, data in files.items():
            write_whole(partial / name, data)
        partial.rename(final)
    finally:
        shutil.rmtree(partial, ignore_errors=True)
    updates = stored_updates(RunFolder(folder))
    for update in set(updates) - kept_updates(updates):
        (parent / str(update)).rename(partial)
        shutil.rmtree(partial)


def set_aside_newer(folder: Path, update: int, suffix: str = ".damaged") -> None:
    """Renames the checkpoints past `update`, so that they neither hide new ones nor get lost."""
    for newer in _numbered_folders(RunFolder(folder)):
        if newer > update:
            set_aside(folder / "checkpoints" / str(newer), suffix)


def checkpoint_of(config: Config, slots: dict[str, Slots], state: RunState) -> Checkpoint:
    parameters = parameters_of(config)
    weights = {name: parameters.weights(own["average"], state.counters[name].experience) for name, own in slots.items()}
    return Checkpoint(
        weights=weights, slots={name: named_slots(parameters, own) for name, own in slots.items()}, state=state
    )


def slots_of(checkpoint: Checkpoint, config: Config) -> dict[str, Slots]:
    """The flat vectors for the ps, at the width of `config`, which is the checkpoint's own or greater."""
    names, parameters = config.network_names(), parameters_of(config)
    if set(names) != set(checkpoint.slots):
        raise InputError("The run's networks are not those of its settings. Start a run with another name.")
    return {
        name: flat_slots(
            parameters,
            checkpoint.slots[name],
            checkpoint.weights[name].shape.hidden,
            [config.seed, index, parameters.size],
        )
        for index, name in enumerate(names)
    }


def random_checkpoint(config: Config) -> Checkpoint:
    names = config.network_names()
    slots = {name: cold_slots(initial_parameters(config, index)) for index, name in enumerate(names)}
    return checkpoint_of(config, slots, RunState(counters={name: Counters() for name in names}))


def resumed_checkpoint(run: RunFolder, description: Description) -> Checkpoint:
    """The newest whole one. A setting that the user has changed since overrules what tuning had made of it."""
    checkpoint = newest_checkpoint(run) or random_checkpoint(description.config)
    updates = checkpoint.state.total.updates
    set_aside_newer(Path(run.root), updates)
    overruled = [name for name, update in description.changed_at.items() if update >= updates]
    tuned = {network: own.without(overruled) for network, own in checkpoint.state.tuned.items()}
    state = dataclasses.replace(checkpoint.state, tuned=tuned)
    return checkpoint_of(description.config, slots_of(checkpoint, description.config), state)
