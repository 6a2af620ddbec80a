"""Fits the results of many matches onto one Elo scale, by the Bradley-Terry model, and makes a rating list."""

import collections
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from tdleaf.engine.memory import Array
from tdleaf.matches.elo import ELO_PER_LOGIT, Z_95, Elo, Pairs, moments
from tdleaf.matches.match_result import MatchResult

_PRIOR_LOGITS = 10_000 / ELO_PER_LOGIT  # keeps the fit solvable if no games link a player to an anchor
_MIN_DISPERSION, _MAX_DISPERSION = 0.3, 2
_MAX_STEPS = 200


@dataclass(frozen=True)
class Result:
    """`pairs` are the first player's. `trial` is the seed of the rating job that played them."""

    first: str
    second: str
    pairs: Pairs
    trial: int = 0

    def __post_init__(self) -> None:
        if len(self.pairs) != 5 or min(self.pairs) < 0:
            raise ValueError("pairs must be five counts")


@dataclass(frozen=True)
class Estimate:
    """The first player's lead over the second, from games that are not at hand."""

    first: str
    second: str
    lead: Elo


def _dispersion(games: Array, scores: Array, variances: Array) -> float:
    """Draws and shared openings make results steadier than coin tosses, which makes each game worth more."""
    observed = (games - 2) @ variances
    of_coin_tosses = ((games - 2) * scores * (1 - scores) / 2).sum()
    return float(np.clip((observed + 4) / (of_coin_tosses + 4), _MIN_DISPERSION, _MAX_DISPERSION))


def _virtual_draws(results: Sequence[Result]) -> Array:
    """Each result gets a part of a drawn game, so that a sweep stays finite. No player gets over one draw in all."""
    pairs: collections.Counter[str] = collections.Counter()
    for result in results:
        pairs.update({result.first: sum(result.pairs), result.second: sum(result.pairs)})
    return np.array([sum(each.pairs) / max(pairs[each.first], pairs[each.second]) for each in results])


class EloScale:
    """`anchors` are the players whose Elo is given."""

    def __init__(
        self, results: Iterable[Result], anchors: Mapping[str, float], estimates: Sequence[Estimate] = ()
    ) -> None:
        played = [result for result in results if sum(result.pairs)]
        evidence: list[Result | Estimate] = [*played, *estimates]
        names = dict.fromkeys([*anchors, *(name for each in evidence for name in (each.first, each.second))])
        self._index = {name: index for index, name in enumerate(names)}
        self._free = slice(len(anchors), None)
        self._centre = float(np.mean(list(anchors.values()))) / ELO_PER_LOGIT
        self._logits = np.array([anchors[name] / ELO_PER_LOGIT if name in anchors else self._centre for name in names])
        self._covariance = np.zeros((len(names), len(names)))
        if len(names) > len(anchors):
            self._fit(played, estimates)

    def _fit(self, results: Sequence[Result], estimates: Sequence[Estimate]) -> None:
        """Newton's method on the log likelihood. An estimate counts as a measurement with a normal error."""
        evidence: list[Result | Estimate] = [*results, *estimates]
        first, second = [self._index[each.first] for each in evidence], [self._index[each.second] for each in evidence]
        games = np.array([2.0 * sum(result.pairs) for result in results])
        scores, variances = np.reshape([moments(result.pairs) for result in results], (-1, 2)).T
        dispersion, draws = _dispersion(games, scores, variances), _virtual_draws(results)
        scores = (scores * games + draws / 2) / (games + draws)
        games = (games + draws) / dispersion
        leads = np.array([each.lead.elo / ELO_PER_LOGIT for each in estimates])
        precisions = np.array([(Z_95 * ELO_PER_LOGIT / max(each.lead.margin, 1)) ** 2 for each in estimates])
        logits, free = self._logits, self._free
        for _ in range(_MAX_STEPS):
            played_gaps, estimated_gaps = np.split(logits[first] - logits[second], [len(results)])
            expected = 1 / (1 + np.exp(-played_gaps))
            pulls = np.concatenate([games * (scores - expected), precisions * (leads - estimated_gaps)])
            stiffness = np.concatenate([games * expected * (1 - expected), precisions])
            slope = (self._centre - logits) / _PRIOR_LOGITS**2
            curvature = np.eye(len(logits)) / _PRIOR_LOGITS**2
            for one, other, direction in ((first, second, 1), (second, first, -1)):
                np.add.at(slope, one, direction * pulls)
                np.add.at(curvature, (one, one), stiffness)
                np.add.at(curvature, (one, other), -stiffness)
            step = np.linalg.solve(curvature[free, free], slope[free])
            logits[free] += step / max(np.abs(step).max(), 1)
            if np.abs(step).max() < 1e-6:
                break
        self._covariance[free, free] = np.linalg.inv(curvature[free, free])

    def __contains__(self, name: str) -> bool:
        return name in self._index

    def combination(self, weights: Mapping[str, float]) -> Elo:
        """A weighted sum of ratings."""
        vector = np.zeros(len(self._index))
        for name, weight in weights.items():
            vector[self._index[name]] = weight
        elo = ELO_PER_LOGIT * float(vector @ self._logits)
        margin = ELO_PER_LOGIT * Z_95 * max(float(vector @ self._covariance @ vector), 0) ** 0.5
        return Elo(round(elo, 1) + 0.0, round(elo - margin, 1) + 0.0, round(elo + margin, 1) + 0.0)  # + 0.0: no -0.0

    def rating(self, name: str) -> Elo:
        return self.combination({name: 1})

    def lead(self, name: str, over: str) -> Elo:
        """Two neighbours' gap is surer than either's rating."""
        return self.combination({} if name == over else {name: 1, over: -1})

    def is_clearly_weaker(self, name: str, than: str) -> bool:
        return self.lead(name, than).elo_high < 0


@dataclass(frozen=True)
class Standing:
    """`elo` is None for a player whom no games tie to an anchor. `against` has its points and games by opponent."""

    name: str
    elo: Elo | None
    against: dict[str, tuple[float, int]]

    @property
    def games(self) -> int:
        return sum(games for _, games in self.against.values())


def _tied_to(anchors: Mapping[str, float], evidence: Sequence[Result]) -> set[str]:
    tied = set(anchors)
    while links := [each for each in evidence if (each.first in tied) != (each.second in tied)]:
        tied |= {name for each in links for name in (each.first, each.second)}
    return tied


def standings(names: Sequence[str], results: Sequence[MatchResult], anchors: Mapping[str, float]) -> list[Standing]:
    """The strongest first."""
    against: dict[str, dict[str, tuple[float, int]]] = {name: {} for name in names}
    evidence = []
    for result in results:
        first, second = (player.name for player in result.match.players)
        score = result.score
        against[first][second] = score.wins + score.draws / 2, score.games
        against[second][first] = score.losses + score.draws / 2, score.games
        if score.elo():
            evidence.append(Result(first, second, score.pairs))
    scale, rated = EloScale(evidence, anchors), _tied_to(anchors, evidence)
    listed = [Standing(name, scale.rating(name) if name in rated else None, against[name]) for name in names]
    return sorted(listed, key=lambda own: -own.elo.elo if own.elo else math.inf)
