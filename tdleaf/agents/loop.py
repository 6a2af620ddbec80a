"""The one loop of training. Workers, GPU workers and trainers differ only in the three objects that it gets."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Protocol

from tdleaf.agents.episode import Episode
from tdleaf.agents.schedule import Stage
from tdleaf.config.settings import Config
from tdleaf.engine.memory import Array
from tdleaf.nn.parameters import Parameters
from tdleaf.nn.weights import Weights


@dataclass(frozen=True)
class Trained:
    """The trained parameters of a network, as one flat vector and its layout."""

    flat: Array
    parameters: Parameters


@dataclass(frozen=True, kw_only=True)
class Tally:
    """Counts of games that were played on a card, and never left it."""

    episodes: int = 0
    positions: int = 0
    td_error_ppm: int = 0


@dataclass(frozen=True, kw_only=True)
class Update:
    """What one round has to tell the global network.

    `vector` is a gradient, or the sum of several local steps. It is None if no step was due.
    `rates` are the learning rate, the weight decay and the step of the EMA.
    """

    episodes: Sequence[Episode]
    tally: Tally = field(default_factory=Tally)
    vector: Array | None = None
    is_sum_of_steps: bool = False
    rates: tuple[float, float, float] = (0, 0, 0)
    samples: int = 0
    summed_loss: float = 0
    seconds: float = 0
    buffer_fill: float = 1


class Games(Protocol):
    def play(self, weights: Weights, config: Config, positions: int) -> list[Episode]:
        """Finished games with about so many positions. There may be fewer if games are slow."""


class Learner(Protocol):
    def follow(self, stage: Stage) -> int:
        """Adopts the stage's settings, and returns how many more positions the next push needs."""

    def add(self, episodes: Sequence[Episode]) -> None: ...

    @property
    def is_due(self) -> bool: ...

    def start_from(self, trained: Trained) -> None: ...

    def step(self) -> None: ...

    def update(self) -> Update:
        """All that has been added and learned since the last call."""


class GlobalNetwork(Protocol):
    """`weights` are the ones to play with."""

    weights: Weights

    def stage(self) -> Stage: ...

    def pull(self) -> Trained: ...

    def exchange(self, update: Update) -> None:
        """Sends the update, and refreshes `weights` if they have become old."""


def learn_one_round(games: Games, learner: Learner, network: GlobalNetwork) -> None:
    stage = network.stage()
    positions = learner.follow(stage)
    learner.add(games.play(network.weights, stage.config, positions))
    if learner.is_due:
        learner.start_from(network.pull())  # only now, because a stale gradient does harm and a stale game does not
    while learner.is_due:
        learner.step()
    network.exchange(learner.update())
