"""Moves a run's state between the ps and its checkpoints."""

import dataclasses
import secrets
from pathlib import Path
from typing import Any

import numpy as np

from tdleaf.cluster.protocol import ChiefState
from tdleaf.cluster.ps.connection import Connection, rows
from tdleaf.config.settings import Config
from tdleaf.engine.memory import Array
from tdleaf.nn.training_state import Slots
from tdleaf.runs.checkpoints import Checkpoint, JobProgress, RunState, write_checkpoint
from tdleaf.runs.counters import Counters
from tdleaf.runs.description import Description, write_description
from tdleaf.runs.first_checkpoint import checkpoint_of, slots_of
from tdleaf.system.files import unused_path
from tdleaf.system.processes import state_folder


def new_generation() -> int:
    return secrets.randbits(62)


def named_counters(config: Config, table: Array) -> dict[str, Counters]:
    return dict(zip(config.network_names(), rows(table), strict=True))


def checkpoint_from_ps(
    config: Config, fetched: tuple[list[Slots], Array], chief: ChiefState, job: JobProgress
) -> Checkpoint:
    """`fetched` is what `ChiefOps.read_all` gives."""
    slots, table = fetched
    state = RunState(
        counters=named_counters(config, table), tuned=dict(chief.tuned), job=job, volunteers=chief.volunteers
    )
    return checkpoint_of(config, dict(zip(config.network_names(), slots, strict=True)), state)


def slot_feeds(connection: Connection, index: int, slots: Slots) -> dict[Any, Any]:
    return {placeholder: slots[slot] for slot, placeholder in connection.chief.slots[index].items()}


def checkpoint_feeds(connection: Connection, checkpoint: Checkpoint) -> dict[Any, Any]:
    """Episodes that were waiting in the queue went down with the ps, and are counted so."""
    feeds: dict[Any, Any] = {}
    table = []
    for index, (name, slots) in enumerate(slots_of(checkpoint, connection.plan.run.config).items()):
        feeds |= slot_feeds(connection, index, slots)
        counters = dataclasses.replace(
            checkpoint.state.counters[name], pending=0, pending_gradients=0, generation=new_generation()
        )
        counters.dropped_at_restart += counters.episodes_queued - counters.episodes_taken
        counters.episodes_taken = counters.episodes_queued
        table.append(counters.row())
    return feeds | {connection.chief.counters: np.array(table, np.int64)}


def rescue(name: str, description: Description, checkpoint: Checkpoint) -> Path:
    """Writes a run of this one checkpoint outside its own folder, which is full or gone."""
    folder = unused_path(state_folder() / "rescued" / name, "")
    write_checkpoint(folder, checkpoint)
    write_description(folder, description)
    return folder
