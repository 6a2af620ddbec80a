"""Rates the landmarks of chess against `reference`, and prints the table of tdleaf/ratings/ratings.py."""

import itertools

from common import parser

from tdleaf.matches.match import Match
from tdleaf.matches.match_result import MatchResult
from tdleaf.ratings.bradley_terry import EloScale, Result
from tdleaf.ratings.jobs import DECISIVE_CENTIPAWNS, landmark_player
from tdleaf.system.processes import usable_cores

LADDER = ["reference/125", "reference/250", "reference/500", "reference", "reference/2000", "reference/4000"]
PAIRINGS = [*itertools.pairwise(LADDER), ("material", "reference/125"), ("default", "reference")]


def main() -> None:
    flags = parser(__doc__)
    flags.add_argument("--games", type=int, default=1000, help="for each two neighbours")
    games, results = flags.parse_args().games, []
    for pairing in PAIRINGS:
        players, limits = zip(*(landmark_player(name, "chess") for name in pairing), strict=True)
        result = MatchResult(Match(players=players, paces=limits, decisive=DECISIVE_CENTIPAWNS))
        list(result.play(games // 2, usable_cores()))
        results.append(Result(*pairing, result.score.pairs))
    scale = EloScale(results, {"reference": 0})
    ratings = {name: scale.rating(name) for pairing in PAIRINGS for name in pairing if name != "reference"}
    for name, rating in sorted(ratings.items(), key=lambda each: each[1].elo):
        print(f'    "{name}": ({rating.elo:.0f}, {rating.margin:.0f}),')


if __name__ == "__main__":
    main()
