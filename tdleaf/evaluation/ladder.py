"""Fits the results of many matches onto one Elo scale (Bradley-Terry), on which `material` is 0."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tdleaf.evaluation.elo import ELO_PER_LOGIT, Z_95, moments

ANCHOR = "material"
_PRIOR_LOGITS = 1500 / ELO_PER_LOGIT  # keeps a player finite who has only won, or only lost
_MIN_DISPERSION = 0.3


class Ladder:
    """Each result has `first` and `second`, two names, and `pairs` as `elo` counts them."""

    def __init__(self, results: Sequence[Mapping[str, Any]]) -> None:
        results = [result for result in results if sum(result["pairs"])]
        names = dict.fromkeys([ANCHOR, *(result[side] for result in results for side in ("first", "second"))])
        self._index = {name: index for index, name in enumerate(names)}
        self._logits, self._covariance = np.zeros(len(names)), np.zeros((len(names), len(names)))
        if results:
            self._fit(results)

    def _fit(self, results: Sequence[Mapping[str, Any]]) -> None:
        first, second = ([self._index[result[side]] for result in results] for side in ("first", "second"))
        games = np.array([2.0 * sum(result["pairs"]) for result in results])
        scores, variances = np.array([moments(result["pairs"]) for result in results]).T
        # Draws and shared openings make results steadier than coin tosses, which makes each game worth more.
        tosses = games * scores * (1 - scores) / 2
        games /= np.clip(((games - 2) @ variances + 4) / ((tosses * (1 - 2 / games)).sum() + 4), _MIN_DISPERSION, 2)
        logits = self._logits
        for _ in range(200):
            expected = 1 / (1 + np.exp(logits[second] - logits[first]))
            slope, curvature = -logits / _PRIOR_LOGITS**2, np.eye(len(logits)) / _PRIOR_LOGITS**2
            for one, other, direction in ((first, second, 1), (second, first, -1)):
                np.add.at(slope, one, direction * games * (scores - expected))
                np.add.at(curvature, (one, one), games * expected * (1 - expected))
                np.add.at(curvature, (one, other), -games * expected * (1 - expected))
            step = np.linalg.solve(curvature[1:, 1:], slope[1:])
            logits[1:] += step / max(np.abs(step).max(), 1)
            if np.abs(step).max() < 1e-6:
                break
        self._covariance[1:, 1:] = np.linalg.inv(curvature[1:, 1:])

    def __contains__(self, name: str) -> bool:
        return name in self._index

    def lead(self, name: str, over: str = ANCHOR) -> tuple[float, float]:
        """In Elo, and the half-width of its 95% interval. Two neighbours' gap is surer than either's rating."""
        one, other, spread = self._index[name], self._index[over], self._covariance
        variance = max(spread[one, one] + spread[other, other] - 2 * spread[one, other], 0)
        gap = self._logits[one] - self._logits[other]
        return float(ELO_PER_LOGIT * gap), float(ELO_PER_LOGIT * Z_95 * variance**0.5)

    def is_clearly_weaker(self, name: str, than: str) -> bool:
        return sum(self.lead(name, than)) < 0

    def rating(self, name: str, over: str = ANCHOR) -> dict[str, float]:
        elo, margin = self.lead(name, over)
        return {"elo": round(elo, 1), "elo_low": round(elo - margin, 1), "elo_high": round(elo + margin, 1)}
