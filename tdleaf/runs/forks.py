"""`--init_from`: a new run that begins as a trained network."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from tdleaf.agents.schedule import Tuned, for_new_run
from tdleaf.config.settings import DEFAULT_GAME, Config
from tdleaf.errors import InputError
from tdleaf.matches.players import BASELINES, checked_game
from tdleaf.nn.parameters import Parameters
from tdleaf.nn.training_state import NamedSlots, cold_slots, named_slots
from tdleaf.nn.weights import Weights
from tdleaf.runs.checkpoints import Checkpoint, RunState, checkpoint_of, slots_of
from tdleaf.runs.counters import Counters
from tdleaf.runs.description import Parent, read_description
from tdleaf.runs.players import choose_network, find_player, find_run, names_a_run
from tdleaf.runs.start_positions import START_POSITIONS_FILE

# A weights file need not say what its network has learned from. The width then gives a guess.
_REFERENCE_POSITIONS, _REFERENCE_WIDTH = 32_400_000, 256
_NOT_INHERITED = ("population", "networks", "tuning", "opponents")


@dataclass(frozen=True, kw_only=True)
class Origin:
    """What a fork takes from its parent. Only a run has settings, and only its checkpoints have an optimiser."""

    parent: Parent
    game: str
    weights: Weights
    settings: dict[str, Any] = field(default_factory=dict)
    slots: NamedSlots | None = None
    optimiser_steps: int = 0
    epoch: int = 0
    start_positions: bytes = b""


def positions_of(weights: Weights) -> int:
    if weights.positions is not None:
        return weights.positions
    if weights.game != DEFAULT_GAME:
        return 0
    return round(_REFERENCE_POSITIONS * (weights.shape.hidden / _REFERENCE_WIDTH) ** 2)


def inherited_settings(config: Config) -> dict[str, Any]:
    return {name: value for name, value in dataclasses.asdict(config).items() if name not in _NOT_INHERITED}


def _from_run(player: str, runs_dir: str, game: str | None) -> Origin:
    run, selectors = find_run(player, runs_dir)
    description, choice = read_description(run), choose_network(run, selectors, otherwise="latest")
    config, checkpoint = description.config, choice.checkpoint
    tuned = checkpoint.state.tuned.get(choice.network, Tuned()) if checkpoint else Tuned()
    own = config.member(config.network_names().index(choice.network)).changed(tuned.settings())
    counters = checkpoint.state.counters[choice.network] if checkpoint else None
    positions = counters.experience if counters else positions_of(choice.weights)
    return Origin(
        parent=Parent(
            player=player,
            positions=positions,
            digest=choice.weights.digest,
            run_id=description.id,
            update=choice.update,
        ),
        game=checked_game(choice.weights, game, player),
        weights=choice.weights,
        settings=inherited_settings(own),
        slots=checkpoint.slots[choice.network] if checkpoint else None,
        optimiser_steps=counters.inherited_updates + counters.updates if counters else 0,
        epoch=description.epoch,
        start_positions=run.read(START_POSITIONS_FILE) if run.exists(START_POSITIONS_FILE) else b"",
    )


def find_origin(player: str, runs_dir: str, game: str | None) -> Origin:
    if player in BASELINES or player.startswith("uci:"):
        raise InputError(f"A run cannot begin as {player}. Give --init_from a run, a weights file or default.")
    if names_a_run(player, runs_dir):
        return _from_run(player, runs_dir, game)
    found = find_player(player, runs_dir, game)
    weights = found.network("begin as")
    return Origin(
        parent=Parent(player=player, positions=positions_of(weights), digest=weights.digest),
        game=found.game,
        weights=weights,
    )


def is_same_parent(parent: Parent | None, player: str, runs_dir: str, game: str | None) -> bool:
    """Whether `--init_from player` names what a fork began as. A parent run may have trained on since."""
    if parent and player == parent.player == "default":  # an upgrade may have brought another bundled network
        return True
    try:
        named = find_origin(player, runs_dir, game).parent
    except InputError:  # the parent has been deleted
        return parent is not None and player == parent.player
    if not parent:
        return False
    if parent.run_id and parent.run_id == named.run_id and player.partition("@")[2] == parent.player.partition("@")[2]:
        return True
    return named.digest == parent.digest if parent.digest else not parent.run_id and player == parent.player


def fork_config(origin: Origin, given: Mapping[str, Any]) -> Config:
    """The parent's settings, and over them those that the user has `given`."""
    player, shape = origin.parent.player, origin.weights.shape
    shaped: dict[str, Any] = {
        "game": origin.game,
        "architecture": origin.weights.architecture.name,
        "imported_from": origin.weights.imported_from,
        **shape.settings(),
    }

    config = for_new_run(Config(**origin.settings | shaped).changed(given))
    if (config.hidden or 0) < shape.hidden:
        raise InputError(
            f"{player} has {shape.hidden} hidden units, and a fork cannot be narrower. "
            f"Give --hidden {shape.hidden} or more, or leave it out."
        )
    may_gain = {"architecture": ("two-view-screlu", "attack-states"), "patterns": (False, True)}
    for name, value in (shaped | {"factoriser": origin.settings.get("factoriser", config.factoriser)}).items():
        change = value, getattr(config, name)
        if name != "hidden" and change[0] != change[1] and change != may_gain.get(name):
            raise InputError(
                f"{player} has {name} = {value!r}, which a fork cannot change to {change[1]!r}. Leave {name} out, "
                "or make a network of that shape with `tdleaf distil`."
            )
    return config


def fork_checkpoint(origin: Origin, config: Config) -> Checkpoint:
    """Each of the run's networks has the parent's values, and its place in the schedules."""
    slots, steps, weights = origin.slots, origin.optimiser_steps, origin.weights
    if slots is None or origin.settings["optimizer"] != config.optimizer:
        own = Parameters(config.game, weights.architecture, weights.shape, config.factoriser)
        slots = named_slots(own, cold_slots(own.fitted_to(weights.tensors)))
        steps = 0
    names = config.network_names()
    state = RunState(
        counters=dict.fromkeys(names, Counters(inherited_positions=origin.parent.positions, inherited_updates=steps))
    )
    parent = Checkpoint(weights=dict.fromkeys(names, weights), slots=dict.fromkeys(names, slots), state=state)
    return checkpoint_of(config, slots_of(parent, config), state)
