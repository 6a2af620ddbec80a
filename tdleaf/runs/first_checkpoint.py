"""The checkpoint that training begins with: of random networks, or of trained ones, widened if need be."""

import dataclasses
from pathlib import Path

from tdleaf.agents.networks import initial_parameters, parameters_of
from tdleaf.config.settings import Config
from tdleaf.errors import InputError
from tdleaf.nn.training_state import Slots, cold_slots, flat_slots, named_slots
from tdleaf.runs.checkpoints import Checkpoint, RunState, newest_checkpoint, set_aside_newer
from tdleaf.runs.counters import Counters
from tdleaf.runs.description import Description
from tdleaf.runs.folder import RunFolder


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
