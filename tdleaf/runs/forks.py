"""`--init_from`: a new run that begins as a trained network."""

import dataclasses
import logging
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from tdleaf.agents.networks import parameters_of
from tdleaf.agents.schedule import Tuned, for_new_run, grown, may_widen
from tdleaf.config.settings import Config
from tdleaf.envs.defaults import defaults_of
from tdleaf.errors import InputError
from tdleaf.matches.players import checked_game
from tdleaf.nn.weights import Weights
from tdleaf.runs.checkpoints import Checkpoint, RunState, Slots
from tdleaf.runs.counters import Counters
from tdleaf.runs.description import Parent, read_description
from tdleaf.runs.first_checkpoint import checkpoint_of, cold_slots, layout_of_weights, widened_slots
from tdleaf.runs.players import choose_network, find_player, find_run, names_a_run
from tdleaf.runs.start_positions import START_POSITIONS_FILE

_log = logging.getLogger(__name__)
# The first weights files do not say what they have learned from. Their width was chosen to suit it, by this law.
_REFERENCE_POSITIONS, _REFERENCE_WIDTH = 32_400_000, 256
_NOT_INHERITED = ("population", "networks", "tuning")


@dataclass(frozen=True, kw_only=True)
class Origin:
    """What a fork takes from its parent. Only a run has settings, and only its checkpoints have an optimiser."""

    parent: Parent
    game: str
    weights: Weights
    settings: dict[str, Any] = field(default_factory=dict)
    slots: Slots | None = None
    optimiser_steps: int = 0
    epoch: int = 0
    start_positions: bytes = b""


def _positions_of(weights: Weights) -> int:
    if weights.positions is not None:
        return weights.positions
    if not defaults_of(weights.game).is_compiled:
        return 0
    return round(_REFERENCE_POSITIONS * (weights.shape.hidden / _REFERENCE_WIDTH) ** 2)


def _from_run(player: str, runs_dir: str, game: str | None) -> Origin:
    run, selectors = find_run(player, runs_dir)
    description, choice = read_description(run), choose_network(run, selectors, otherwise="latest")
    _log.info("Beginning as %s: %s.", player, choice.description)
    config, checkpoint = description.config, choice.checkpoint
    tuned = checkpoint.state.tuned.get(choice.network, Tuned()) if checkpoint else Tuned()
    own = config.member(config.network_names().index(choice.network)).changed(tuned.settings())
    settings = {name: value for name, value in dataclasses.asdict(own).items() if name not in _NOT_INHERITED}
    settings["widen"] = description.settings.get("widen", True)  # run format 1 did not say who chose the width
    if settings["opponents"] == "peers":
        del settings["opponents"]
    counters = checkpoint.state.counters[choice.network] if checkpoint else None
    positions = counters.experience if counters else _positions_of(choice.weights)
    return Origin(
        parent=Parent(player=player, positions=positions, run_id=description.id, update=choice.update),
        game=checked_game(choice.weights, game, player),
        weights=choice.weights,
        settings=settings,
        slots=checkpoint.slots[choice.network] if checkpoint else None,
        optimiser_steps=counters.inherited_updates + counters.updates if counters else 0,
        epoch=description.epoch,
        start_positions=run.read(START_POSITIONS_FILE) if run.exists(START_POSITIONS_FILE) else b"",
    )


def find_origin(player: str, runs_dir: str, game: str | None) -> Origin:
    if player in ("material", "random") or player.startswith("uci:"):
        raise InputError(f"A run cannot begin as {player}. Give --init_from a run, a weights file or default.")
    if names_a_run(player, runs_dir):
        return _from_run(player, runs_dir, game)
    found = find_player(player, runs_dir, game)
    weights = found.network("begin as")
    return Origin(parent=Parent(player=player, positions=_positions_of(weights)), game=found.game, weights=weights)


def fork_config(origin: Origin, given: Mapping[str, Any]) -> Config:
    """The parent's settings, and over them those that the user has `given`."""
    player, shape = origin.parent.player, origin.weights.shape
    shaped: dict[str, Any] = {
        "game": origin.game,
        "architecture": origin.weights.architecture.name,
        "hidden": shape.hidden,
        "widen": may_widen(origin.game, given) and origin.settings.get("widen", True),
        "buckets": shape.buckets,
        "patterns": bool(shape.patterns) or not defaults_of(origin.game).is_compiled,
    }
    config = grown(for_new_run(Config(**origin.settings | shaped).changed(given)), origin.parent.positions)
    if (config.hidden or 0) < shape.hidden:
        raise InputError(
            f"{player} has {shape.hidden} hidden units, and a fork cannot be narrower. "
            f"Give --hidden {shape.hidden} or more, or leave it out."
        )
    if not parameters_of(config).can_hold(layout_of_weights(origin.weights, config)):
        differing = [
            name for name in ("buckets", "architecture", "patterns") if given.get(name, shaped[name]) != shaped[name]
        ]
        name = differing[0] if differing else "game"
        raise InputError(
            f"{player} has {name} = {shaped[name]!r}, and does not fit into a network with "
            f"{getattr(config, name)!r}. Leave {name} out."
        )
    return config


def fork_checkpoint(origin: Origin, config: Config) -> Checkpoint:
    """Each of the run's networks has the parent's values, and its place in the schedules."""
    slots, steps = origin.slots, origin.optimiser_steps
    if slots is None:
        slots = cold_slots(layout_of_weights(origin.weights, config).fitted_to(origin.weights))
    elif origin.settings["optimizer"] != config.optimizer:
        slots = cold_slots(slots["average"])
        steps = 0
    names = config.network_names()
    counters = Counters(inherited_positions=origin.parent.positions, inherited_updates=steps)
    return checkpoint_of(
        config,
        {name: widened_slots(slots, origin.weights, config, index) for index, name in enumerate(names)},
        RunState(counters=dict.fromkeys(names, counters)),
    )
