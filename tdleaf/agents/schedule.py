"""Settings that follow from the game and the data seen. A launch's limit affects only a new network's size."""

import dataclasses
import math
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, cast

from tdleaf.config.settings import Config
from tdleaf.envs.defaults import defaults_of

LAG_SHARE = 1 / 32  # of the run so far: the most by which a learner or a volunteer may be out of step with the ps
_WARM_UP_STEPS = 50
_MAX_BATCH_BOOST, _MAX_DECAY_BOOST = 6, 2
_MIN_BUFFERED_BATCHES = 1.25  # more would keep a large fleet's targets far longer than the window does


class Scheduled(Config):
    """A run's `Config` in which none of these is open. Only the type checker uses this class.

    `for_new_run` has filled in the first three, and `scheduled` the others.
    """

    hidden: int
    buffer_size: int
    learning_rate: float
    td_lambda: float
    samples_per_position: float
    batch_size: int
    weight_decay: float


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


def for_new_run(config: Config, planned_positions: float = 0) -> Config:
    """Fills in what a run stores.

    A larger network learns more in the end, but plays fewer games, and learns a few games by heart. So the network's
    size goes by the positions that the first launch plans to play. Only a fork can change that size later.
    """
    sizes = defaults_of(config).sizes
    architecture, hidden = sizes[max(start for start in sizes if planned_positions >= start)]
    if config.king_buckets or config.king_layout or not config.mirror:
        architecture = "nnue"
    config = _filled(config, {"architecture": architecture, "hidden": hidden})
    defaults, has_king_buckets = defaults_of(config), config.architecture == "nnue" and not config.king_layout
    chosen = {
        "king_buckets": defaults.king_buckets if has_king_buckets and config.mirror else None,
        "buckets": defaults.buckets if config.mirror else 1,  # as bullet's first example has it
        "buffer_size": defaults.buffer_size,
        "learning_rate": defaults.learning_rate,
    }
    return _filled(config, chosen)


def scheduled(config: Config, positions: int, tuned: Tuned | None = None) -> Scheduled:
    """Fills in the rest, for a network that has learned from `positions`."""
    defaults, tuned = defaults_of(config), tuned or Tuned()
    config = config.changed(tuned.settings())
    chosen: dict[str, Any] = {
        "td_lambda": round(defaults.td_lambda.at(positions), 3),
        "samples_per_position": round(defaults.samples_per_position.at(positions), 2),
        "batch_size": round(defaults.batch_size.at(positions)),
        "weight_decay": defaults.weight_decay.at(positions),
        "local_steps": defaults.local_steps and round(defaults.local_steps.at(positions)),
    }
    if not (config.nodes or config.depth):
        if defaults.nodes:
            chosen["nodes"] = max(round(defaults.nodes.at(positions) * tuned.nodes_factor), 1)
        else:
            chosen["depth"] = 1
    return cast(Scheduled, _filled(config, chosen))


@dataclass(frozen=True, kw_only=True)
class Stage:
    """How far a network's training has come, and the rates that suit that."""

    config: Scheduled
    positions: int = 0  # that the network has learned from
    optimiser_steps: int = 0
    share: float = 1  # of the run's games that this learner gets
    replay_share: float = 1  # of the usual replay ratio; a trainer that is behind lowers it
    gradients_per_update: int = 1
    copies: int = 0  # how often population-based training has overwritten the network
    set_aside: Collection[str] = ()  # the volunteers whose samples must go

    @property
    def replay_ratio(self) -> float:
        return self.replay_share * self.config.samples_per_position

    @property
    def steps_per_push(self) -> int:
        return self.config.local_steps or 1

    @property
    def buffer_size(self) -> int:
        """One learner's share of the replay window. Old samples go, because a weaker network made their targets."""
        config = self.config
        window = round(defaults_of(config).window.at(self.positions))
        wanted = max(window * self.share, _MIN_BUFFERED_BATCHES * config.batch_size)
        return max(round(min(wanted, config.buffer_size * self.share / config.population)), 1)

    @property
    def learning_rate(self) -> float:
        """The rate warms up, and then falls slowly with the data. A mean of several gradients bears a longer step."""
        config = self.config
        if not config.rate_schedule:
            return config.learning_rate
        warm_up = min((self.optimiser_steps + 1) / _WARM_UP_STEPS, 1)
        for_age = defaults_of(config).rate_factor.at(self.positions)
        return config.learning_rate * for_age * warm_up * self._boost

    @property
    def _boost(self) -> float:
        """A local step follows a single batch, however many learners' steps the ps then averages."""
        is_boosted = self.config.rate_schedule and not self.config.pushes_steps
        return min(math.sqrt(self.gradients_per_update), _MAX_BATCH_BOOST) if is_boosted else 1

    @property
    def weight_decay(self) -> float:
        """Adam follows a mean of several gradients faster, so the decay must keep up.

        The decay is there to remove noise. A very large update has little noise, and needs its weights to grow.
        """
        return self.config.weight_decay * min(self._boost, _MAX_DECAY_BOOST)

    @property
    def ema_step(self) -> float:
        """How far the EMA moves toward the trained network in an update.

        The EMA reaches back over a fixed share of the run. It does what a falling learning rate would, at any moment.
        """
        config = self.config
        samples_per_update = config.batch_size * self.steps_per_push * self.gradients_per_update
        updates = self.positions * self.replay_ratio / samples_per_update
        return 1 / min(1 + updates * defaults_of(config).average_share, config.average_updates)
