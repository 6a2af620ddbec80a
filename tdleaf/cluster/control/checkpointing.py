"""Moves networks between the ps and checkpoints, and for population-based training from one network to another."""

import dataclasses
import logging
import secrets
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from tdleaf.agents import schedule
from tdleaf.cluster.control.run_log import RunLog
from tdleaf.cluster.protocol import ChiefState
from tdleaf.cluster.ps.connection import Connection, Feeds, rows
from tdleaf.config.settings import Config
from tdleaf.engine.memory import Array
from tdleaf.nn.training_state import SLOTS, Slots
from tdleaf.ratings.population import model_for, perturbed
from tdleaf.ratings.ratings import Ratings
from tdleaf.runs.checkpoints import Checkpoint, JobProgress, RunState, checkpoint_of, slots_of, write_checkpoint
from tdleaf.runs.counters import Counters
from tdleaf.runs.description import Description, write_description
from tdleaf.runs.metrics import CopyRecord
from tdleaf.system.files import unused_path
from tdleaf.system.processes import state_folder

_TRANSFER_SECONDS = 60
_log = logging.getLogger(__name__)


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


def copy_one_network(
    connection: Connection,
    ratings: Ratings,
    counters: Mapping[str, Counters],
    tuned: dict[str, schedule.Tuned],
    log: RunLog,
) -> None:
    """Overwrites one clearly weaker network, if there is one, and puts its new settings in `tuned`."""
    config, names = connection.plan.run.config, list(counters)
    copies = {name: own.copies for name, own in counters.items()}
    models = ((name, model_for(name, ratings, copies)) for name in names)
    network, model = next(((name, model) for name, model in models if model), ("", None))
    if not model:
        return
    index, model_index = names.index(network), names.index(model)
    generator = np.random.default_rng([config.seed, index, counters[network].updates])
    trial = perturbed(config.member(model_index), tuned.get(model, schedule.Tuned()), generator)
    slots, generation = read_slots(connection)[0][model_index], {connection.chief.generation: new_generation()}
    overwrite = connection.chief.overwrite[index]
    connection.run_on_all(overwrite, lambda task: slot_feeds(connection, index, slots, task) | generation)
    tuned[network] = trial

    now = schedule.scheduled(config.member(index), counters[network].experience, trial)
    record = CopyRecord(
        network=network,
        model=model,
        update=counters[network].updates,
        model_update=counters[model].updates,
        settings=schedule.tunable_settings(now),
    )
    log.record("copy", record)
    changes = ", ".join(f"{name} {value:.3g}" for name, value in record.settings.items())
    _log.info("%s copies %s, and tries %s.", network, model, changes)
