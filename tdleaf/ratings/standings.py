"""A rating list, from the matches among its players."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from tdleaf.matches.elo import Elo
from tdleaf.matches.match_result import MatchResult
from tdleaf.ratings.bradley_terry import EloScale, Result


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
