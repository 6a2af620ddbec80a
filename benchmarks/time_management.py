"""Plays the engine's time management against a rival's, on a real clock. Run it on quiet cores.

The rival has the same budget for each move. It starts no iteration after a fixed share of the budget's soft limit,
whatever the search has found.
"""

import dataclasses
from unittest import mock

import chess
from common import elo_text, parser

from tdleaf.engine.memory import new_table
from tdleaf.matches.match import Match
from tdleaf.matches.match_result import MatchResult
from tdleaf.matches.players import PlayerSpec
from tdleaf.nn.weights import Weights
from tdleaf.runs.players import find_player
from tdleaf.search.analysis import Analysis
from tdleaf.search.chess_search import ChessSearcher
from tdleaf.search.clock import Budget, TimeControl
from tdleaf.search.searcher import Limit, Searcher, SearchResult
from tdleaf.system.processes import usable_cores

OVERHEAD_MS = 2  # both players are in one process, so no move has to travel


class ClockedSearcher(ChessSearcher):
    def __init__(self, weights: Weights, fixed_share: float | None) -> None:
        super().__init__(weights, new_table(8))
        self._rule = Budget.is_spent
        if fixed_share:
            self._rule = lambda budget, seconds, *_: seconds >= fixed_share * budget.soft_seconds

    def search(self, state: chess.Board, limit: Limit) -> SearchResult:
        analysis = Analysis(overhead_ms=OVERHEAD_MS)
        analysis.start_clock(limit)
        with mock.patch.object(Budget, "is_spent", self._rule):
            return self.analyse(state, limit, analysis)[0]


@dataclasses.dataclass(frozen=True)
class Clocked(PlayerSpec):
    fixed_share: float | None = None

    def searcher(self, megabytes: float = 16) -> Searcher:
        return ClockedSearcher(self.network("search"), self.fixed_share)


def main() -> None:
    flags = parser(__doc__)
    flags.add_argument("--player", default="default")
    flags.add_argument("--tc", type=TimeControl.parse, default="1+0.01")
    flags.add_argument("--games", type=int, default=400)
    flags.add_argument("--share", type=float, default=0.9, help="about the mean of the engine's own factors")
    options = flags.parse_args()
    player = find_player(options.player, options.runs_dir)
    players = [Clocked(player.name, player.game, player.weights, fixed_share=own) for own in (None, options.share)]
    result = MatchResult(Match(players=players, paces=[options.tc] * 2))
    list(result.play(options.games // 2, usable_cores()))
    print(f"{elo_text(result.as_json())}, forfeits: {result.forfeits() or 'none'}")


if __name__ == "__main__":
    main()
