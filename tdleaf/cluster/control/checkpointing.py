"""Moves a run's state between the ps and its checkpoints."""

import secrets
from pathlib import Path
from typing import Any

import numpy as np

from tdleaf.agents.learner import initial_parameters, parameters_of
from tdleaf.cluster.protocol import COUNTERS, Layout
from tdleaf.cluster.ps.session import Connection, rows
from tdleaf.cluster.ps.variables import SLOTS
from tdleaf.config.settings import Config
from tdleaf.errors import InputError
from tdleaf.nn.weights import Array
from tdleaf.runs.checkpoints import Checkpoint, newest_checkpoint, set_aside_newer
from tdleaf.runs.folder import RunFolder


def layout_of(config: Config, shards: int) -> Layout:
    parameters = parameters_of(config)
    return Layout.of(config, shards, parameters.size, parameters.decayed)


def new_generation() -> int:
    return secrets.randbits(62)


def checkpoint_of(config: Config, snapshot: tuple[list[dict[str, Array]], Array], tuned: dict[str, Any]) -> Checkpoint:
    slots, table = snapshot
    names, parameters = config.network_names(), parameters_of(config)
    weights = [parameters.weights(own["average"]) for own in slots]
    by_name: list[Any] = [dict(zip(names, values, strict=True)) for values in (weights, slots, rows(table))]
    return Checkpoint(by_name[0], by_name[1], by_name[2], dict(tuned))


def stored_or_new(folder: Path, config: Config) -> Checkpoint:
    if checkpoint := newest_checkpoint(RunFolder(str(folder))):
        sizes = {name: own["parameters"].size for name, own in checkpoint.slots.items()}
        if sizes != dict.fromkeys(config.network_names(), parameters_of(config).size):
            raise InputError(
                f"The networks in {folder} do not fit its settings or game. Start a run with another name."
            )
        set_aside_newer(folder, checkpoint.total("updates"))
        return checkpoint
    firsts = [initial_parameters(config, index) for index in range(config.population)]
    slots = [{slot: first if slot in ("parameters", "average") else 0 * first for slot in SLOTS} for first in firsts]
    return checkpoint_of(config, (slots, np.zeros((config.population, len(COUNTERS)), np.int64)), {})


def slot_feeds(connection: Connection, index: int, slots: dict[str, Array]) -> dict[Any, Any]:
    return {placeholder: slots[slot] for slot, placeholder in connection.chief.slots[index].items()}


def checkpoint_feeds(connection: Connection, checkpoint: Checkpoint) -> dict[Any, Any]:
    """Episodes that were waiting in the queue went down with the ps, and are counted so."""
    feeds: dict[Any, Any] = {}
    table = []
    for index, name in enumerate(connection.plan.config.network_names()):
        feeds |= slot_feeds(connection, index, checkpoint.slots[name])
        row = dict.fromkeys(COUNTERS, 0) | checkpoint.counters[name] | {"pending": 0, "generation": new_generation()}
        row["dropped_at_restart"] += row["episodes_queued"] - row["episodes_taken"]
        row["episodes_taken"] = row["episodes_queued"]
        table.append([row[counter] for counter in COUNTERS])
    return feeds | {connection.chief.counters: np.array(table, np.int64)}
