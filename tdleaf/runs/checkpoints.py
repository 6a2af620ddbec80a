"""Checkpoints: the networks that play, and all else that a run needs to go on."""

import hashlib
import json
import logging
import math
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import safetensors.numpy

from tdleaf.errors import InputError
from tdleaf.nn.weights import Array, Weights
from tdleaf.runs.files import PARTIAL, json_bytes, write_whole
from tdleaf.runs.folder import RunFolder

_log = logging.getLogger(__name__)
MANIFEST = "manifest.json"
_NEWEST_KEPT = 3


class Damaged(InputError):
    pass


@dataclass(frozen=True)
class Checkpoint:
    """Each field is keyed by network name. `tuned` has the settings that population tuning has changed."""

    weights: dict[str, Weights]
    slots: dict[str, dict[str, Array]]  # the flat parameters, their average, and the optimiser's state
    counters: dict[str, dict[str, int]]
    tuned: dict[str, dict[str, Any]]

    def total(self, counter: str) -> int:
        return sum(counters[counter] for counters in self.counters.values())


def stored_updates(run: RunFolder) -> list[int]:
    return sorted(int(name) for name in run.children("checkpoints") if name.isascii() and name.isdigit())


def read_checkpoint(run: RunFolder, update: int) -> Checkpoint:
    folder = f"checkpoints/{update}"
    try:
        files = {}
        for name, digest in json.loads(run.read(f"{folder}/{MANIFEST}")).items():
            files[name] = run.read(f"{folder}/{name}")
            if hashlib.sha256(files[name]).hexdigest() != digest:
                raise ValueError(f"{name} does not match its hash")
        state, slots = json.loads(files["state.json"]), safetensors.numpy.load(files["optimizer.state"])
        names = list(state["counters"])
        return Checkpoint(
            {name: Weights.from_bytes(files[f"{name}.safetensors"], f"{run.place}/{folder}") for name in names},
            {name: {key.split("/")[1]: slots[key] for key in slots if key.split("/")[0] == name} for name in names},
            state["counters"],
            state["tuned"],
        )
    except (FileNotFoundError, ValueError, KeyError, AttributeError) as error:
        raise Damaged(f"Checkpoint {update} of {run.place} is damaged ({error}).") from error


def newest_checkpoint(run: RunFolder) -> Checkpoint | None:
    """The newest whole one, with a warning for each that is passed over. None if there never was one."""
    updates = stored_updates(run)
    for update in reversed(updates):
        try:
            return read_checkpoint(run, update)
        except Damaged as damage:
            _log.warning("%s Falling back to the one before.", damage)
    if updates:
        raise InputError(f"Every checkpoint of {run.place} is damaged. Restore one from a copy, or start a new run.")
    return None


def write_checkpoint(folder: Path, checkpoint: Checkpoint) -> None:
    """Appears whole or not at all. Then older checkpoints are thinned."""
    slots = {f"{name}/{slot}": flat for name, own in checkpoint.slots.items() for slot, flat in own.items()}
    files = {f"{name}.safetensors": weights.to_bytes() for name, weights in checkpoint.weights.items()}
    files["optimizer.state"] = safetensors.numpy.save(slots)
    files["state.json"] = json_bytes({"counters": checkpoint.counters, "tuned": checkpoint.tuned})
    files[MANIFEST] = json_bytes({name: hashlib.sha256(data).hexdigest() for name, data in files.items()})
    parent = folder / "checkpoints"
    final, partial = parent / str(checkpoint.total("updates")), parent / f"new{PARTIAL}"
    if final.exists():  # no update since: the same network, which a rewrite would only put at risk
        return
    shutil.rmtree(partial, ignore_errors=True)
    try:
        for name, data in files.items():
            write_whole(partial / name, data)
        partial.rename(final)
    finally:
        shutil.rmtree(partial, ignore_errors=True)
    updates = stored_updates(RunFolder(str(folder)))
    for update in set(updates) - kept_updates(updates):
        (parent / str(update)).rename(partial)
        shutil.rmtree(partial)


def kept_updates(updates: list[int]) -> set[int]:
    """The newest few, and the first two or so of each doubling, so that the run's history stays in reach."""
    first_of_span = {math.floor(2 * math.log2(update + 1)): update for update in reversed(updates)}
    return {*updates[-_NEWEST_KEPT:], *first_of_span.values()}


def set_aside_newer(folder: Path, update: int) -> None:
    """Renames the damaged checkpoints past `update`, so that they neither hide new ones nor get lost."""
    for newer in stored_updates(RunFolder(str(folder))):
        if newer > update:
            aside = folder / "checkpoints" / f"{newer}.damaged"
            shutil.rmtree(aside, ignore_errors=True)
            aside.with_suffix("").rename(aside)
