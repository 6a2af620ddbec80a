"""The checkpoint that training begins with: of random networks, or of trained ones, widened if need be."""

import dataclasses
from pathlib import Path

import numpy as np

from tdleaf.agents.networks import initial_parameters, parameters_of
from tdleaf.config.settings import Config
from tdleaf.engine.memory import Array
from tdleaf.errors import InputError
from tdleaf.nn.parameters import Parameters
from tdleaf.nn.weights import Weights
from tdleaf.runs.checkpoints import Checkpoint, RunState, Slots, newest_checkpoint, set_aside_newer
from tdleaf.runs.counters import Counters
from tdleaf.runs.description import Description
from tdleaf.runs.folder import RunFolder


def checkpoint_of(config: Config, slots: dict[str, Slots], state: RunState) -> Checkpoint:
    parameters = parameters_of(config)
    weights = {name: parameters.weights(own["average"], state.counters[name].experience) for name, own in slots.items()}
    return Checkpoint(weights=weights, slots=slots, state=state)


def cold_slots(flat: Array) -> Slots:
    """Parameters with an optimiser that has made no step."""
    zeros = np.zeros_like(flat)
    return {"parameters": flat, "average": flat, "first_moment": zeros, "second_moment": zeros}


def random_checkpoint(config: Config) -> Checkpoint:
    names = config.network_names()
    slots = {name: cold_slots(initial_parameters(config, index)) for index, name in enumerate(names)}
    return checkpoint_of(config, slots, RunState(counters={name: Counters() for name in names}))


def layout_of_weights(weights: Weights, config: Config) -> Parameters:
    return Parameters(config.game, weights.architecture, weights.shape, parameters_of(config).is_chess)


def widened_slots(slots: Slots, weights: Weights, config: Config, network: int) -> Slots:
    """The slots of `weights`, laid out as `config` says. The network's values stay the same: new units are silent."""
    old, new = layout_of_weights(weights, config), parameters_of(config)
    if slots["parameters"].size != old.size or not new.can_hold(old):
        raise InputError("The run's networks do not fit its settings or game. Start a run with another name.")
    if (old.architecture, old.shape) == (new.architecture, new.shape):
        return slots
    silent = new.silent_units(np.random.default_rng([config.seed, network, new.size]))
    # A new parameter gets the second moment that is usual in its block, so that its first steps are of the usual size.
    moments = np.full(new.size, np.median(slots["second_moment"]), np.float32)
    new_blocks = {(block.tensor, block.sharing): view for block, view in new.split(moments).items()}
    for block, view in old.split(slots["second_moment"]).items():
        if view.size:
            new_blocks[block.tensor, block.sharing][:] = np.median(view)
    return {
        "parameters": new.carry_over(old, slots["parameters"], silent.copy()),
        "average": new.carry_over(old, slots["average"], silent),
        "first_moment": new.carry_over(old, slots["first_moment"], np.zeros(new.size, np.float32)),
        "second_moment": new.carry_over(old, slots["second_moment"], moments),
    }


def widened(checkpoint: Checkpoint, config: Config) -> Checkpoint:
    """A checkpoint at the width of `config`, which is its own or greater."""
    names = config.network_names()
    if set(names) != set(checkpoint.slots):
        raise InputError("The run's networks are not those of its settings. Start a run with another name.")
    slots = {
        name: widened_slots(checkpoint.slots[name], checkpoint.weights[name], config, index)
        for index, name in enumerate(names)
    }
    return checkpoint_of(config, slots, checkpoint.state)


def resumed_checkpoint(run: RunFolder, description: Description) -> Checkpoint:
    """The newest whole one. A setting that the user has changed since overrules what tuning had made of it."""
    checkpoint = newest_checkpoint(run) or random_checkpoint(description.config)
    updates = checkpoint.state.total.updates
    set_aside_newer(Path(run.root), updates)
    overruled = [name for name, update in description.changed_at.items() if update >= updates]
    tuned = {network: own.without(overruled) for network, own in checkpoint.state.tuned.items()}
    state = dataclasses.replace(checkpoint.state, tuned=tuned)
    return widened(dataclasses.replace(checkpoint, state=state), description.config)
