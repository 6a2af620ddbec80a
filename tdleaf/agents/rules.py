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
from tdleaf.engine.constants import EXACT
from tdleaf.envs.game import sign
from tdleaf.nn.weights import Array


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
    leaves = _samples(episode.leaves, episode.leaf_players, returns)[episode.leaf_is_static]
    if not config.root_targets:
        return leaves
    root_returns = (1 - config.td_lambda) * episode.values + config.td_lambda * returns
    return leaves + _samples(episode.roots, episode.root_players, root_returns)[episode.root_is_quiet]


def td(episode: Episode, config: Config) -> Samples:
    """TD(λ) on the positions played: the search picks the moves, but its values are not used."""
    returns = lambda_returns(episode.static_values, episode.final, config.td_lambda)
    return _samples(episode.roots, episode.root_players, returns)


def root_strap(episode: Episode, config: Config) -> Samples:
    """Each quiet root learns the value of its own search."""
    return _samples(episode.roots, episode.root_players, episode.values)[episode.root_is_quiet]


def tree_strap(episode: Episode, config: Config) -> Samples:
    """Each quiet inner node learns the value, or the bound, that the search found for it."""
    return episode.tree


RULES: dict[str, Callable[[Episode, Config], Samples]] = {
    rule.__name__: rule for rule in (td_leaf, td, root_strap, tree_strap)
}


def _samples(positions: Array, players: Array, values: Array) -> Samples:
    """Turns values for player 0 into targets for the side to move."""
    return Samples(positions, (sign(players) * values).astype(np.float32), np.full(len(values), EXACT, np.int8))
