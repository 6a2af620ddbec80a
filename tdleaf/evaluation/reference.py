"""The one scale of chess ratings: Elo against the frozen network `reference`, at 1,000 nodes a move.

A player that is far weaker or stronger would only lose or only win, so it meets `reference` with fewer or more nodes.
"""

from collections.abc import Mapping

from tdleaf.evaluation.bradley_terry import EloScale, Result
from tdleaf.runs.snapshots import Elo, Pairs

RATING_NODES = 1000
# What `reference` is worth with these nodes, against itself with RATING_NODES. `benchmarks/node_odds.py` measures it,
# and must be run again when the search changes.
ELO_BY_NODES = {30: -750, 125: -500, 250: -340, 500: -170, RATING_NODES: 0, 2000: 170, 4000: 330, 8000: 480}
_EVEN_REACH_ELO = 200  # within this, no odds are given, so that the rating rests on no calibration
_SUBJECT = "subject"


def nodes_to_meet(rating: float) -> int:
    """The nodes at which `reference` is a match for a player of about this rating."""
    if abs(rating) <= _EVEN_REACH_ELO:
        return RATING_NODES
    return min(ELO_BY_NODES, key=lambda nodes: abs(ELO_BY_NODES[nodes] - rating))


def rating_of(pairs_by_nodes: Mapping[int, Pairs]) -> Elo | None:
    results = [Result(_SUBJECT, str(nodes), pairs) for nodes, pairs in pairs_by_nodes.items() if nodes in ELO_BY_NODES]
    scale = EloScale(results, {str(nodes): elo for nodes, elo in ELO_BY_NODES.items()})
    return scale.rating(_SUBJECT) if _SUBJECT in scale else None
