"""All that training keeps of a network: its parameters, their EMA, and Adam's two moments.

On the ps, each of these is a flat vector. Elsewhere each is a set of named blocks, in the units of the weights. Those
keep their meaning when the order of the blocks or their learning rates change.
"""

import numpy as np

from tdleaf.engine.memory import Array
from tdleaf.errors import InputError
from tdleaf.nn.parameters import Parameters

# A slot's flat numbers, times a block's rate factor to this power, are in the units of the weights.
POWERS = {"parameters": 1, "average": 1, "first_moment": -1, "second_moment": -2}
SLOTS = tuple(POWERS)
Slots = dict[str, Array]  # flat vectors, by slot
NamedSlots = dict[str, dict[str, Array]]  # by slot, and then by the block's name


def cold_slots(flat: Array) -> Slots:
    """Parameters with an optimiser that has made no step."""
    zeros = np.zeros_like(flat)
    return {"parameters": flat, "average": flat, "first_moment": zeros, "second_moment": zeros}


def named_slots(parameters: Parameters, slots: Slots) -> NamedSlots:
    return {
        slot: {block.name: view * block.rate_factor**power for block, view in parameters.split(slots[slot]).items()}
        for slot, power in POWERS.items()
    }


def _with_zero_output(parameters: Parameters, generator: np.random.Generator) -> Array:
    flat = parameters.initial(generator)
    for block, view in parameters.split(flat).items():
        if block.outputs:
            view[:] = 0
    return flat


def flat_slots(parameters: Parameters, named: NamedSlots, hidden: int, seed: list[int]) -> Slots:
    """The stored slots of a network with `hidden` units, laid out for `parameters`, which may be a larger network's.

    The network's values stay the same, because new units start with output weights of zero. A new parameter gets its
    block's median second moment, so that its first steps are of the usual size.
    """
    fresh = _with_zero_output(parameters, np.random.default_rng(seed))
    slots = {slot: flat.copy() for slot, flat in cold_slots(fresh).items()}
    slots["second_moment"][:] = np.median(np.concatenate([each.ravel() for each in named["second_moment"].values()]))
    for slot, power in POWERS.items():
        places = {block.name: (block, view) for block, view in parameters.split(slots[slot]).items()}
        for name, stored in named[slot].items():
            if not stored.size:
                continue
            try:
                block, place = places[name]
                values = stored / block.rate_factor**power
                if place.shape != stored.shape:  # the last axis has the units of one view, or of both
                    if slot == "second_moment":
                        place[:] = np.median(values)
                    place = place.reshape(*stored.shape[:2], -1, parameters.shape.hidden)[..., :hidden]
                place[:] = values.reshape(place.shape)
            except (KeyError, ValueError) as error:
                raise InputError(f"The stored network's {name} does not fit the run's settings or game.") from error
    return slots
