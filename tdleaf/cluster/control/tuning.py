"""Population-based training on the ps: a weak network is overwritten with a strong one."""

import logging
from collections.abc import Mapping

import numpy as np

from tdleaf.agents import schedule
from tdleaf.cluster.control.checkpointing import new_generation, read_slots, slot_feeds
from tdleaf.cluster.control.run_log import RunLog
from tdleaf.cluster.ps.connection import Connection
from tdleaf.ratings.population import model_for, perturbed
from tdleaf.ratings.ratings import Ratings
from tdleaf.runs.counters import Counters
from tdleaf.runs.metrics import CopyRecord

_log = logging.getLogger(__name__)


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
    trial = perturbed(
        config.member(model_index), counters[model].experience, tuned.get(model, schedule.Tuned()), generator
    )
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
