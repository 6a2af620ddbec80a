"""The learning rules: each turns an episode into positions with targets.

TD-Leaf(λ) (Baxter, Tridgell and Weaver, 1999). Let v[t] be the value of the search at move t, which is the
network's value of leaf[t], the last position of its principal variation. Let v[T] be the result. Then

    d[t] = v[t+1] - v[t]
    Δw   = α · Σ_t ∇v(leaf[t]) · Σ_{j≥t} λ^(j-t) d[j]

The weights stay fixed during an episode, so this is regression of each leaf on v[t] + Σ_{j≥t} λ^(j-t) d[j].
"""

from collections.abc import Callable

import numpy as np

from tdleaf.agents.episode import Episode, Samples
from tdleaf.config.settings import Config
from tdleaf.engine.memory import Array

Rule = Callable[[Episode, Config], Samples]  # the settings come with all that the schedule chooses filled in


def td_errors(values: Array, final: float) -> Array:
    return np.append(values[1:], final) - values


def lambda_returns(values: Array, final: float, td_lambda: float) -> Array:
    summed_errors = td_errors(values, final).tolist()
    for t in reversed(range(len(values) - 1)):
        summed_errors[t] += td_lambda * summed_errors[t + 1]
    return values + np.array(summed_errors)


def td_leaf(episode: Episode, config: Config) -> Samples:
    """Each leaf learns its λ-return. A quiet root may learn too, from its own search and that return."""
    returns = lambda_returns(episode.values, episode.final, config.td_lambda)
    leaves = Samples.from_values(episode.leaves, episode.leaf_players, returns)[episode.leaf_is_static]
    if not config.root_targets:
        return leaves
    root_returns = (1 - config.td_lambda) * episode.values + config.td_lambda * returns
    return leaves + Samples.from_values(episode.roots, episode.root_players, root_returns)[episode.root_is_quiet]


def td(episode: Episode, config: Config) -> Samples:
    """TD(λ) on the positions played: the search picks the moves, but its values are not used."""
    returns = lambda_returns(episode.static_values, episode.final, config.td_lambda)
    return Samples.from_values(episode.roots, episode.root_players, returns)


def root_strap(episode: Episode, config: Config) -> Samples:
    """Each quiet root learns the value of its own search."""
    return Samples.from_values(episode.roots, episode.root_players, episode.values)[episode.root_is_quiet]


def tree_strap(episode: Episode, config: Config) -> Samples:
    """Each quiet inner node learns the value, or the bound, that the search found for it."""
    return episode.tree


RULES: dict[str, Rule] = {rule.__name__: rule for rule in (td_leaf, td, root_strap, tree_strap)}
