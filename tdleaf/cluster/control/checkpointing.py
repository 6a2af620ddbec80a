"""Moves a run's state between the ps and its checkpoints."""

import dataclasses
import secrets
from pathlib import Path

import numpy as np

from tdleaf.cluster.protocol import ChiefState
from tdleaf.cluster.ps.connection import Connection, Feeds, rows
from tdleaf.config.settings import Config
from tdleaf.engine.memory import Array
from tdleaf.nn.training_state import SLOTS, Slots
from tdleaf.runs.checkpoints import Checkpoint, JobProgress, RunState, write_checkpoint
from tdleaf.runs.counters import Counters
from tdleaf.runs.description import Description, write_description
from tdleaf.runs.first_checkpoint import checkpoint_of, slots_of
from tdleaf.system.files import unused_path
from tdleaf.system.processes import state_folder

_TRANSFER_SECONDS = 60


def new_generation() -> int:
    return secrets.randbits(62)


def named_counters(config: Config, table: Array) -> dict[str, Counters]:
    return dict(zip(config.network_names(), rows(table), strict=True))


def read_slots(connection: Connection) -> tuple[list[Slots], Array]:
    """Each network's whole vectors, and the first task's counters."""
    shards, tables = zip(*connection.run_on_all(connection.chief.read_all, seconds=_TRANSFER_SECONDS), strict=True)
    by_network = zip(*shards, strict=True)
    return [{slot: np.concatenate([part[slot] for part in parts]) for slot in SLOTS} for parts in by_network], tables[0]


def checkpoint_from_ps(connection: Connection, chief: ChiefState, job: JobProgress) -> Checkpoint:
    config, (slots, table) = connection.plan.run.config, read_slots(connection)
    state = RunState(
        counters=named_counters(config, table), tuned=dict(chief.tuned), job=job, volunteers=chief.volunteers
    )
    return checkpoint_of(config, dict(zip(config.network_names(), slots, strict=True)), state)


def slot_feeds(connection: Connection, index: int, slots: Slots, task: int) -> Feeds:
    shard = connection.plan.layout.slices[task]
    return {placeholder: slots[slot][shard] for slot, placeholder in connection.chief.slots[index].items()}


def restore_feeds(connection: Connection, networks: list[Slots], counters: list[Counters]) -> list[Feeds]:
    """For each task."""
    layout, ops, by_task = connection.plan.layout, connection.chief, []
    for task, shard in enumerate(layout.slices):
        decayed = np.clip(layout.decayed, shard.start, shard.stop) - shard.start
        feeds = {ops.counters: [own.row() for own in counters], ops.decayed: decayed}
        for index, slots in enumerate(networks):
            feeds |= slot_feeds(connection, index, slots, task)
        by_task.append(feeds)
    return by_task


def checkpoint_feeds(connection: Connection, checkpoint: Checkpoint) -> list[Feeds]:
    """Episodes that were waiting in the queue went down with the ps, and are counted so."""
    networks, table = slots_of(checkpoint, connection.plan.run.config), []
    for name in networks:
        counters = dataclasses.replace(
            checkpoint.state.counters[name], pending=0, last_gradients=0, generation=new_generation()
        )
        counters.dropped_at_restart += counters.episodes_queued - counters.episodes_taken
        counters.episodes_taken = counters.episodes_queued
        table.append(counters)
    return restore_feeds(connection, list(networks.values()), table)


def rescue(name: str, description: Description, checkpoint: Checkpoint) -> Path:
    """Writes a run of this one checkpoint outside its own folder, which is full or gone."""
    folder = unused_path(state_folder() / "rescued" / name, "")
    write_checkpoint(folder, checkpoint)
    write_description(folder, description)
    return folder
