"""The learning rules: each turns episodes into positions with targets.

TD-Leaf(λ) (Baxter, Tridgell and Weaver, 1999). Let v[t] be the value of the search at move t, which is the
network's value of leaf[t], the last position of its principal variation. Let v[T] be the result. Then

    d[t] = v[t+1] - v[t]
    Δw   = α · Σ_t ∇v(leaf[t]) · Σ_{j≥t} λ^(j-t) d[j]

The weights stay fixed during an episode, so this is regression of each leaf on v[t] + Σ_{j≥t} λ^(j-t) d[j].
"""

from collections.abc import Callable

import numpy as np

from tdleaf.agents.experience import Episodes, Samples
from tdleaf.agents.schedule import Scheduled
from tdleaf.engine.memory import Array

Rule = Callable[[Episodes, Scheduled], Samples]


def td_errors(values: Array, episodes: Episodes) -> Array:
    next_values = np.roll(values, -1)
    next_values[episodes.last_rows] = episodes.finals
    return next_values - values


def lambda_returns(values: Array, episodes: Episodes, td_lambda: float) -> Array:
    summed_errors, last_rows = td_errors(values, episodes).tolist(), set(episodes.last_rows.tolist())
    for t in reversed(range(len(values))):
        if t not in last_rows:
            summed_errors[t] += td_lambda * summed_errors[t + 1]
    return values + np.array(summed_errors)


def td_leaf(episodes: Episodes, config: Scheduled) -> Samples:
    """Each leaf learns its λ-return. A quiet root may learn too, from its own search and that return."""
    returns = lambda_returns(episodes.values, episodes, config.td_lambda)
    leaves = Samples.from_values(episodes.leaves, episodes.leaf_players, returns)[episodes.leaf_is_static]
    if not config.root_targets:
        return leaves
    root_returns = (1 - config.td_lambda) * episodes.values + config.td_lambda * returns
    return leaves + Samples.from_values(episodes.roots, episodes.root_players, root_returns)[episodes.root_is_quiet]


def td(episodes: Episodes, config: Scheduled) -> Samples:
    """TD(λ) on the positions played: the search picks the moves, but its values are not used."""
    returns = lambda_returns(episodes.static_values, episodes, config.td_lambda)
    return Samples.from_values(episodes.roots, episodes.root_players, returns)


def root_strap(episodes: Episodes, config: Scheduled) -> Samples:
    """Each quiet root learns the value of its own search."""
    return Samples.from_values(episodes.roots, episodes.root_players, episodes.values)[episodes.root_is_quiet]


def tree_strap(episodes: Episodes, config: Scheduled) -> Samples:
    """Each quiet inner node learns the value, or the bound, that the search found for it."""
    return episodes.tree


RULES: dict[str, Rule] = {rule.__name__: rule for rule in (td_leaf, td, root_strap, tree_strap)}
