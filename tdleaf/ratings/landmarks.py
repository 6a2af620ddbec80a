"""The players whose ratings are known. They tie each run's snapshots to the one scale.

A chess rating is Elo against the frozen network `reference`, both at 1,000 nodes a move. A far weaker or stronger
network would only lose or only win. Such a network meets `reference` with fewer or more nodes, as `reference/250`.
"""

from tdleaf.matches.elo import Elo
from tdleaf.ratings.bradley_terry import Estimate

# Each landmark's rating and its 95% margin. `benchmarks/landmarks.py` measures them. It must be run again when the
# search or the bundled network changes.
_CHESS = {
    "material": (-986, 47),
    "reference/125": (-702, 40),
    "reference/250": (-508, 34),
    "reference/500": (-294, 26),
    "default": (95, 19),
    "reference/2000": (336, 28),
    "reference/4000": (659, 39),
}
_EVEN_REACH_ELO = 250  # within this, a network meets the anchor itself, so that its rating rests on no calibration


def landmarks(anchor: str) -> dict[str, float]:
    """By name, the weakest first."""
    known = {name: elo for name, (elo, _) in _CHESS.items()} if anchor == "reference" else {}
    return dict(sorted((known | {anchor: 0}).items(), key=lambda each: each[1]))


def calibration(anchor: str) -> list[Estimate]:
    measured = _CHESS if anchor == "reference" else {}
    return [Estimate(name, anchor, Elo(elo, elo - margin, elo + margin)) for name, (elo, margin) in measured.items()]


def landmark_to_meet(anchor: str, rating: float) -> str:
    """The landmark that is a match for a network of about this rating."""
    if abs(rating) <= _EVEN_REACH_ELO:
        return anchor
    known = {name: elo for name, elo in landmarks(anchor).items() if name != "default"}
    return min(known, key=lambda name: abs(known[name] - rating))
