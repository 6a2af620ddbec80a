"""A learning rule of your own: TD-Leaf(λ) that does not count on an opponent's blunders.

When the value swings far toward the player who searched a position, the opponent has most likely
erred, and the network could not have known. KnightCap (Baxter, Tridgell and Weaver) left such TD errors out.

tdleaf train careful --rule examples/own_rule.py:rule --minutes 3
tdleaf compare blunders --rule examples/own_rule.py:rule --vary rule_args.blunder=0.05,0.2 --minutes 1
"""

import numpy as np

from tdleaf import Config, Episode, Samples


def rule(episode: Episode, config: Config, blunder: float = 0.1) -> Samples:
    """A gain of more value than `blunder` in one move is taken for the opponent's mistake.

    Values are for player 0, so player 1 gains when they fall.
    """
    errors = np.append(episode.values[1:], episode.final) - episode.values
    returns = np.empty(len(episode))
    for player, side in ((0, 1), (1, -1)):
        counted = np.where(side * errors > blunder, 0, errors)
        summed = 0.0
        for t in reversed(range(len(episode))):
            summed = counted[t] + config.td_lambda * summed
            if episode.root_players[t] == player:
                returns[t] = np.clip(episode.values[t] + summed, -1, 1)
    return Samples.from_values(episode.leaves, episode.leaf_players, returns)[episode.leaf_is_static]
