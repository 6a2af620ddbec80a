"""Elo and the SPRT, from pairs of games that share an opening: the pentanomial model.

A pair scores 0, ½, 1, 1½ or 2 points, and `pairs` counts each. The spread of those scores gives the error, so
that a lopsided opening, which decides both its games, adds no noise.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tdleaf.errors import InputError

Pairs = list[int]  # how many pairs of games scored 0, ½, 1, 1½ and 2 points
_MAX_TELLING_MARGIN = 150
_BOUND_MARGIN = 300
Z_95 = 1.96
ELO_PER_LOGIT = 400 / math.log(10)
PAIR_SCORES = np.linspace(0, 1, 5)
SPRT_ERROR_RATE = 0.05
# A few pairs can have no spread at all, so one lost and one won pair are imagined beside them.
_IMAGINED = np.array([1, 0, 0, 0, 1])


@dataclass(frozen=True)
class Elo:
    """An estimate, with its 95% interval."""

    elo: float
    elo_low: float
    elo_high: float

    @property
    def margin(self) -> float:
        return (self.elo_high - self.elo_low) / 2

    @property
    def is_telling(self) -> bool:
        """A handful of games, or a sweep, gives a number that would only mislead."""
        return self.margin <= _MAX_TELLING_MARGIN

    def text(self, unit: str = " Elo") -> str:
        return f"{round(self.elo):+}{unit} [{round(self.elo_low):+}, {round(self.elo_high):+}]"

    @property
    def bound(self) -> str | None:
        """If nearly all games were won, or lost, only one end of the interval says anything."""
        if self.margin <= _BOUND_MARGIN or self.elo_low <= 0 <= self.elo_high:
            return None
        return f"at least {round(self.elo_low):+}" if self.elo > 0 else f"at most {round(self.elo_high):+}"

    def text_or_bound(self) -> str:
        return f"{self.bound} Elo" if self.bound else self.text()


def elo_of(score: float) -> float:
    return ELO_PER_LOGIT * math.log(score / (1 - score))


def score_of(elo: float) -> float:
    return 1 / (1 + math.exp(-elo / ELO_PER_LOGIT))


def moments(pairs: Sequence[float] | np.ndarray) -> tuple[float, float]:
    """The mean and the variance of a pair's score, on a scale of 0 to 1."""
    mean = float(np.average(PAIR_SCORES, weights=pairs))
    return mean, float(np.average((PAIR_SCORES - mean) ** 2, weights=pairs))


def elo_interval(pairs: Sequence[int]) -> tuple[float, float, float]:
    """The estimate, and its 95% interval, of one pair or more. A sweep counts as if half a point had been lost."""
    count = sum(pairs)
    centre, variance = moments(pairs + _IMAGINED)
    margin = Z_95 * math.sqrt(variance / (count + _IMAGINED.sum()))
    least = 1 / (4 * count)
    score = min(max(moments(pairs)[0], least), 1 - least)
    low = max(min(centre - margin, score), least / 8)
    high = min(max(centre + margin, score), 1 - least / 8)
    return elo_of(score), elo_of(low), elo_of(high)


@dataclass(frozen=True)
class Sprt:
    """Tests "the first player is `elo0` stronger" (H0) against "it is `elo1` stronger" (H1), in logistic Elo."""

    elo0: float
    elo1: float
    bound = math.log((1 - SPRT_ERROR_RATE) / SPRT_ERROR_RATE)

    @classmethod
    def parse(cls, text: str) -> "Sprt":
        try:
            elo0, elo1 = map(float, text.strip("[]").split(","))
            if -2000 < elo0 < elo1 < 2000:
                return cls(elo0, elo1)
        except ValueError:
            pass
        raise InputError(f"--sprt takes two Elo differences, the lower first, such as 0,10; not {text!r}.")

    def log_likelihood_ratio(self, pairs: Sequence[int]) -> float:
        if not sum(pairs):
            return 0.0
        low, high = score_of(self.elo0), score_of(self.elo1)
        _, variance = moments(pairs + _IMAGINED)
        return sum(pairs) * (high - low) * (2 * moments(pairs)[0] - low - high) / (2 * variance)

    def verdict(self, pairs: Sequence[int]) -> str | None:
        ratio = self.log_likelihood_ratio(pairs)
        return "H1" if ratio >= self.bound else "H0" if ratio <= -self.bound else None
