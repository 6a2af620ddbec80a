"""Population-based tuning: which network should copy which, and the settings that it then tries."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from tdleaf.agents.schedule import with_search
from tdleaf.config.settings import Config
from tdleaf.evaluation.health import symptoms
from tdleaf.evaluation.ratings import Ratings

_MIN_GAP_ELO = 40
_RATE_FACTOR, _NODES_FACTOR, _LAMBDA_FACTOR = 1.5, 1.3, 1.3


def model_for(network: str, ratings: Ratings, copies: Mapping[str, int]) -> str | None:
    """The network to copy, if this one is clearly weaker and in the lower half.

    `copies` counts the times that each has been overwritten: a rating from before the last time is void.
    """
    newest = ratings.newest().items()
    current = {each: name for each, name in newest if ratings.snapshots[name]["copies"] == copies[each]}
    # A wild learning rate can lead at first, on its linear weights, while it kills the hidden units.
    healthy = [name for name in current.values() if not symptoms(ratings.snapshots[name])]
    if network not in current or not healthy:
        return None
    own, ladder = current[network], ratings.ladder
    strongest = ratings.strongest(healthy)
    ahead = sum(ladder.lead(name, own)[0] > 0 for name in current.values())
    if 2 * ahead >= len(current) and ladder.is_clearly_weaker(own, strongest):
        if ladder.lead(strongest, own)[0] > _MIN_GAP_ELO:
            return ratings.snapshots[strongest]["network"]
    return None


def perturbed(config: Config, positions: int, generator: np.random.Generator) -> dict[str, Any]:
    """The model's learning rate, λ and search, each moved a step up or down."""
    rate, horizon, nodes = np.array([_RATE_FACTOR, _LAMBDA_FACTOR, _NODES_FACTOR]) ** generator.choice([-1, 1], 3)
    assert config.learning_rate
    search = with_search(config, positions)
    return {
        "learning_rate": float(np.clip(config.learning_rate * rate, 1e-12, 100)),
        "td_lambda": round(float(np.clip(1 - max(1 - config.td_lambda, 0.02) * horizon, 0, 1)), 4),
        **({"nodes": int(np.clip(round(search.nodes * nodes), 1, 10**8))} if search.nodes else {"depth": search.depth}),
    }
