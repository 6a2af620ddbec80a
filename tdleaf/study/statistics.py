"""An arm's mean rating, with an interval that covers both the luck of the games and the spread between seeds."""

import math
from collections.abc import Sequence

import numpy as np

from tdleaf.matches.elo import Z_95, Elo

_T_95 = (12.706, 4.303, 3.182, 2.776, 2.571, 2.447, 2.365, 2.306, 2.262, 2.228)


def t_95(degrees_of_freedom: int) -> float:
    """Student's t for a two-sided 95% interval."""
    if degrees_of_freedom <= len(_T_95):
        return _T_95[degrees_of_freedom - 1]
    return Z_95 + 2.37 / degrees_of_freedom + 3 / degrees_of_freedom**2


def arm_ratings(seed_elos: Sequence[Sequence[float]], game_margins: Sequence[float]) -> list[Elo]:
    """`seed_elos` has a row for each arm. `game_margins` are what the games alone leave open of each arm's mean.

    A few seeds tell little of an arm's spread, so it is taken to be at least that of all the arms together. That
    spread holds the games' luck too; where it comes out smaller than that luck, the games' margin stands.
    """
    table = np.array(seed_elos, float)
    arms, seeds = table.shape
    margins = np.array(game_margins, float)
    if seeds > 1:
        variances = table.var(axis=1, ddof=1)
        spreads = np.sqrt(np.maximum(variances, variances.mean()))
        margins = np.maximum(margins, t_95(arms * (seeds - 1)) * spreads / math.sqrt(seeds))
    return [
        Elo(*(round(value, 1) + 0.0 for value in (mean, mean - margin, mean + margin)))  # + 0.0: no -0.0
        for mean, margin in zip(table.mean(axis=1).tolist(), margins.tolist(), strict=True)
    ]


def can_be_told_apart(one: Elo, other: Elo) -> bool:
    """Ratings are counted from their mean, which ties their errors together: so the intervals must not overlap."""
    return one.elo_low > other.elo_high or other.elo_low > one.elo_high
