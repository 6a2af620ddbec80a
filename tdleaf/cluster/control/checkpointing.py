"""Moves networks between the ps and checkpoints."""

import contextlib
import dataclasses
import os
import secrets

import numpy as np

from tdleaf.cluster.control.run_log import RunLog
from tdleaf.cluster.protocol import ChiefState, Layout, Plan, encode
from tdleaf.cluster.ps.connection import WHOLE_STATE_SECONDS, Connection, Feeds, rows
from tdleaf.cluster.start import Start
from tdleaf.engine.memory import Array
from tdleaf.nn.training_state import SLOTS, Slots
from tdleaf.runs.checkpoints import (
    Checkpoint,
    JobProgress,
    RunState,
    checkpoint_of,
    resumed_checkpoint,
    slots_of,
    write_checkpoint,
)
from tdleaf.runs.counters import Counters
from tdleaf.runs.description import read_description, write_description
from tdleaf.runs.folder import DESCRIPTION_FILE
from tdleaf.system.files import unused_path
from tdleaf.system.processes import state_folder


def new_generation() -> int:
    return secrets.randbits(62)


def named_counters(connection: Connection, table: Array) -> dict[str, Counters]:
    return dict(zip(connection.plan.run.config.network_names(), rows(table), strict=True))


def read_slots(connection: Connection) -> tuple[list[Slots], Array]:
    """Each network's whole vectors, and the first task's counters."""
    shards, tables = zip(*connection.run_on_all(connection.chief.read_all, seconds=WHOLE_STATE_SECONDS), strict=True)
    by_network = zip(*shards, strict=True)
    return [{slot: np.concatenate([part[slot] for part in parts]) for slot in SLOTS} for parts in by_network], tables[0]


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


def _checkpoint_feeds(connection: Connection, checkpoint: Checkpoint) -> list[Feeds]:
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


class Saver:
    """`saved` is the newest checkpoint. It stays in memory, so that a full disk does not add to a dead ps's loss."""

    def __init__(self, start: Start, log: RunLog) -> None:
        self._start, self._held, self._log = start, start.held, log
        self._description = read_description(start.held.run)
        self.saved = resumed_checkpoint(start.held.run, self._description)

    @property
    def plan(self) -> Plan:
        run = self._start.run
        return Plan(run=run, layout=Layout.of(run), epoch=self._description.epoch, verbose=self._start.launch.verbose)

    def begin_epoch(self, connection: Connection) -> list[Feeds]:
        """Returns what fills each ps task. Only the first task is ever asked for the start positions."""
        self._description = dataclasses.replace(self._description, epoch=self._description.epoch + 1)
        with self._log.writing(DESCRIPTION_FILE):
            write_description(self._held.path, self._description)
        ops, plan, by_task = connection.chief, encode(self.plan), _checkpoint_feeds(connection, self.saved)
        for task, feeds in enumerate(by_task):
            feeds |= {ops.plan: plan, ops.start_positions: b"" if task else self._start.start_positions}
        return by_task

    def _read(self, connection: Connection, chief: ChiefState) -> None:
        slots, table = read_slots(connection)
        counters = named_counters(connection, table)
        job = JobProgress(
            name=self._start.launch.job, seconds=chief.elapsed_seconds, first_position=chief.first_position
        )
        state = RunState(counters=counters, tuned=dict(chief.tuned), job=job, volunteers=chief.volunteers)
        self.saved = checkpoint_of(connection.plan.run.config, dict(zip(counters, slots, strict=True)), state)

    def _write(self) -> bool:
        self._log.plot_weights(self.saved)
        with self._log.writing("a checkpoint"):
            write_checkpoint(self._held.path, self.saved)
            return True
        return False

    def save(self, connection: Connection, chief: ChiefState) -> None:
        self._read(connection, chief)
        self._write()

    def save_or_rescue(self, connection: Connection, chief: ChiefState, failure: str) -> str:
        """If the run's folder is full or gone, the checkpoint becomes a run elsewhere.

        Returns the launch's `failure`, with word of where the checkpoint is if that is not the usual place.
        """
        held = self._held
        self._read(connection, chief)
        if held.run.exists(DESCRIPTION_FILE) and self._write():
            moved = "" if held.is_in_place() else f" Its last checkpoint is in {os.path.realpath(held.path)}."
            return failure + moved
        failure = failure or f"The last checkpoint could not be written to {held.place}. Free some space."
        with contextlib.suppress(OSError):
            folder = unused_path(state_folder() / "rescued" / self._start.run.name, "")
            write_checkpoint(folder, self.saved)
            write_description(folder, self._description)
            failure += f" The run's last state is saved as {folder}."
        return failure
