"""Population-based training: which network should copy which, and the settings that it then tries."""

from collections.abc import Mapping

import numpy as np

from tdleaf.agents.schedule import Tuned, scheduled
from tdleaf.config.settings import Config
from tdleaf.ratings.health import symptoms
from tdleaf.ratings.ratings import Ratings

_MIN_GAP_ELO = 40
_RATE_FACTOR, _HORIZON_FACTOR, _NODES_FACTOR = 1.5, 1.3, 1.3
_MAX_HORIZON = 50


def model_for(network: str, ratings: Ratings, copies: Mapping[str, int]) -> str | None:
    """The network to copy, if this one is clearly weaker and in the lower half.

    `copies` counts the times that each has been overwritten: a rating from before the last time is void.
    """
    newest = ratings.newest().items()
    current = {each: name for each, name in newest if ratings.snapshots[name].copies == copies[each]}
    # A wild learning rate can lead at first, on its linear weights, while it kills the hidden units.
    healthy = [name for name in current.values() if not symptoms(ratings.snapshots[name])]
    if network not in current or not healthy:
        return None
    own, strongest = current[network], ratings.strongest(healthy)
    ahead = sum(ratings.scale.lead(name, own).elo > 0 for name in current.values())
    gap = ratings.scale.lead(strongest, own)
    if 2 * ahead >= len(current) and gap.elo_low > 0 and gap.elo > _MIN_GAP_ELO:
        return ratings.snapshots[strongest].network
    return None


def perturbed(config: Config, positions: int, tuned: Tuned, generator: np.random.Generator) -> Tuned:
    """A model's learning rate, λ and nodes, each moved a step up or down. Only λ leaves its schedule."""
    rate, horizon, nodes = np.array([_RATE_FACTOR, _HORIZON_FACTOR, _NODES_FACTOR]) ** generator.choice([-1, 1], 3)
    config = config.changed(tuned.settings())
    now = scheduled(config, positions)
    return Tuned(
        learning_rate=float(np.clip(now.learning_rate * rate, 1e-12, 100)),
        td_lambda=round(max(1 - max(1 - now.td_lambda, 1 / _MAX_HORIZON) / float(horizon), 0), 4),
        nodes=config.nodes and int(np.clip(round(config.nodes * nodes), 1, 10**8)),
        depth=config.depth,
        nodes_factor=1 if config.nodes or config.depth else float(tuned.nodes_factor * nodes),
    )
