"""The one scale of chess ratings: Elo against the frozen network `reference`, at 1,000 nodes a move.

A player that is far weaker or stronger would only lose or only win, so it meets `reference` with fewer or more nodes.
"""

import math
import statistics
from collections.abc import Mapping

from tdleaf.matches.elo import Elo, Pairs
from tdleaf.ratings.bradley_terry import EloScale, Result

RATING_NODES = 1000
# What `reference` is worth with these nodes, against itself with RATING_NODES. `benchmarks/node_odds.py` measures it,
# and must be run again when the search changes.
ELO_BY_NODES = {125: -705, 250: -513, 500: -283, RATING_NODES: 0, 2000: 333, 4000: 622}
_MARGIN_BY_NODES = {125: 47, 250: 40, 500: 30, RATING_NODES: 0, 2000: 33, 4000: 44}  # of those, at 95%
_EVEN_REACH_ELO = 250  # within this, no odds are given, so that the rating rests on no calibration
_SUBJECT = "subject"


def nodes_to_meet(rating: float) -> int:
    """The nodes at which `reference` is a match for a player of about this rating."""
    if abs(rating) <= _EVEN_REACH_ELO:
        return RATING_NODES
    return min(ELO_BY_NODES, key=lambda nodes: abs(ELO_BY_NODES[nodes] - rating))


def rating_of(pairs_by_nodes: Mapping[int, Pairs]) -> Elo | None:
    """Its interval holds the doubt about what the odds are worth, as far as it rests on games at odds."""
    played = {nodes: pairs for nodes, pairs in pairs_by_nodes.items() if nodes in ELO_BY_NODES and any(pairs)}
    if not played:
        return None
    results = [Result(_SUBJECT, str(nodes), pairs) for nodes, pairs in played.items()]
    found = EloScale(results, {str(nodes): elo for nodes, elo in ELO_BY_NODES.items()}).rating(_SUBJECT)
    counts = [sum(pairs) for pairs in played.values()]
    doubt = statistics.fmean([_MARGIN_BY_NODES[nodes] for nodes in played], counts)
    margin = math.hypot(found.margin, doubt)
    return Elo(found.elo, round(found.elo - margin, 1), round(found.elo + margin, 1))
