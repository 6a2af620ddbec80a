"""Measures what node odds are worth to `reference`, for the table in tdleaf/evaluation/reference.py."""

import itertools

from common import parser

from tdleaf.matches.match import Match
from tdleaf.matches.players import bundled
from tdleaf.matches.score import Score
from tdleaf.matches.tournament import play_matches
from tdleaf.ratings.bradley_terry import EloScale, Result
from tdleaf.ratings.jobs import DECISIVE_CENTIPAWNS
from tdleaf.ratings.reference import ELO_BY_NODES, RATING_NODES
from tdleaf.search.searcher import Limit
from tdleaf.system.processes import usable_cores


def main() -> None:
    flags = parser(__doc__)
    flags.add_argument("--games", type=int, default=1000, help="between each two neighbours")
    steps = list(itertools.pairwise(sorted(ELO_BY_NODES)))
    matches = [
        Match(
            players=[bundled("reference")] * 2, paces=[Limit(nodes=each) for each in step], decisive=DECISIVE_CENTIPAWNS
        )
        for step in steps
    ]
    scores = [Score() for _ in steps]
    for index, pair in play_matches(matches, flags.parse_args().games // 2, usable_cores()):
        scores[index].add(pair)
    results = [Result(str(low), str(high), score.pairs) for (low, high), score in zip(steps, scores, strict=True)]
    scale = EloScale(results, {str(RATING_NODES): 0})
    for nodes in sorted(ELO_BY_NODES):
        print(f"{nodes:,} nodes: {scale.rating(str(nodes)).text()}")


if __name__ == "__main__":
    main()
