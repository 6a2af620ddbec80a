"""Settings that follow from the game and the data seen. None hangs on a budget, so a run can stop and go on."""

import dataclasses
import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

from tdleaf.config.settings import Config
from tdleaf.envs.defaults import defaults_of

_WARM_UP_UPDATES = 50
_MAX_BATCH_BOOST = 3
_MIN_BUFFERED_BATCHES = 1.25  # more would keep a large fleet's targets far longer than the window does
_YOUNG_ROUNDS = 8


@dataclass(frozen=True, kw_only=True)
class Tuned:
    """What population-based training has made of a network's settings. Nodes that are left open get a factor."""

    learning_rate: float | None = None
    td_lambda: float | None = None
    nodes: int | None = None
    depth: int | None = None
    nodes_factor: float = 1

    def settings(self) -> dict[str, Any]:
        return tunable_settings(self)

    def without(self, settings: Collection[str]) -> "Tuned":
        """What is left when the user has given these settings anew."""
        if "networks" in settings:
            return Tuned()
        untuned: dict[str, Any] = {name: None for name in ("learning_rate", "td_lambda") if name in settings}
        if "nodes" in settings or "depth" in settings:
            untuned |= {"nodes": None, "depth": None, "nodes_factor": 1}
        return dataclasses.replace(self, **untuned)


def tunable_settings(source: Config | Tuned) -> dict[str, Any]:
    """Those that are set, of the settings which population-based training changes."""
    names = ("learning_rate", "td_lambda", "nodes", "depth")
    return {name: getattr(source, name) for name in names if getattr(source, name) is not None}


def _filled(config: Config, chosen: dict[str, Any]) -> Config:
    return config.changed({name: value for name, value in chosen.items() if getattr(config, name) is None})


def _size_for(game: str, positions: float) -> tuple[str, int]:
    """A larger network learns more in the end, but plays fewer games, and learns a few games by heart."""
    sizes = defaults_of(game).sizes
    return sizes[max(start for start in sizes if positions >= start)]


def may_widen(game: str, given: Mapping[str, Any]) -> bool:
    """Not if the user has fixed the width, or chosen an architecture that a run would grow out of."""
    return given.get("hidden") is None and given.get("architecture") in (None, _size_for(game, math.inf)[0])


def grown(config: Config, positions: int) -> Config:
    """With the network that suits so many positions, if the run widens and that is larger than its own."""
    if not config.widen:
        return config
    architecture, hidden = _size_for(config.game, positions)
    order = [each for each, _ in defaults_of(config.game).sizes.values()]
    is_earlier = config.architecture in order[: order.index(architecture)]
    return config.changed(
        {"architecture": architecture if is_earlier else config.architecture, "hidden": max(hidden, config.hidden or 0)}
    )


def for_new_run(config: Config) -> Config:
    """Fills in what a run stores."""
    architecture, hidden = _size_for(config.game, 0)
    defaults = defaults_of(config.game)
    chosen = {
        "architecture": architecture,
        "hidden": hidden,
        "widen": may_widen(config.game, vars(config)),
        "buckets": defaults.buckets,
        "buffer_size": defaults.buffer_size,
        "learning_rate": defaults.learning_rate,
    }
    return _filled(config, chosen)


def scheduled(config: Config, positions: int, tuned: Tuned | None = None) -> Config:
    """Fills in the rest, for a network that has learned from `positions`."""
    defaults, tuned = defaults_of(config.game), tuned or Tuned()
    config = config.changed(tuned.settings())
    chosen: dict[str, Any] = {
        "samples_per_position": round(defaults.samples_per_position.at(positions), 2),
        "batch_size": round(defaults.batch_size.at(positions)),
        "weight_decay": defaults.weight_decay.at(positions),
    }
    if not (config.nodes or config.depth):
        if defaults.nodes:
            chosen["nodes"] = max(round(defaults.nodes.at(positions) * tuned.nodes_factor), 1)
        else:
            chosen["depth"] = 1
    return _filled(config, chosen)


def window(config: Config, positions: int) -> int:
    """The samples that all of a network's learners keep. A target is only as good as the network that played."""
    assert config.buffer_size
    return round(min(config.buffer_size / config.population, defaults_of(config.game).window.at(positions)))


def buffer_share(config: Config, positions: int, learners: int, batch_size: int) -> int:
    """One learner's part of the window. Unless `buffer_size` forbids it, that is more than a batch."""
    assert config.buffer_size
    share = max(window(config, positions) // learners, round(_MIN_BUFFERED_BATCHES * batch_size))
    return max(min(share, config.buffer_size // (learners * config.population)), 1)


def learning_rate(config: Config, positions: int, optimiser_steps: int, batch_growth: float = 1) -> float:
    """Rises while the optimiser is cold, and then falls slowly with the data.

    A batch that has grown has less noise, and bears a longer step.
    """
    assert config.learning_rate
    warm_up = min((optimiser_steps + 1) / _WARM_UP_UPDATES, 1)
    boost = min(math.sqrt(batch_growth), _MAX_BATCH_BOOST)
    return config.learning_rate * defaults_of(config.game).rate_factor.at(positions) * warm_up * boost


def averaging_step(config: Config, positions: int, batch_growth: float = 1) -> float:
    """How far the playing network moves toward the trained one in an update. `config` is scheduled.

    The average reaches back over a share of the run. That does what a falling learning rate would, at any moment.
    """
    assert config.samples_per_position and config.batch_size
    updates = positions * config.samples_per_position / (config.batch_size * batch_growth)
    return 1 / min(1 + updates * defaults_of(config.game).average_share, config.average_updates)


def is_young(averaging: float, updates_per_round: float) -> bool:
    """Whether a fleet should play with the trained network. In a round, each of its learners pushes once.

    TD learning advances a step each time that a network learns from its own games. That takes a fleet a few rounds,
    which is much of a young run even without the lag of an average, whose step is `averaging`.
    """
    return 1 / averaging < _YOUNG_ROUNDS * updates_per_round
